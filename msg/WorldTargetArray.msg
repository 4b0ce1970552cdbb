std_msgs/Header header  # the image's stamp, and the z-up world frame
WorldTarget[] targets   # in the order of TargetArray
int32 main_target_id    # 0 if there is no main target
bool has_position       # false when only the observer's attitude is known
