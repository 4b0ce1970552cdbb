"""The message factory for rclpy's generated classes."""

import array
import importlib

import numpy as np

from mdsan_ros.messages.factory import Constructor, MessageFactory, RosMessage


def import_message_class(type_name: str) -> type:
    """Return the class of a type name such as "nav_msgs/msg/Odometry"."""
    package, *_, name = type_name.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), name)


def get_class_type_name(message_class: type) -> str:
    """Return the type name of a message class: the inverse of `import_message_class`."""
    return f"{message_class.__module__.partition('.')[0]}/msg/{message_class.__name__}"


def _make_constructor(type_name: str) -> Constructor:
    """Wrap an rclpy class, whose own constructor ignores unknown fields by default."""
    message_class = import_message_class(type_name)
    default_message = message_class()
    field_names = set(default_message.get_fields_and_field_types())
    sequence_names = {
        name for name in field_names if isinstance(getattr(default_message, name), array.array)
    }

    def construct(**fields: object) -> RosMessage:
        if not field_names.issuperset(fields):
            raise TypeError(f"{type_name} has no field '{min(fields.keys() - field_names)}'")
        if not sequence_names:
            return message_class(**fields)
        sequences = {name: fields.pop(name) for name in sequence_names & fields.keys()}
        message = message_class(**fields)
        for name, values in sequences.items():
            # The field's setter converts item by item, which takes seconds for an image.
            sequence = getattr(message, name)
            sequence.frombytes(np.ascontiguousarray(values, sequence.typecode).view(np.uint8).data)
        return message

    return construct


RCLPY = MessageFactory(_make_constructor)
