cmake_minimum_required(VERSION 3.16)
project(mdsan_ros)

set(message_packages builtin_interfaces geometry_msgs sensor_msgs std_msgs)
foreach(package ament_cmake ament_cmake_python rosidl_default_generators ${message_packages})
  find_package(${package} REQUIRED)
endforeach()

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Track.msg
  msg/TrackArray.msg
  msg/Bearing.msg
  msg/BearingArray.msg
  msg/Target.msg
  msg/TargetArray.msg
  msg/WorldTarget.msg
  msg/WorldTargetArray.msg
  DEPENDENCIES ${message_packages}
)

# rosidl has already generated a Python package of this name, with which ament_python_install_package
# would conflict. The modules are installed into that package, which keeps its own __init__.py.
set(python_package ${PYTHON_INSTALL_DIR}/${PROJECT_NAME})
file(GLOB modules CONFIGURE_DEPENDS mdsan_ros/*.py)
list(FILTER modules EXCLUDE REGEX "__init__\\.py$")
install(FILES ${modules} DESTINATION ${python_package})
file(GLOB subpackages CONFIGURE_DEPENDS mdsan_ros/*/__init__.py)
list(TRANSFORM subpackages REPLACE "/__init__\\.py$" "")
install(DIRECTORY ${subpackages} DESTINATION ${python_package} PATTERN __pycache__ EXCLUDE)

install(DIRECTORY models/ DESTINATION ${python_package}/share/models)
install(DIRECTORY msg/ DESTINATION ${python_package}/share/msg)
install(DIRECTORY config/ DESTINATION share/${PROJECT_NAME}/config)
install(FILES launch/observer.launch.py launch/segmentation.launch.py
  DESTINATION share/${PROJECT_NAME}/launch)
foreach(node detector bearing_angle mdsan segmentation player)
  install(PROGRAMS scripts/node DESTINATION lib/${PROJECT_NAME} RENAME ${node})
endforeach()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
