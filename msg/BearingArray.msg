std_msgs/Header header  # the image's stamp, and a frame on the camera with the world's axes
Bearing[] bearings      # oldest track first

string world_frame
bool has_position             # false when only the attitude is known
geometry_msgs/Point observer  # the camera's position in world_frame, m
