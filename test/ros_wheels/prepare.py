"""Make the ROS wheels' venv able to build, and write the interface packages that no wheel has."""

import re
import sys
import sysconfig
from pathlib import Path

import numpy as np

from mdsan_ros.messages.typestore import VISION_MSGS

PACKAGES = {
    "tf2_msgs": {"TFMessage": "geometry_msgs/TransformStamped[] transforms"},
    "vision_msgs": VISION_MSGS,
}
PACKAGE_XML = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>For tests.</description>
  <maintainer email="maintainers@example.com">tests</maintainer><license>AGPL-3.0-only</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <depend>geometry_msgs</depend><depend>std_msgs</depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""
CMAKE = """cmake_minimum_required(VERSION 3.16)
project({name})
foreach(package ament_cmake rosidl_default_generators geometry_msgs std_msgs)
  find_package(${{package}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
"""


def fix_cmake_include_paths():
    """The wheels' CMake files name the include directories of the machine that built them."""
    for path in Path(sys.prefix, "share").rglob("*.cmake"):
        text = path.read_text()
        if "/opt/python" in text:
            text = re.sub(r'/opt/python[^";]*numpy[^";]*', np.get_include(), text)
            path.write_text(re.sub(r'/opt/python[^";]*', sysconfig.get_path("include"), text))


def write_package(directory, messages):
    (directory / "msg").mkdir(parents=True, exist_ok=True)
    for name, definition in messages.items():
        (directory / "msg" / f"{name}.msg").write_text(definition + "\n")
    files = " ".join(f"msg/{name}.msg" for name in messages)
    (directory / "package.xml").write_text(PACKAGE_XML.format(name=directory.name))
    (directory / "CMakeLists.txt").write_text(CMAKE.format(name=directory.name, files=files))


if __name__ == "__main__":
    fix_cmake_include_paths()
    for package, definitions in PACKAGES.items():
        write_package(Path(sys.prefix, "src", package), definitions)
