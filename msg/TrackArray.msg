# The tracks in one image, with the calibration and camera pose that the later stages need.

std_msgs/Header header  # the image's stamp, and the camera's optical frame
Track[] tracks          # oldest first

string fault                        # if not empty, the reason why the fields below are unset
sensor_msgs/CameraInfo camera_info  # with binning, region of interest and rectification applied
string world_frame
geometry_msgs/Pose camera_pose      # in the world, z up, at the image's stamp
bool has_position                   # false when only the attitude is known
