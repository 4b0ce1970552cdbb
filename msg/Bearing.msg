# A track's geometry in the axes of the world, and a filter's relative state.

Track track

bool has_sight                   # false while coasting, when the next three fields are zero
geometry_msgs/Vector3 direction  # unit ray through the center of the box
float64 angle                    # size over range, 2 tan(theta / 2), along the box's longer side
float64[6] crop_axes             # change of the ray across the crop: rightwards, then downwards

float64[6] state                 # position and velocity, in units of the target's size
float64[36] covariance           # of the state, row-major
float64 size                     # m; 0 if the mdsan node estimates the size
float64 size_sigma               # m
