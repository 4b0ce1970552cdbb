import numpy as np
import pytest

from mdsan_ros.inference.model_store import SHARE_DIRECTORY
from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.io.bag.reader import Bag, deserialize_record
from mdsan_ros.messages.topics import OBSERVER_TOPICS
from mdsan_ros.observer import Observer
from mdsan_ros.parameters import ESTIMATORS
from mdsan_ros.simulation.recording import IMAGE_TOPIC, INFO_TOPIC, START_NS

from support.flights import (
    assert_estimates_match_truth,
    get_default_messages,
    make_world,
    read_csv_rows,
    run_mdsan,
    run_replay,
    write_messages,
)
from support.message_edits import drop_topic


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_messages(get_default_messages(), tmp_path_factory.mktemp("flight") / "bag")


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def rows(bag, output_directory):
    """The estimates of a replay with `--record`, whose files are in `output_directory`."""
    return run_replay(bag, output_directory, "--record")


@pytest.fixture
def existing_results(tmp_path):
    """An output directory that must be unchanged when the test ends."""
    directory = tmp_path / "out"
    with stage_outputs(directory, ["estimates.csv"], inputs=[]) as staging:
        (staging / "estimates.csv").write_text("old")
    expected = {path.name: path.read_text() for path in directory.iterdir()}
    yield directory
    assert {path.name: path.read_text() for path in directory.iterdir()} == expected


@pytest.fixture
def run_failing_replay(existing_results, capsys):
    """A function that runs a replay, asserts that it fails, and returns its one line of output."""

    def run(bag, *options):
        assert run_mdsan("replay", bag, "--out", existing_results, "--overwrite", *options) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


def test_replay_estimates_match_truth(rows):
    assert_estimates_match_truth(rows, make_world())


def test_replay_writes_released_columns(rows, output_directory):
    estimate = read_csv_rows(output_directory / "estimates.csv")[0]
    detection = read_csv_rows(output_directory / "detections.csv")[0]
    assert ",".join(estimate) == (
        "stamp,track_id,x,y,z,vx,vy,vz,sigma_x,sigma_y,sigma_z,sigma_vx,sigma_vy,sigma_vz,"
        "size,size_source,measured,world_x,world_y,world_z,world_vx,world_vy,world_vz,score"
    )
    assert ",".join(detection) == "stamp,track_id,center_x,center_y,width,height,score"
    assert estimate["stamp"] == detection["stamp"] == "1000.066666667"


def test_replay_writes_world_state_to_csv_and_tum(rows, output_directory):
    estimates = read_csv_rows(output_directory / "estimates.csv")
    names = ["stamp", "world_x", "world_y", "world_z"]
    actual = np.array([[row[name] for name in names] for row in estimates], float)
    expected_m = make_world().flight.targets[0].position_m(rows[-1, 0])
    assert np.linalg.norm(actual[-1, 1:] - expected_m) < 0.5
    trajectory = np.loadtxt(output_directory / "target_1.tum")
    np.testing.assert_allclose(trajectory[:, :4], actual, atol=1e-4, rtol=0)
    assert (trajectory[:, 4:] == [0, 0, 0, 1]).all()


def test_replay_does_not_replace_its_boxes_file(bag, rows, output_directory, capsys):
    options = ["--overwrite", "--boxes", output_directory / "detections.csv"]
    assert run_mdsan("replay", bag, "--out", output_directory, *options) == 1
    assert "detections.csv is, or contains, an input of this run" in capsys.readouterr().err


def test_replay_does_not_delete_foreign_outputs_directory(bag, tmp_path, capsys):
    (tmp_path / "outputs").mkdir()
    (tmp_path / "outputs/thesis.txt").write_text("text")
    assert run_mdsan("replay", bag, "--out", tmp_path, "--overwrite", "--record") == 1
    assert "thesis.txt is not from an earlier run" in capsys.readouterr().err
    assert (tmp_path / "outputs/thesis.txt").read_text() == "text"


def test_replay_of_its_own_detections_gives_same_estimates(bag, rows, output_directory, tmp_path):
    actual = run_replay(bag, tmp_path, "--boxes", output_directory / "detections.csv")
    np.testing.assert_allclose(actual, rows, atol=0.01)


@pytest.mark.parametrize("estimator", ESTIMATORS[1:])
def test_each_filter_estimates_the_true_bearing(estimator, bag, rows, output_directory, tmp_path):
    boxes_path = output_directory / "detections.csv"
    last_row = run_replay(bag, tmp_path, "--estimator", estimator, "--boxes", boxes_path)[-1]
    actual_m, expected_m = last_row[2:5], make_world().flight.relative_state(last_row[0])[:3]
    cosine = actual_m @ expected_m / (np.linalg.norm(actual_m) * np.linalg.norm(expected_m))
    assert cosine > np.cos(np.radians(2))
    assert not np.allclose(last_row, rows[-1], atol=0.01), "the result is that of MDSAN"


def test_record_writes_every_output_topic(rows, output_directory):
    outputs = Bag(output_directory / "outputs")
    for topic, type_name in OBSERVER_TOPICS.items():
        assert outputs.types[f"/{topic.lstrip('/')}"] == type_name
    assert (outputs.counts["/tracks"], outputs.counts["/overlay"]) == (45, 15)
    *_, target_array = map(deserialize_record, outputs.read_records({"/targets"}))
    assert target_array.targets[0].position.x == pytest.approx(rows[-1, 2], abs=1e-4)
    *_, marker_array = map(deserialize_record, outputs.read_records({"/markers"}))
    namespaces = {marker.ns for marker in marker_array.markers}
    assert namespaces == {"target", "label", "velocity", "covariance", "trail", "truth"}


@pytest.mark.parametrize(
    ("topic", "expected_message"),
    [
        (IMAGE_TOPIC, "has no image topic"),
        (INFO_TOPIC, "has no CameraInfo (calibration) topic"),
        ("/tf_static", "no transform from 'odom' to 'camera_optical'"),
    ],
)
def test_replay_names_missing_input(topic, expected_message, run_failing_replay, tmp_path):
    bag = write_messages(drop_topic(topic)(get_default_messages()), tmp_path / "bag")
    assert expected_message in run_failing_replay(bag)


def test_replay_names_missing_bag(run_failing_replay):
    assert run_failing_replay("nowhere") == "mdsan: error: the bag nowhere does not exist"


@pytest.mark.parametrize(
    ("options", "expected_ending"),
    [
        (["--image", "/left"], f"no image topic /left; it has {IMAGE_TOPIC} (see --image)"),
        (["--pose-topic", "/imu"], "it has /ground_truth/target (see --pose-topic)"),
        (["--start", 5], "has no image between 5 s and inf s (see --start, --end)"),
    ],
)
def test_replay_error_names_the_option_to_change(options, expected_ending, bag, run_failing_replay):
    assert run_failing_replay(bag, *options).endswith(expected_ending)


@pytest.mark.parametrize("name", ["detector.onnx", "mdsan_encoder.onnx", "mdsan_temporal.onnx"])
@pytest.mark.parametrize("is_missing", [True, False])
def test_replay_names_missing_or_corrupt_model(name, is_missing, bag, run_failing_replay, tmp_path):
    model_directory = tmp_path / "models"
    model_directory.mkdir()
    for path in (SHARE_DIRECTORY / "models").glob("*.onnx"):
        if path.name != name:
            (model_directory / path.name).symlink_to(path)
    if not is_missing:
        (model_directory / name).write_bytes(b"not a model")
    assert name in run_failing_replay(bag, "--models", model_directory)


def test_replay_does_not_overwrite_by_default(bag, existing_results, capsys):
    assert run_mdsan("replay", bag, "--out", existing_results) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "already contains estimates.csv" in line
    assert line.endswith("(see --out, --overwrite)")


def test_interrupted_replay_leaves_no_partial_output(bag, existing_results, monkeypatch):
    update = Observer.update

    def update_until_interrupt(observer, stamp_ns, *arguments):
        if stamp_ns > START_NS + 0.3e9:
            raise KeyboardInterrupt
        return update(observer, stamp_ns, *arguments)

    monkeypatch.setattr(Observer, "update", update_until_interrupt)
    assert run_mdsan("replay", bag, "--out", existing_results, "--overwrite", "--record") == 130
