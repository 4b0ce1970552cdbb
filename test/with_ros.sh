#!/usr/bin/env bash
# Build this package with colcon, then run a command against the install. It uses the ROS 2 that is
# sourced, or else the ROS wheels that `make .venv-ros/ready` installs.
set -eo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=${MDSAN_BUILD:-$root/build/${ROS_DISTRO:-wheels}}

# CMake refuses headers from a venv inside the source directory, so build from a directory of links.
packages=("$work/src/mdsan_ros")
mkdir -p "${packages[0]}"
ln -sf "$root"/{CMakeLists.txt,package.xml,config,launch,mdsan_ros,models,msg,scripts} "${packages[0]}"

if [ -z "$ROS_DISTRO" ]; then
  venv=$root/.venv-ros
  export PATH=$venv/bin:$PATH AMENT_PREFIX_PATH=$venv CMAKE_PREFIX_PATH=$venv
  export LD_LIBRARY_PATH=$venv/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$root/test/ros_wheels/stubs
  packages+=("$venv"/src/*)
fi

colcon --log-base "$work/log" build --paths "${packages[@]}" --merge-install \
  --build-base "$work/build" --install-base "$work/install" \
  --cmake-args -DBUILD_TESTING=OFF -Wno-dev >"$work/build.log" 2>&1 || { cat "$work/build.log"; exit 1; }
source "$work/install/local_setup.bash"
export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
if [ "$ROS_DISTRO" = humble ]; then export ROS_LOCALHOST_ONLY=1; fi
exec "$@"
