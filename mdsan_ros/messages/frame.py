"""A camera image together with the other inputs for its stamp."""

from dataclasses import dataclass

from mdsan_ros.detection.detections import Detections
from mdsan_ros.messages.image_codec import ImageMessage
from mdsan_ros.observations import View


@dataclass(frozen=True)
class Frame:
    """The input of one update of the detector."""

    stamp_ns: int
    image: ImageMessage
    view: View | None  # None if the calibration or the pose is unavailable
    view_error: str  # the reason why `view` is None, else empty
    detections: Detections | None  # from an external detector

    @property
    def optical_frame(self) -> str:
        """The camera's TF frame, with the `camera_frame` parameter applied if there is a view."""
        return self.view.pose.camera_frame if self.view else self.image.frame_id
