import importlib.util
import os

import pytest

os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)


def pytest_report_header():
    distribution = (
        os.environ.get("ROS_DISTRO")
        or "Jazzy wheels, generated tf2_msgs and vision_msgs, stub message_filters"
    )
    launch_status = "run" if importlib.util.find_spec("launch_ros") else "skipped: no launch_ros"
    return f"ROS 2: {distribution}; launch tests {launch_status}"


@pytest.fixture
def client():
    from support.harness import ClientNode

    with ClientNode() as client:
        yield client


@pytest.fixture
def processes(tmp_path):
    from support.harness import NodeProcesses

    with NodeProcesses(tmp_path) as processes:
        yield processes
