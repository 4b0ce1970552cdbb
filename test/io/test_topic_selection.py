import pytest

from mdsan_ros.errors import ArgumentError
from mdsan_ros.io.bag.reader import Bag
from mdsan_ros.io.bag.topic_selection import select_rgbt_topics, select_topics
from mdsan_ros.parameters import Parameters
from mdsan_ros.simulation.recording import IMAGE_TOPIC, INFO_TOPIC

from support.flights import get_default_messages, write_messages
from support.message_edits import RAW_TOPIC, convert_to_raw


def open_bag_with_second_camera(namespace, directory):
    messages = list(get_default_messages()[:20])
    messages += [
        message._replace(topic=message.topic.replace("/camera/", f"/{namespace}/"))
        for message in messages
        if message.topic in (IMAGE_TOPIC, INFO_TOPIC)
    ]
    return Bag(write_messages(messages, directory / "bag"))


def test_select_topics_lists_ambiguous_cameras(tmp_path):
    bag = open_bag_with_second_camera("belly", tmp_path)
    with pytest.raises(ArgumentError) as error:
        select_topics(bag, Parameters())
    assert str(error.value).endswith(f"one of /belly/image_raw/compressed, {IMAGE_TOPIC}")
    assert error.value.arguments == ("image",)


def test_select_topics_takes_camera_info_from_namespace_of_image(tmp_path):
    bag = open_bag_with_second_camera("belly", tmp_path)
    topics = select_topics(bag, Parameters(), image="belly/image_raw/compressed")
    assert (topics.image, topics.camera_info) == (
        "/belly/image_raw/compressed",
        "/belly/camera_info",
    )


def test_select_topics_prefers_raw_topic_of_same_camera(tmp_path):
    messages = get_default_messages()
    bag = Bag(
        write_messages([*convert_to_raw()(messages[:20]), *messages[20:40]], tmp_path / "bag")
    )
    assert {RAW_TOPIC, IMAGE_TOPIC} <= bag.types.keys()
    assert select_topics(bag, Parameters()).image == RAW_TOPIC


def test_thermal_camera_is_recognized_by_topic_name(tmp_path):
    bag = open_bag_with_second_camera("boson", tmp_path)
    assert select_topics(bag, Parameters()).image == IMAGE_TOPIC
    assert select_rgbt_topics(bag) == (IMAGE_TOPIC, "/boson/image_raw/compressed")
