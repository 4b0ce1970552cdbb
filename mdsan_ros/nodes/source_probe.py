"""Selection of the topics of a bag or of the demo, in a process of its own.

`ros2 launch` runs on the system's Python, which lacks this package's dependencies. It runs this
module with the nodes' `python3`, writes a JSON request to it, and reads a JSON response.
"""

import json
import sys
from pathlib import Path
from typing import Any

from mdsan_ros.errors import ArgumentError, MdsanError
from mdsan_ros.io.bag.topic_selection import select_rgbt_topics, select_topics
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.source import open_recording
from mdsan_ros.simulation.recording import DEMO_TARGET_SIZE_M, IMAGE_TOPIC


def probe_source(
    bag_path: str,
    topics: dict[str, str],
    parameters: dict[str, Any],
    with_observer: bool,
    with_segmentation: bool,
) -> dict[str, dict[str, Any]]:
    """Return the input `topics`, the `parameters` to override, and the `player_parameters`.

    `topics` has `image`, `camera_info` and `thermal`, each empty to select it automatically. An
    empty `bag_path` selects the demo.
    """
    if not bag_path:
        return {
            "topics": topics | {"image": IMAGE_TOPIC, "camera_info": ""},
            "parameters": {"target_size": parameters["target_size"] or DEMO_TARGET_SIZE_M},
            "player_parameters": {},
        }
    bag = open_recording(Path(bag_path))
    image, camera_info, thermal = topics["image"], topics["camera_info"], topics["thermal"]
    overrides, observer_topics = {}, set()
    if with_segmentation:
        image, thermal = select_rgbt_topics(bag, image, thermal)
    if with_observer:
        selection = select_topics(bag, Parameters(**parameters), image, camera_info)
        image, camera_info = selection.image, selection.camera_info
        overrides = {"pose_topic": selection.pose, "boxes_topic": selection.boxes}
        observer_topics = selection.to_set()
    played_topics = " ".join([image, thermal, *sorted(observer_topics)])
    return {
        "topics": {"image": image, "camera_info": camera_info, "thermal": thermal},
        "parameters": overrides,
        "player_parameters": {"bag": str(bag.path), "topics": played_topics},
    }


def main() -> None:
    """Exit with the message on standard error if the source is unusable."""
    try:
        json.dump(probe_source(**json.load(sys.stdin)), sys.stdout)
    except ArgumentError as error:
        arguments = ["image" if name == "rgb" else name for name in error.arguments]
        names = [f"{name}:=" for name in arguments if name != "fov"]  # only the CLI has `fov`
        sys.exit(f"{error} (see {', '.join(names)})")
    except MdsanError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
