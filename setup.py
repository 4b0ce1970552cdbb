"""For pip; colcon uses CMakeLists.txt. Models and message definitions go inside the package."""

import ast
import re
from pathlib import Path

import setuptools

SHARED = {"mdsan_ros.share.models": "models", "mdsan_ros.share.msg": "msg"}


def read_metadata():
    """Return pyproject.toml's metadata for setuptools before 61, which cannot read it.

    Ubuntu 22.04's pip builds with the system's setuptools 59 despite `build-system.requires`, and
    its Python has no TOML parser. These values are Python literals too.
    """
    text = Path(__file__).with_name("pyproject.toml").read_text(encoding="utf-8")

    def read_value(key):
        return ast.literal_eval(re.search(rf'^{key} = (".*?"|\[.*?\])$', text, re.M | re.S)[1])

    return {
        "name": read_value("name"),
        "version": read_value("version"),
        "python_requires": read_value("requires-python"),
        "install_requires": read_value("dependencies"),
        "extras_require": {extra: read_value(extra) for extra in ("train", "test", "benchmark")},
        "entry_points": {"console_scripts": [f"mdsan = {read_value('mdsan')}"]},
    }


setuptools.setup(
    packages=[*setuptools.find_packages(include=["mdsan_ros*"]), *SHARED],
    package_dir=SHARED,
    package_data={package: ["*.onnx", "*.md", "*.msg"] for package in SHARED},
    **(read_metadata() if int(setuptools.__version__.partition(".")[0]) < 61 else {}),
)
