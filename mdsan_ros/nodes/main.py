"""The entry point of every node executable."""

import importlib
import logging
import signal

import rclpy
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.logging import get_logger

from mdsan_ros.errors import EXIT_MISCONFIGURED, MdsanError
from mdsan_ros.inference.library_threads import limit_library_threads

_NODE_CLASS_NAMES = {
    "detector": "DetectorNode",
    "bearing_angle": "BearingAngleNode",
    "mdsan": "MdsanNode",
    "segmentation": "SegmentationNode",
    "player": "PlayerNode",
}


class _RosLogHandler(logging.Handler):
    """Forwards Python log records to a node's ROS logger."""

    def __init__(self, node_name: str) -> None:
        super().__init__()
        self._node_name = node_name

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows only one severity per call site.
        if record.levelno >= logging.WARNING:
            get_logger(self._node_name).warning(record.getMessage())
        else:
            get_logger(self._node_name).info(record.getMessage())


def main(node_name: str) -> int:
    """Spin the named node until shutdown, and return the process's exit status."""
    limit_library_threads()  # before the node's module imports NumPy
    package_logger = logging.getLogger("mdsan_ros")
    package_logger.addHandler(_RosLogHandler(node_name))
    package_logger.setLevel(logging.INFO)

    rclpy.init()
    node = None
    try:
        module = importlib.import_module(f"mdsan_ros.nodes.{node_name}")
        node = getattr(module, _NODE_CLASS_NAMES[node_name])()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        executor.spin()
    except (MdsanError, ModuleNotFoundError) as error:
        get_logger(node_name).fatal(str(error))
        return EXIT_MISCONFIGURED
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    except Exception:
        if rclpy.ok():  # otherwise SIGINT interrupted a call to rclpy
            raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # both the terminal and launch send SIGINT
        if node:
            node.destroy_node()
        rclpy.try_shutdown()
    return 0
