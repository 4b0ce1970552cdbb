# compose.yaml sets these arguments for the CPU, CUDA and Jetson images. A GPU RUNTIME must match
# BASE: onnxruntime-gpu 1.19 to 1.26 needs CUDA 12 and cuDNN 9; from 1.27, CUDA 13 and cuDNN 9.
ARG BASE=ubuntu:24.04
FROM ${BASE}
ARG ROS_DISTRO=jazzy
ARG RUNTIME=onnxruntime
ARG DEBIAN_FRONTEND=noninteractive
SHELL ["/bin/bash", "-c"]
ENV LANG=C.UTF-8

ADD --chmod=644 https://raw.githubusercontent.com/ros/rosdistro/master/ros.key /usr/share/keyrings/ros.gpg
RUN source /etc/os-release \
  && echo "deb [signed-by=/usr/share/keyrings/ros.gpg] http://packages.ros.org/ros2/ubuntu $UBUNTU_CODENAME main" \
    > /etc/apt/sources.list.d/ros2.list \
  && apt-get update \
  && apt-get install --yes --no-install-recommends build-essential python3-colcon-common-extensions \
    python3-dev python3-venv ros-${ROS_DISTRO}-ros-base ros-${ROS_DISTRO}-vision-msgs \
    ros-${ROS_DISTRO}-cv-bridge ros-${ROS_DISTRO}-message-filters \
    ros-${ROS_DISTRO}-rosbag2-storage-mcap \
  && rm -rf /var/lib/apt/lists/*

COPY . /ws/src/mdsan_ros
WORKDIR /ws
RUN source /opt/ros/${ROS_DISTRO}/setup.bash && colcon build --merge-install && rm -r build log

# ROS's messages are compiled against NumPy 1. Two ONNX Runtime wheels overwrite each other.
ENV PATH=/ws/venv/bin:$PATH
RUN /usr/bin/python3 -m venv --system-site-packages venv \
  && pip install --no-cache-dir "numpy<2" src/mdsan_ros/ \
  && pip uninstall --yes onnxruntime \
  && pip install --no-cache-dir --no-deps ${RUNTIME}

ENTRYPOINT ["/bin/bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "mdsan_ros", "observer.launch.py"]
