# A target's state in the world frame. Position, velocity and covariance are NaN while the
# observer's position is unknown. The covariance excludes the error of that position.

int32 id
geometry_msgs/Point position    # m
geometry_msgs/Vector3 velocity  # m/s
float64[36] covariance          # row-major: x, y, z, vx, vy, vz
float64 range                   # from the camera, m
float64 range_rate              # m/s; negative in an approach
float64 score                   # of the track, 0 to 1
float64 age                     # since the track was created, s
float64 time_since_measurement  # s; 0 unless the track is coasting
