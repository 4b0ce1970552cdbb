"""The command-line parser. It imports no numerical library, so that `--help` is fast."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import fields
from math import inf
from pathlib import Path
from typing import Any

from mdsan_ros.parameters import Parameters, load_parameters
from mdsan_ros.version import VERSION

_MODEL_PARAMETERS = ("models", "provider", "threads")
_DETECTION_PARAMETERS = (
    *("classes", "min_score", "sweep_time", "coast_time", "detector_model"),
    *_MODEL_PARAMETERS,
)
_THERMAL_PARAMETERS = ("thermal_homography", "thermal_time_offset", "max_pair_gap")
_OBSERVER_PARAMETERS = {field.name for field in fields(Parameters)} - set(_THERMAL_PARAMETERS)
_EVALUATION_PARAMETERS = _OBSERVER_PARAMETERS - {"estimator"}

_BAG_HELP = "a bag directory or file, or a MAV6D directory or split list"
_BACKGROUNDS_HELP = "directories of background images that contain no drone"
_VIDEO_HELP = "also write annotated.mp4"
_MAX_SEED = 2**32


def build_parser() -> ArgumentParser:
    """Return the parser of `mdsan` and all its commands."""
    parser = ArgumentParser(
        "mdsan", description="Estimate another drone's position and velocity from one camera."
    )
    parser.add_argument("--version", action="version", version=f"mdsan {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    _configure_demo(add_command("demo", "Run the observer on a simulated flight, and evaluate it."))
    _configure_replay(
        add_command("replay", "Estimate states in a bag, a video or an image directory.")
    )
    _configure_evaluate(add_command("evaluate", "Compare every estimator with bags' ground truth."))
    _configure_detect(add_command("detect", "Track drones in videos, or detect them in images."))
    _configure_segment(add_command("segment", "Segment RGB and thermal video into classes."))
    _configure_simulate(add_command("simulate", "Write a simulated ROS 2 bag with ground truth."))
    _configure_train(add_command("train", "Train one network, and write a model directory."))
    _configure_adapt(add_command("adapt", "Fine-tune the models for one airframe."))
    return parser


def resolve_parameters(options: Namespace) -> Parameters:
    """Return the defaults, overridden by the `--params` file and then by the parameter options."""
    overrides = {field.name: getattr(options, field.name, None) for field in fields(Parameters)}
    return load_parameters(options.params, overrides)


def format_flag(name: str) -> str:
    """Convert a snake_case name to its option: `target_size` becomes `--target-size`."""
    return f"--{name.replace('_', '-')}"


def _configure_demo(parser: ArgumentParser) -> None:
    _add_output_options(parser, default_help="a new directory in out/")
    _add_parameter_options(parser, ("models", "provider"))


def _configure_replay(parser: ArgumentParser) -> None:
    help_text = f"a video, an image directory, {_BAG_HELP}"
    parser.add_argument("bag", type=Path, metavar="INPUT", help=help_text)
    _add_output_options(parser)
    _add_replay_options(parser)
    _add_camera_options(parser)
    parser.add_argument("--video", action="store_true", help=_VIDEO_HELP)
    parser.add_argument("--report", action="store_true", help="also write report.html")
    parser.add_argument(
        "--record", action="store_true", help="also write the output topics to a bag"
    )
    _add_parameter_options(parser, _OBSERVER_PARAMETERS)


def _configure_evaluate(parser: ArgumentParser) -> None:
    parser.add_argument("bags", type=Path, nargs="+", metavar="BAG", help=_BAG_HELP)
    _add_output_options(parser)
    _add_replay_options(parser)
    _add_parameter_options(parser, _EVALUATION_PARAMETERS)


def _configure_detect(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", type=Path, nargs="+", metavar="PATH", help="a video, an image or a directory"
    )
    _add_output_options(parser)
    parser.add_argument("--video", action="store_true", help=_VIDEO_HELP)
    _add_parameter_options(parser, _DETECTION_PARAMETERS)


def _configure_segment(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("bag", type=Path, nargs="?", metavar="BAG", help="a bag to read instead of files")
    for flag, camera in (("--rgb", "RGB"), ("--thermal", "thermal")):
        help_text = f"{camera} video, image or directory; with BAG, the {camera} topic"
        add(flag, default="", metavar="PATH", help=help_text)
    _add_output_options(parser)
    add("--stills", action="store_true", help="segment each frame without temporal context")
    add("--labels", type=Path, metavar="DIR", help="ground truth class ids, for metrics.json")
    add("--split", type=Path, metavar="TXT", help="list of the image names to process")
    _add_number(parser, "--rate", "HZ", 30.0, (0.1, 240), "frame rate of image directories")
    _add_parameter_options(parser, (*_THERMAL_PARAMETERS, *_MODEL_PARAMETERS))


def _configure_simulate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="BAG", help="a new or empty directory")
    add(
        "--scenario",
        choices=("circle", "follow", "hover", "random", "approach", "brake", "concentric"),
        default="random",
        help="type of trajectory (default: random)",
    )
    _add_number(parser, "--duration", "S", 20.0, (0.1, 7200), "duration in seconds")
    _add_number(parser, "--rate", "HZ", 30.0, (1, 240), "frame rate")
    _add_number(parser, "--seed", "N", 0, (0, _MAX_SEED), "random seed of the scene and flight")
    _add_number(parser, "--targets", "N", 1, (0, 64), "number of target drones")
    _add_number(parser, "--target-size", "M", 0.45, (0.02, 20), "target span in meters")
    _add_number(parser, "--range", "M", 6.0, (0.5, 1000), "typical range in meters")
    _add_number(parser, "--width", "PX", 640, (64, 8192), "image width")
    _add_number(parser, "--height", "PX", 480, (64, 8192), "image height")
    add("--fisheye", action="store_true", help="use an equidistant lens model")
    add("--backgrounds", type=Path, metavar="DIR", help="background images (default: generated)")


def _configure_train(parser: ArgumentParser) -> None:
    networks = parser.add_subparsers(dest="network", required=True)

    def add_network(name: str, summary: str) -> ArgumentParser:
        network = networks.add_parser(name, help=summary, description=f"Train {summary}.")
        _add_output_options(network)
        _add_budget_options(network, default_minutes=30)
        add = network.add_argument
        add("--models", default="", metavar="DIR", help="initial weights (default: shipped models)")
        add("--from-scratch", action="store_true", help="do not start from trained models")
        return network

    _configure_train_detector(add_network("detector", "the YOLO11s detector and its verifier"))
    _configure_train_mdsan(add_network("mdsan", "the encoder, then MSCN, STAS and the head"))
    _configure_train_mstf(add_network("mstf", "MSTF-Net, for RGB-thermal segmentation"))


def _configure_train_detector(parser: ArgumentParser) -> None:
    _add_rendering_options(parser)
    _add_paths(parser, "--data", "datasets in YOLO format")
    _add_paths(parser, "--distractors", "datasets in YOLO format of birds and aircraft")
    _add_paths(parser, "--videos", "directories with videos/ and boxes.csv")


def _configure_train_mdsan(parser: ArgumentParser) -> None:
    _add_rendering_options(parser)
    _add_paths(parser, "--flights", "directories of recorded paths, as CSV, for targets to fly")
    parser.add_argument(
        "--variant",
        choices=("ours", "paper"),
        default="",
        help="this package's architecture, or the paper's (default: that of the initial weights)",
    )


def _configure_train_mstf(parser: ArgumentParser) -> None:
    add = parser.add_argument
    help_text = "datasets: CART, MVSeg, MFNet, or directories with rgb/, thermal/ and labels/"
    add("--data", type=Path, nargs="+", required=True, metavar="DIR", help=help_text)
    add("--backbone", default="", metavar="NAME", help="a timm model, with pretrained weights")
    for side in ("width", "height"):
        help_text = f"network input {side}, a multiple of 32 (default: that of the initial weights)"
        add(f"--{side}", type=_parse_input_side, default=0, metavar="PX", help=help_text)


def _configure_adapt(parser: ArgumentParser) -> None:
    help_text = "a bag, a MAV6D directory, or a mesh (.stl, .obj, .dae, .glb)"
    parser.add_argument("bag", type=Path, metavar="BAG", help=help_text)
    _add_output_options(parser)
    _add_replay_options(parser)
    _add_budget_options(parser, default_minutes=8)
    _add_paths(parser, "--backgrounds", _BACKGROUNDS_HELP)
    _add_parameter_options(parser, _EVALUATION_PARAMETERS)


def _add_output_options(parser: ArgumentParser, default_help: str = "") -> None:
    """Add `--overwrite` and `--out`, which is required unless `default_help` gives a default."""
    help_text = "output directory" + (f" (default: {default_help})" if default_help else "")
    parser.add_argument(
        "--out", type=Path, required=not default_help, metavar="DIR", help=help_text
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in --out")


def _add_replay_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--image", default="", metavar="TOPIC", help="required if the bag has several cameras")
    add("--camera-info", default="", metavar="TOPIC", help="default: in the image's namespace")
    add("--boxes", type=Path, metavar="CSV", help="detections to use instead of the detector's")
    _add_number(parser, "--start", "S", 0.0, (0, 1e6), "start time in seconds from the bag's start")
    _add_number(parser, "--end", "S", inf, (0, inf), "end time in seconds from the bag's start")


def _add_camera_options(parser: ArgumentParser) -> None:
    """Add the options that give what a video or an image directory lacks."""
    parser.add_argument(
        "--fov",
        type=_make_number_parser(float, 1, 150),
        metavar="DEG",
        help="horizontal field of view, if there is no --calibration; widens the covariance",
    )
    pose_source = parser.add_mutually_exclusive_group()
    pose_source.add_argument(
        "--camera-pitch",
        type=_make_number_parser(float, -90, 90),
        metavar="DEG",
        help="pitch of a video's fixed camera, positive upward (default: 0)",
    )
    pose_source.add_argument(
        "--poses", type=Path, metavar="FILE", help="poses of a video's moving camera: TUM or CSV"
    )
    parser.add_argument(
        "--pose-axes",
        choices=("optical", "body"),
        default="",
        help="axes of --poses: z forward and y down, or x forward and z up (default: optical)",
    )
    help_text = "stamp of a video's first frame, on the clock of --poses and --boxes"
    _add_number(parser, "--first-stamp", "S", 0.0, (0, 2.1e9), help_text)
    _add_number(parser, "--rate", "HZ", 30.0, (0.1, 240), "frame rate of an image directory")


def _add_budget_options(parser: ArgumentParser, default_minutes: float) -> None:
    _add_number(parser, "--minutes", "M", float(default_minutes), (0.01, 1e4), "training time")
    help_text = "optimizer steps per network, for reproducible weights; 0 uses --minutes"
    _add_number(parser, "--steps", "N", 0, (0, 10**9), help_text)
    _add_number(parser, "--seed", "N", 0, (0, _MAX_SEED), "random seed")


def _add_rendering_options(parser: ArgumentParser) -> None:
    _add_paths(parser, "--backgrounds", _BACKGROUNDS_HELP)
    _add_paths(parser, "--meshes", "additional quadrotor meshes to render, without propellers")


def _add_parameter_options(parser: ArgumentParser, names: Collection[str]) -> None:
    """Add `--params` and an option for each of `names`. `Parameters` validates the values."""
    group = parser.add_argument_group("parameters")
    group.add_argument(
        "--params", type=Path, metavar="YAML", help="a parameter file; options override its values"
    )
    for field in fields(Parameters):
        if field.name in names:
            metadata = field.metadata
            default_help = "" if field.default == "" else f" (default: {field.default})"
            group.add_argument(
                format_flag(field.name),
                metavar="|".join(metadata["choices"]) or metadata["unit"].upper() or "VALUE",
                help=metadata["help"].replace("`", "").replace("%", "%%") + default_help,
            )


def _add_paths(parser: ArgumentParser, flag: str, help_text: str) -> None:
    parser.add_argument(flag, type=Path, nargs="+", default=[], metavar="PATH", help=help_text)


def _add_number(
    parser: ArgumentParser,
    flag: str,
    metavar: str,
    default: float,
    limits: tuple[float, float],
    help_text: str,
) -> None:
    """Add an option that takes a number of the type of `default`, within inclusive `limits`."""
    parser.add_argument(
        flag,
        type=_make_number_parser(type(default), *limits),
        default=default,
        metavar=metavar,
        help=f"{help_text} (default: {default:g})",
    )


def _make_number_parser(number_type: type, minimum: float, maximum: float) -> Callable[[str], Any]:
    description = "an integer" if number_type is int else "a number"

    def parse_number(text: str) -> Any:
        with suppress(ValueError):
            if minimum <= (value := number_type(text)) <= maximum:
                return value
        raise ArgumentTypeError(
            f"must be {description} from {minimum:.10g} to {maximum:.10g}, not '{text}'"
        )

    return parse_number


def _parse_input_side(text: str) -> int:
    side_px: int = _make_number_parser(int, 64, 2048)(text)
    if side_px % 32:
        raise ArgumentTypeError(f"must be a multiple of 32, not {side_px}")
    return side_px
