std_msgs/Header header  # the image's stamp, and a frame on the camera with the world's axes
Target[] targets        # the main target first, if there is one; then oldest track first
