# IMAGE=/camera/image_raw TARGET_SIZE=0.35 docker compose -f docker/compose.yaml up cpu
# Optional: POSE_TOPIC, and PARAMS_FILE as an absolute path. The other variables override that file.
x-observer: &observer
  # Fast DDS sends images through shared memory to any peer with the same network address. With the
  # host's network but not its IPC, topics would be listed and no message would arrive.
  network_mode: host
  ipc: host
  # The segments belong to whoever made them, so run as the user who runs the camera.
  user: ${HOST_USER:-1000:1000}
  environment:
    HOME: /tmp
    XDG_CACHE_HOME: /cache
    ROS_DOMAIN_ID: ${ROS_DOMAIN_ID:-0}
  volumes:
    - ${HOME}/.cache:/cache  # keeps TensorRT's engines
    - ${PARAMS_FILE:-../config/observer.yaml}:/params.yaml:ro
  command: >-
    ros2 launch mdsan_ros observer.launch.py
    params_file:=/params.yaml image:=${IMAGE:-/camera/image_raw}
    ${TARGET_SIZE:+target_size:=${TARGET_SIZE}} ${POSE_TOPIC:+pose_topic:=${POSE_TOPIC}}
  stop_signal: SIGINT

services:
  cpu:
    <<: *observer
    profiles: [cpu]
    build:
      context: ..
      dockerfile: docker/Dockerfile

  cuda:
    <<: *observer
    profiles: [cuda]
    gpus: all
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        BASE: nvidia/cuda:12.6.3-cudnn-runtime-ubuntu24.04
        RUNTIME: onnxruntime-gpu==1.22.0  # CUDA 12, cuDNN 9; this base has no TensorRT

  jetson:
    <<: *observer
    profiles: [jetson]
    runtime: nvidia
    group_add: [video]  # owns the GPU's device files
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        BASE: nvcr.io/nvidia/l4t-jetpack:r36.4.0  # CUDA 12.6, cuDNN 9, TensorRT 10
        ROS_DISTRO: humble
        RUNTIME: onnxruntime-gpu --index-url https://pypi.jetson-ai-lab.io/jp6/cu126
