import dataclasses
import filecmp
import json
import re
import shutil

import numpy as np
import pytest
import torch
from torch import nn

from mdsan_ros.inference.model_store import SHARE_DIRECTORY, get_model_path, write_manifest
from mdsan_ros.simulation.recording import IMAGE_TOPIC, generate_messages
from mdsan_ros.timestamps import SECOND_NS
from mdsan_ros.training import trainer
from mdsan_ros.training.adaptation import pipeline, train
from mdsan_ros.training.mdsan import dataset
from mdsan_ros.training.mdsan.model import Encoder
from mdsan_ros.training.mdsan.onnx_export import export_encoder
from mdsan_ros.training.onnx_io import export_onnx, load_weights

from support.flights import (
    SIZE_M,
    get_default_messages,
    make_world,
    read_csv_rows,
    run_mdsan,
    write_messages,
)
from support.meshes import write_quadrotor_mesh
from support.message_edits import drop_topic


@pytest.fixture(scope="module")
def orbit_bag(tmp_path_factory):
    messages = generate_messages(make_world("circle", 4.5), 10)
    return write_messages(messages, tmp_path_factory.mktemp("orbit") / "bag")


def parse_position_errors_m(output):
    """Return the errors before and after adaptation, neither of which may omit a frame."""
    rows = re.findall(r"(?:before|after) +([\d.]+) m, .* in (\d+) of (\d+) frames", output)
    assert all(detected_count == frame_count for _, detected_count, frame_count in rows)
    return [float(error_m) for error_m, _, _ in rows]


def is_shipped_model(path):
    return filecmp.cmp(path, get_model_path("", path.name), shallow=False)


def test_adapt_lowers_held_out_error_of_biased_encoder(orbit_bag, tmp_path, monkeypatch, capsys):
    biased_directory = shutil.copytree(SHARE_DIRECTORY / "models", tmp_path / "biased")
    encoder_path = biased_directory / "mdsan_encoder.onnx"
    load_weights(encoder := Encoder(), encoder_path)
    encoder.output_head.bias.data[0] += 2.5  # the predicted span grows by exp(0.25)
    export_encoder(encoder, encoder_path)
    monkeypatch.setattr(train, "fine_tune_detector", lambda *_: None)
    monkeypatch.setattr(dataset, "_ENCODER_BATCH_SIZE", 16)
    monkeypatch.setattr(trainer, "_WARMUP_STEPS", 1)  # the default is longer than this run

    options = ["--models", biased_directory, "--target-size", SIZE_M, "--steps", 40]
    assert run_mdsan("adapt", orbit_bag, "--out", tmp_path / "adapted", *options) == 0
    before_m, after_m = parse_position_errors_m(capsys.readouterr().out)
    assert before_m > 0.5
    assert after_m < 0.5 * before_m


def test_adapt_triangulates_size_and_writes_it_to_manifest(tmp_path, capsys):
    messages = drop_topic("/ground_truth/target")(generate_messages(make_world("circle", 7), 10))
    bag = write_messages(messages, tmp_path / "bag")
    model_directory = tmp_path / "models"
    assert run_mdsan("adapt", bag, "--out", model_directory, "--steps", 2) == 0
    before_m, after_m = parse_position_errors_m(capsys.readouterr().out)
    assert max(before_m, after_m) < 0.4
    manifest = json.loads((model_directory / "airframe.json").read_text())
    assert manifest.pop("span_sigma") >= 0.03
    assert manifest == {"format_version": 1, "target_size": pytest.approx(SIZE_M, rel=0.1)}

    short_bag = write_messages(get_default_messages()[:100], tmp_path / "short_bag")
    options = ["--out", tmp_path / "out", "--models", model_directory]
    assert run_mdsan("replay", short_bag, *options) == 0
    row = read_csv_rows(tmp_path / "out/estimates.csv")[0]
    assert (float(row["size"]), row["size_source"]) == (manifest["target_size"], "given")


def test_adapt_discards_detector_that_scores_worse(orbit_bag, tmp_path, monkeypatch, capsys):
    class RejectingVerifier(nn.Module):
        def forward(self, crops):
            logits = 0 * crops.float().mean(dim=(1, 2, 3)) - 9
            return logits, 0 * logits[:, None].repeat(1, 4), logits + 1

    def export_rejecting_verifier(config, _):
        inputs = {"crop": torch.zeros(1, 64, 64, 3, dtype=torch.uint8)}
        path = config.output_directory / "detector_verifier.onnx"
        names = ["logits", "box_corrections", "occlusion_logits"]
        export_onnx(RejectingVerifier(), inputs, names, path, dynamic_axes={"crop": {0: "batch"}})

    monkeypatch.setattr(pipeline, "fine_tune_on_flight", export_rejecting_verifier)
    assert run_mdsan("adapt", orbit_bag, "--out", tmp_path) == 0
    output = capsys.readouterr().out
    assert re.search(r"detector is discarded.\n.*\n +with it +none", output)
    before_m, after_m = parse_position_errors_m(output)
    assert after_m == before_m
    assert is_shipped_model(tmp_path / "detector_verifier.onnx")


def test_adapt_discards_mdsan_that_scores_worse(orbit_bag, tmp_path, monkeypatch, capsys):
    def export_biased_encoder(config, _):
        path = config.output_directory / "mdsan_encoder.onnx"
        load_weights(encoder := Encoder(), path)
        encoder.output_head.bias.data[0] += 2.5
        export_encoder(encoder, path)

    monkeypatch.setattr(pipeline, "fine_tune_on_flight", export_biased_encoder)
    assert run_mdsan("adapt", orbit_bag, "--out", tmp_path, "--target-size", SIZE_M) == 0
    output = capsys.readouterr().out
    assert "The fine-tuned mdsan is discarded" in output
    before_m, after_m = parse_position_errors_m(output)
    assert after_m == before_m
    assert is_shipped_model(tmp_path / "mdsan_encoder.onnx")
    assert json.loads((tmp_path / "airframe.json").read_text())["span_sigma"] >= 0.07


def test_train_mdsan_removes_manifest_of_adapted_directory(tmp_path, monkeypatch):
    def copy_shipped_networks(config, _):
        for path in (SHARE_DIRECTORY / "models").glob("mdsan*"):
            shutil.copy(path, config.output_directory)

    directory = shutil.copytree(SHARE_DIRECTORY / "models", tmp_path / "adapted")
    write_manifest(directory, SIZE_M)
    monkeypatch.setattr("mdsan_ros.training.pipeline.train_mdsan", copy_shipped_networks)
    for output in (tmp_path / "new", directory):
        options = ["--models", directory, "--out", output, "--overwrite"]
        assert run_mdsan("train", "mdsan", *options) == 0
        assert not (output / "airframe.json").exists()


def test_adapt_rejects_short_flight_and_writes_nothing(tmp_path, capsys):
    bag = write_messages(get_default_messages(), tmp_path / "bag")
    assert run_mdsan("adapt", bag, "--out", tmp_path / "models") == 1
    assert re.search(r"in 1\d frames, and adapt needs 40", capsys.readouterr().err)
    assert not (tmp_path / "models").exists()


def test_adapt_rejects_long_flight_before_replaying_it(tmp_path, capsys):
    image = next(message for message in get_default_messages() if message.topic == IMAGE_TOPIC)
    undecodable = dataclasses.replace(image.content, data=np.zeros(1, np.uint8))
    later_images = [
        image._replace(time_ns=image.time_ns + time_s * SECOND_NS, content=undecodable)
        for time_s in range(1, 900)
    ]
    bag = write_messages([*get_default_messages()[:5], *later_images], tmp_path / "bag")
    assert run_mdsan("adapt", bag, "--out", tmp_path / "models") == 1
    assert "over 5 minutes long (it lasts about" in capsys.readouterr().err


def test_adapt_rejects_mesh_without_target_size(tmp_path, capsys):
    mesh_path = write_quadrotor_mesh(tmp_path / "drone.stl")
    assert run_mdsan("adapt", mesh_path, "--out", tmp_path / "models") == 1
    assert re.search(r"a mesh needs target_size.*--target-size", capsys.readouterr().err)


def test_adapt_to_mesh_fine_tunes_mdsan_but_not_detector(tmp_path, capsys):
    mesh_path, model_directory = write_quadrotor_mesh(tmp_path / "drone.STL"), tmp_path / "models"
    options = ["--out", model_directory, "--target-size", 0.45, "--steps", 2]
    assert run_mdsan("adapt", mesh_path, *options) == 0
    output = capsys.readouterr().out
    assert re.search(r"after +[\d.]+ m", output)
    assert is_shipped_model(model_directory / "detector.onnx")
    is_discarded = "mdsan is discarded" in output
    assert is_shipped_model(model_directory / "mdsan_encoder.onnx") == is_discarded
    assert len(set(re.findall(r"with(?:out)? it +([\d.]+) m", output))) == 2


@pytest.mark.parametrize(
    ("manifest_text", "expected_message"),
    [('{"format_version": 2}', "update mdsan_ros"), ("[", "must be JSON")],
)
def test_replay_rejects_unreadable_manifest(manifest_text, expected_message, tmp_path, capsys):
    model_directory = shutil.copytree(SHARE_DIRECTORY / "models", tmp_path / "models")
    (model_directory / "airframe.json").write_text(manifest_text)
    bag = write_messages(get_default_messages()[:9], tmp_path / "bag")
    assert run_mdsan("replay", bag, "--out", tmp_path / "out", "--models", model_directory) == 1
    assert expected_message in capsys.readouterr().err
