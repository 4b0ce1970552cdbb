# The target's state relative to the camera, in the axes of a z-up world.

uint8 SIZE_ASSUMED=0  # neither configured nor learned: the covariance includes the size's uncertainty
uint8 SIZE_GIVEN=1
uint8 SIZE_LEARNED=2

int32 id
geometry_msgs/Point position    # m
geometry_msgs/Vector3 velocity  # m/s
float64[36] covariance          # row-major: x, y, z, vx, vy, vz
float64 size                    # widest span, m
float64 size_sigma              # m
uint8 size_source               # one of the SIZE_ constants
bool measured                   # false while coasting on a prediction
