"""Faults of real cameras, autopilots and bags. Each case is tested in replay and in the nodes."""

import copy
import dataclasses
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from mdsan_ros.geometry.camera import Camera
from mdsan_ros.simulation.recording import IMAGE_TOPIC, INFO_TOPIC, generate_messages

from support import message_edits as edits
from support.flights import add_gimbal_yaw, add_yaw_oscillation, get_default_messages
from support.flights import make_world as make_default_world


@dataclasses.dataclass(frozen=True)
class Case:
    transform: Callable = list  # an edit from `message_edits`
    parameters: dict = dataclasses.field(default_factory=dict)
    make_world: Callable = make_default_world
    rate_hz: float = 30
    min_frame_count: int = 30  # 0 if the input must be rejected
    track_count: int = 1
    matches_baseline: bool = False  # the estimates equal those of the unedited flight
    expected_message: str = ""  # a regular expression; empty if no error may be reported
    gap_s: tuple[float, float] = (0, 0)  # no estimate may lie between these times

    def make_messages(self):
        if self.make_world is make_default_world and self.rate_hz == 30:
            messages = copy.deepcopy(get_default_messages())
        else:
            messages = generate_messages(self.make_world(), self.rate_hz)
        return list(self.transform(list(messages)))


def make_oscillating_world():
    return add_yaw_oscillation(make_default_world())


def _make_off_axis_world(model, distortion):
    """Return a world in which the target is 60° off the optical axis."""
    camera = Camera(1280, 480, 420, 420, 639.5, 239.5, model, distortion)
    world = make_default_world(range_m=3.5, camera=camera)
    return add_gimbal_yaw(world, lambda times_s: np.full_like(times_s, np.radians(60)))


def _expect_rejection(transform, expected_message):
    return Case(transform, expected_message=expected_message, min_frame_count=0)


def _expect_baseline(transform, **parameters):
    return Case(transform, parameters, matches_baseline=True)


def _make_pose_topic_case(type_name):
    return _expect_baseline(edits.move_body_pose_to_topic(type_name), pose_topic=edits.POSE_TOPIC)


_K_720P = np.array([900.0, 0, 640, 0, 900, 360, 0, 0, 1])
_BARREL_DISTORTION = np.array([-0.3, 0.1, 0, 0, 0])

_IMAGE_CASES = {
    "rgb8 with odd padding": _expect_baseline(
        edits.convert_to_raw("rgb8", lambda bgr: bgr[..., ::-1].copy(), padding=5)
    ),
    "big-endian bgr16": _expect_baseline(
        edits.convert_to_raw(
            "bgr16", lambda bgr: (bgr.astype(np.uint16) * 257).astype(">u2"), is_bigendian=1
        )
    ),
    "mono8": Case(edits.convert_to_raw("mono8", partial(cv2.cvtColor, code=cv2.COLOR_BGR2GRAY))),
    "bayer": Case(
        edits.convert_to_raw("bayer_grbg8", partial(edits.make_bayer_mosaic, pattern="grbg"))
    ),
    "yuv422": Case(
        edits.convert_to_raw("yuv422", partial(cv2.cvtColor, code=cv2.COLOR_BGR2YUV_UYVY))
    ),
    "short data": Case(
        edits.chain_edits(
            edits.convert_to_raw(), edits.truncate_every_tenth_image(edits.RAW_TOPIC, 99)
        ),
        expected_message="too short: 99 bytes",
    ),
    "truncated JPEGs": Case(
        edits.truncate_every_tenth_image(IMAGE_TOPIC, 3000), expected_message="corrupt or truncated"
    ),
    "unknown encoding": _expect_rejection(
        edits.convert_to_raw("h264"), "encoding 'h264' is unknown"
    ),
    "oversized image": _expect_rejection(edits.convert_to_raw(width=9000), "9000×480.*8192 px"),
    "mono16 counts": Case(edits.convert_to_raw("mono16", edits.convert_to_counts)),
    "buffer larger than the image": _expect_rejection(
        edits.convert_to_raw(convert=edits.pad_to_672_by_496, step=1920),
        "too long: 999936 bytes with step 1920",
    ),
    "resolution changes": Case(edits.switch_resolution),
}

_CALIBRATION_CASES = {
    "K zero but P valid": _expect_baseline(edits.set_camera_info(k=np.zeros(9))),
    "K and P zero": _expect_rejection(
        edits.set_camera_info(k=np.zeros(9), p=np.zeros(12)), "no focal length.*calibrate"
    ),
    "no lens model": _expect_baseline(edits.set_camera_info(distortion_model="")),
    "calibrated at another size": _expect_rejection(
        edits.set_camera_info(width=1280, height=720, k=_K_720P), "640×480.*1280×720"
    ),
    "K of another size": _expect_rejection(
        edits.set_camera_info(k=_K_720P), "cx 640.*implausible for 640×480"
    ),
    "binning and region": _expect_baseline(
        edits.edit_topic(INFO_TOPIC, edits.describe_as_binned_roi)
    ),
    "rectified": _expect_baseline(
        edits.chain_edits(
            edits.convert_to_raw(topic="/camera/image_rect_color"),
            edits.set_camera_info(d=_BARREL_DISTORTION, k=_K_720P),
        )
    ),
    "fisheye off axis": Case(
        make_world=partial(_make_off_axis_world, "equidistant", (-0.02, 0.004, 0, 0))
    ),
    "rational lens off axis": Case(
        make_world=partial(
            _make_off_axis_world, "rational_polynomial", (0.5, 0.02, 0.001, -0.001, 0, 0.8, 0.1, 0)
        )
    ),
    "unsupported lens": _expect_rejection(
        edits.set_camera_info(distortion_model="omni", d=_BARREL_DISTORTION),
        "'omni'.*not supported",
    ),
    "CameraInfo once": _expect_baseline(edits.send_camera_info_once),
}

_POSE_CASES = {
    "frame with a slash": _expect_baseline(edits.set_image_frame("/camera_optical")),
    "empty frame": _expect_rejection(edits.set_image_frame(""), "no frame_id.*set camera_frame"),
    "body frame": _expect_rejection(
        edits.set_image_frame("camera_link"), "set camera_frame.*camera_optical"
    ),
    "body frame overridden": _expect_baseline(
        edits.set_image_frame("camera_link"), camera_frame="camera_optical"
    ),
    "optical frame by another name": _expect_baseline(edits.rename_optical_frame("camera")),
    "Odometry topic": _make_pose_topic_case("Odometry"),
    "PoseStamped topic": _make_pose_topic_case("PoseStamped"),
    # Without a position there is no ego-motion, so this and "attitude only" have no baseline.
    "Imu topic": dataclasses.replace(_make_pose_topic_case("Imu"), matches_baseline=False),
    "PoseWithCovarianceStamped topic": _make_pose_topic_case("PoseWithCovarianceStamped"),
    "TransformStamped topic": _make_pose_topic_case("TransformStamped"),
    "Imu orientation frozen": dataclasses.replace(
        _expect_rejection(
            edits.chain_edits(
                edits.move_body_pose_to_topic("Imu"),
                edits.edit_topic(edits.POSE_TOPIC, edits.freeze_imu_orientation),
                edits.drop_topic(IMAGE_TOPIC, end_s=0.03),
            ),
            "orientation stays at.*gyroscope measures 57.3°/s",
        ),
        parameters={"pose_topic": edits.POSE_TOPIC},
    ),
    "mounting postdated on /tf": _expect_baseline(edits.publish_mounting_postdated),
    "no attitude": _expect_rejection(
        edits.edit_topic("/tf", edits.remove_body_transform),
        "from 'odom' to 'camera_optical'.*pose_topic",
    ),
    "attitude only": Case(edits.edit_body_transform(edits.remove_translation)),
    "position jumps": _expect_baseline(edits.edit_body_transform(edits.add_position_jump)),
    "NED world": _expect_baseline(edits.edit_body_transform(edits.convert_to_ned)),
}

_TIME_CASES = {
    "TF 200 ms late while turning": Case(
        edits.delay_topic("/tf", 0.2), make_world=make_oscillating_world
    ),
    "one late transform": _expect_baseline(edits.repeat_old_transform),
    "gap in the poses": Case(
        edits.drop_topic("/tf", 0.3, 1.3),
        min_frame_count=10,
        expected_message="transform from '\\w+' to '\\w+'",
        gap_s=(0.31, 1.29),
    ),
    "stamps repeat and reverse": Case(
        edits.edit_topic(IMAGE_TOPIC, edits.repeat_and_reverse_stamps),
        matches_baseline=True,
        expected_message="is not later than the previous",
    ),
    "zero stamps": _expect_rejection(edits.restamp_images(lambda message: 0), "stamp is zero"),
    "bag loops": Case(edits.play_twice, min_frame_count=70, track_count=2),
    "5 Hz": Case(rate_hz=5, min_frame_count=5),
    "60 Hz": Case(rate_hz=60, min_frame_count=60),
    "frames dropped": Case(edits.drop_topic(IMAGE_TOPIC, 0.5, 0.9), min_frame_count=22),
}

CASES = _IMAGE_CASES | _CALIBRATION_CASES | _POSE_CASES | _TIME_CASES
