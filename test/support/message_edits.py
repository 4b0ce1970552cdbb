"""Edits of a simulated flight's messages that reproduce the faults of real sensors and drivers.

An edit takes an iterable of messages and returns another. It may modify its input in place.
"""

import copy
import dataclasses

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mdsan_ros.geometry.camera import Camera
from mdsan_ros.messages.from_ros import parse_vector
from mdsan_ros.messages.standard_msgs import (
    make_camera_info,
    make_header,
    make_point,
    make_quaternion,
    make_time,
    make_transform,
    make_vector3,
)
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.simulation.recording import (
    IMAGE_TOPIC,
    INFO_TOPIC,
    START_NS,
    Message,
    generate_messages,
)
from mdsan_ros.simulation.trajectories import LINK_FROM_OPTICAL
from mdsan_ros.simulation.world import make_camera
from mdsan_ros.timestamps import SECOND_NS, to_nanoseconds, to_seconds

from support.flights import make_world

RAW_TOPIC = "/camera/image_raw"
POSE_TOPIC = "/autopilot/pose"


def get_time_s(message):
    return to_seconds(message.time_ns - START_NS)


def replace_fields(message, **fields):
    """Return a copy of a `Message` with other field values. An unknown field raises TypeError."""
    return message._replace(content=dataclasses.replace(message.content, **fields))


def edit_topic(topic, edit_message):
    """`edit_message` modifies a message in place, or returns the messages that replace it."""

    def edit(messages):
        for message in messages:
            replacements = edit_message(message) if message.topic == topic else None
            yield from [message] if replacements is None else replacements

    return edit


def chain_edits(*edits):
    def edit_in_order(messages):
        for edit in edits:
            messages = list(edit(messages))
        return messages

    return edit_in_order


def drop_topic(topic, start_s=-np.inf, end_s=np.inf):
    return edit_topic(topic, lambda message: [] if start_s < get_time_s(message) < end_s else None)


def delay_topic(topic, delay_s):
    """Delay the arrival of a topic's messages, but not their stamps."""
    delay = edit_topic(
        topic, lambda message: [message._replace(time_ns=message.time_ns + to_nanoseconds(delay_s))]
    )
    return lambda messages: sorted(delay(messages), key=lambda message: message.time_ns)


def play_twice(messages):
    """Repeat the stamps as a looping bag does, which sends /tf_static only once."""
    yield from messages
    for message in messages:
        if message.topic != "/tf_static":
            yield message._replace(time_ns=message.time_ns + to_nanoseconds(1.55))


# Images


def decode_jpeg(message):
    return cv2.imdecode(message.content.data, cv2.IMREAD_COLOR)


def make_bayer_mosaic(image, pattern):
    samples = np.empty(image.shape[:2], image.dtype)
    for index, color in enumerate(pattern):
        row, column = divmod(index, 2)
        samples[row::2, column::2] = image[row::2, column::2, "bgr".index(color)]
    return samples


def convert_to_raw(encoding="bgr8", convert=np.asarray, padding=0, topic=RAW_TOPIC, **fields):
    """Replace each JPEG with an Image of `convert(bgr)` that has `padding` bytes after each row."""

    def edit_message(message):
        image = decode_jpeg(message)
        samples = convert(image)
        rows = np.pad(samples.reshape(len(samples), -1).view(np.uint8), ((0, 0), (0, padding)))
        content = ROSBAGS.Image(
            header=message.content.header,
            height=image.shape[0],
            width=image.shape[1],
            encoding=encoding,
            step=rows.shape[1],
            data=rows.ravel(),
        )
        return [replace_fields(Message(topic, message.time_ns, content), **fields)]

    return edit_topic(IMAGE_TOPIC, edit_message)


def truncate_every_tenth_image(topic, byte_count):
    def edit_message(message):
        if round(30 * get_time_s(message)) % 10 == 5:
            message.content.data = message.content.data[:byte_count]

    return edit_topic(topic, edit_message)


def switch_resolution(messages):
    larger_messages = generate_messages(make_world(camera=make_camera(960, 720)))
    yield from (message for message in messages if get_time_s(message) < 0.75)
    yield from (message for message in larger_messages if get_time_s(message) >= 0.75)


def set_image_frame(frame_id):
    def edit_message(message):
        return [replace_fields(message, header=make_header(ROSBAGS, message.time_ns, frame_id))]

    return edit_topic(IMAGE_TOPIC, edit_message)


def restamp_images(get_stamp_ns):
    def edit_message(message):
        message.content.header.stamp = make_time(ROSBAGS, get_stamp_ns(message))

    return edit_topic(IMAGE_TOPIC, edit_message)


def repeat_and_reverse_stamps(message):
    """Produce stamps such as 1.00, 1.03, 1.02, 1.03."""
    if not 0.5 < get_time_s(message) < 0.8:
        return None
    earlier = copy.deepcopy(message)
    earlier.content.header.stamp = make_time(ROSBAGS, message.time_ns - to_nanoseconds(0.01))
    return [message, earlier, message]


def convert_to_counts(image):
    """Return a BGR image as the counts of a thermal camera, 7800 to 8200."""
    return np.round(7800 + 400 / 255 * cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)).astype(np.uint16)


def pad_to_672_by_496(image):
    return np.pad(image, ((0, 16), (0, 32), (0, 0)))


def make_detection(box, **scores_by_class):
    """Return a Detection2D for a box of center x, center y, width and height."""
    center_x, center_y, width, height = map(float, box)
    center = ROSBAGS.Pose2D(position=ROSBAGS.Point2D(x=center_x, y=center_y))
    hypotheses = [
        ROSBAGS.ObjectHypothesis(class_id=class_id, score=score)
        for class_id, score in scores_by_class.items()
    ]
    return ROSBAGS.Detection2D(
        bbox=ROSBAGS.BoundingBox2D(center=center, size_x=width, size_y=height),
        results=[ROSBAGS.ObjectHypothesisWithPose(hypothesis=item) for item in hypotheses],
    )


# Calibration


def set_camera_info(**fields):
    return edit_topic(INFO_TOPIC, lambda message: [replace_fields(message, **fields)])


def describe_as_binned_roi(message):
    """Describe the 640×480 image as 1280×960 pixels of a larger sensor, binned by two."""
    sensor = Camera(1920, 1200, 1200, 1200, 300 + 639.5, 100 + 479.5)
    full_info = make_camera_info(ROSBAGS, message.time_ns, "camera_optical", sensor)
    roi = ROSBAGS.RegionOfInterest(x_offset=300, y_offset=100, width=1280, height=960)
    return [replace_fields(message._replace(content=full_info), binning_x=2, binning_y=2, roi=roi)]


def send_camera_info_once(messages):
    """Keep the first CameraInfo, and give it an unrelated stamp."""
    first = next(message for message in messages if message.topic == INFO_TOPIC)
    first.content.header.stamp = make_time(ROSBAGS, 7)
    return [message for message in messages if message.topic != INFO_TOPIC or message is first]


# Poses. The first transform of each /tf message is from `odom` to `base_link`.


def remove_body_transform(message):
    del message.content.transforms[0]


def move_body_pose_to_topic(type_name):
    """Publish the body's pose as a message of the named type. TF keeps only the gimbal."""

    def edit_message(message):
        transform = message.content.transforms.pop(0).transform
        position = make_point(ROSBAGS, parse_vector(transform.translation))
        pose = ROSBAGS.Pose(position=position, orientation=transform.rotation)
        header = make_header(ROSBAGS, message.time_ns, "base_link" if type_name == "Imu" else "map")
        content = {
            "Odometry": ROSBAGS.Odometry(
                header=header,
                child_frame_id="base_link",
                pose=ROSBAGS.PoseWithCovariance(pose=pose),
            ),
            "PoseStamped": ROSBAGS.PoseStamped(header=header, pose=pose),
            "PoseWithCovarianceStamped": ROSBAGS.PoseWithCovarianceStamped(
                header=header, pose=ROSBAGS.PoseWithCovariance(pose=pose)
            ),
            "TransformStamped": ROSBAGS.TransformStamped(
                header=header, child_frame_id="base_link", transform=transform
            ),
            "Imu": ROSBAGS.Imu(header=header, orientation=transform.rotation),
        }[type_name]
        return [message, Message(POSE_TOPIC, message.time_ns, content)]

    return edit_topic("/tf", edit_message)


def freeze_imu_orientation(message):
    message.content.orientation = make_quaternion(ROSBAGS, None)
    message.content.angular_velocity = make_vector3(ROSBAGS, (0, 0, 1.0))


def publish_mounting_postdated(messages):
    """Move the static transforms to /tf, at 1 Hz and stamped 1 s ahead."""
    static, *others = messages
    for time_ns in (START_NS, START_NS + SECOND_NS):
        content = copy.deepcopy(static.content)
        for stamped in content.transforms:
            stamped.header.stamp = make_time(ROSBAGS, time_ns + SECOND_NS)
        others.insert(0, Message("/tf", time_ns, content))
    return sorted(others, key=lambda message: message.time_ns)


def repeat_old_transform(messages):
    """Send the first /tf message again after 1 s, directly before an image."""
    first = next(message for message in messages if message.topic == "/tf")
    index = next(i for i, m in enumerate(messages) if m.topic == IMAGE_TOPIC and get_time_s(m) > 1)
    return [*messages[:index], first._replace(time_ns=messages[index].time_ns), *messages[index:]]


def edit_body_transform(edit_transform):
    """`edit_transform(transform_stamped, time_s)` modifies its argument in place."""
    return edit_topic(
        "/tf", lambda message: edit_transform(message.content.transforms[0], get_time_s(message))
    )


def remove_translation(stamped, time_s):
    stamped.transform.translation = ROSBAGS.Vector3()


def add_position_jump(stamped, time_s):
    stamped.transform.translation.x += 25.0 * (time_s > 0.7)


def convert_to_ned(stamped, time_s):
    ned_from_enu = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
    position, quaternion = parse_vector(stamped.transform.translation), stamped.transform.rotation
    rotation = Rotation.from_quat([quaternion.x, quaternion.y, quaternion.z, quaternion.w])
    stamped.header.frame_id = "odom_ned"
    stamped.transform = ROSBAGS.Transform(
        translation=make_vector3(ROSBAGS, ned_from_enu @ position),
        rotation=make_quaternion(ROSBAGS, ned_from_enu @ rotation.as_matrix()),
    )


def rename_optical_frame(frame_id):
    def edit_message(message):
        message.content.transforms = [
            make_transform(ROSBAGS, START_NS, "camera_link", frame_id, (0, 0, 0), LINK_FROM_OPTICAL)
        ]

    return chain_edits(edit_topic("/tf_static", edit_message), set_image_frame(frame_id))
