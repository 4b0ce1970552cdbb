# Copy this file and pass it as params_file:= or --params. It applies in any namespace, and a launch
# argument or an option of the same name overrides it. docs/reference.md lists every parameter.
/**:
  ros__parameters:
    target_size: 0.0  # m, across propeller tips or guards. With 0, a size is assumed until learned.
    estimator: mdsan
    attitude_sigma: 0.5  # deg

    # Empty means the image's own frame, with its attitude from TF in `odom`.
    camera_frame: ""
    world_frame: ""
    pose_topic: ""
    time_offset: 0.0  # s; -0.05 for a camera that stamps its images 50 ms late

    provider: auto  # tensorrt, cuda or cpu
    threads: 2
