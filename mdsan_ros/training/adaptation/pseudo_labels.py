"""Pseudo-labels from a user's flight: the models detect the drone, and geometry gives its range."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mdsan_ros.errors import ArgumentError, MdsanError
from mdsan_ros.estimation.bearing import measure_bearing
from mdsan_ros.evaluation.matching import find_matching_track
from mdsan_ros.evaluation.truth import GroundTruth
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import CROP_MARGIN, crop_and_resize
from mdsan_ros.observations import Bearing, BearingMeasurement, Target
from mdsan_ros.observer import Observer
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.source import Replay
from mdsan_ros.timestamps import SECOND_NS, to_seconds
from mdsan_ros.training.adaptation.hard_negatives import PATCH_PX, HardNegativeMiner
from mdsan_ros.training.adaptation.triangulation import triangulate_hovering_target
from mdsan_ros.training.mdsan.crop_samples import CropSample

_MIN_FRAME_INTERVAL_NS = SECOND_NS // 11  # about 10 Hz, with a tolerance for jitter
_MAX_FRAME_COUNT, _MAX_DURATION_S = 3000, 300
_MAX_BOX_SIDE_PX = 90  # larger targets are downscaled
_MAX_TRACKS_PER_FRAME = 3


@dataclass(frozen=True)
class TargetObservation:
    """A measured, unclipped track in one frame, with the image patch around it."""

    measurement: BearingMeasurement
    target: Target
    patch: Array
    box: Array  # in the patch

    def make_crop_sample(self, range_spans: float) -> CropSample:
        """Label the span from the true range. The center remains the network's estimate.

        The observer's attitude is too inaccurate to label the center.
        """
        direction, side_px = self.measurement.direction, self.box[2:].max()
        lateral = self.target.position_m / (self.target.position_m @ direction) - direction
        offset_in_crops = np.linalg.lstsq(self.measurement.crop_axes.T, lateral, rcond=None)[0]
        center_px = self.box[:2] + offset_in_crops * CROP_MARGIN * side_px
        span_px = side_px / (self.measurement.angle * range_spans)
        return CropSample(self.patch, self.box, center_px, span_px * np.eye(2))


@dataclass(frozen=True)
class LabeledFrame:
    time_s: float
    true_position_m: Array  # the target minus the camera, in world axes; NaN if unknown
    observation: TargetObservation | None  # None if no track matches the true position
    false_track_count: int
    background_patches: list[Array]


@dataclass(frozen=True)
class PseudoLabelSet:
    frames: list[LabeledFrame]  # at about 10 Hz
    hover_position_m: Array | None  # in the world frame; None if the bag has ground truth


@dataclass(frozen=True)
class _ObservedFrame:
    stamp_ns: int
    camera_position_m: Array
    observations: dict[int, TargetObservation]  # by track id, oldest track first
    track_bearings: dict[int, BearingMeasurement]  # of all tracks, also coasting and clipped ones
    background_patches: list[Array]


def label_flight(
    replay: Replay,
    parameters: Parameters,
    *,
    miner: HardNegativeMiner | None = None,
    hover_position_m: Array | None = None,
) -> PseudoLabelSet:
    """Run the observer on a flight, and match its tracks to the target's true position.

    Args:
        miner: Provides `background_patches`. Without it they are empty.
        hover_position_m: Replaces ground truth that the bag lacks. The default is to
            triangulate the oldest track.
    """
    # The estimate is rough, so only a much longer bag is rejected without replaying it.
    if (duration_s := replay.estimate_duration_s()) > 2 * _MAX_DURATION_S:
        raise _make_duration_error(f"it lasts about {duration_s:.0f} s")
    ground_truth = GroundTruth(replay.transform_buffer)
    replay.on_ground_truth = ground_truth.add_target
    frames = list(_observe_frames(replay, parameters, ground_truth, miner))

    if replay.topics.truth:
        true_positions_m, hover_position_m = ground_truth.compute_relative_states()[:, :3], None
    else:
        camera_positions_m = np.array([frame.camera_position_m for frame in frames])
        if hover_position_m is None:
            oldest = [next(iter(_get_measurements(frame).values()), None) for frame in frames]
            hover_position_m = triangulate_hovering_target(camera_positions_m, oldest)
        true_positions_m = hover_position_m - camera_positions_m
    labeled_frames = [
        _label_frame(frame, true_position_m, frames[0].stamp_ns)
        for frame, true_position_m in zip(frames, true_positions_m, strict=True)
    ]
    return PseudoLabelSet(labeled_frames, hover_position_m)


def _observe_frames(
    replay: Replay,
    parameters: Parameters,
    ground_truth: GroundTruth,
    miner: HardNegativeMiner | None,
) -> Iterator[_ObservedFrame]:
    """Run the observer on every frame. Yield about 10 a second, and add those to `ground_truth`."""
    observer = Observer(parameters, replay.has_external_detections)
    frame_count, previous_stamp_ns = 0, -_MIN_FRAME_INTERVAL_NS
    for frame, image in replay:
        result = observer.update(frame.stamp_ns, image, frame.view, frame.detections)
        if not frame.view or abs(frame.stamp_ns - previous_stamp_ns) < _MIN_FRAME_INTERVAL_NS:
            continue
        frame_count, previous_stamp_ns = frame_count + 1, frame.stamp_ns
        if frame_count > _MAX_FRAME_COUNT:
            raise _make_duration_error(f"it has more than {_MAX_FRAME_COUNT} frames at 10 Hz")
        if frame.view.pose.position_m is None:
            raise MdsanError("adapt needs the observer's position, and this bag has only attitude")
        ground_truth.add_frame(frame.stamp_ns, frame.view.pose)
        targets = {target.id: target for target in result.targets}
        observations = {
            bearing.track.id: observation
            for bearing in result.bearings[:_MAX_TRACKS_PER_FRAME]
            if (observation := _extract_observation(bearing, targets[bearing.track.id], image))
        }
        track_bearings = {
            track.id: measurement
            for track in result.tracks
            if (measurement := measure_bearing(track.box, frame.view))
        }
        patches = []
        if miner and observations:  # otherwise a patch might contain the undetected drone
            patches = miner.extract_patches(frame_count, image, result.tracks)
        yield _ObservedFrame(
            frame.stamp_ns, frame.view.pose.position_m, observations, track_bearings, patches
        )


def _extract_observation(
    bearing: Bearing, target: Target, image: Array
) -> TargetObservation | None:
    if bearing.measurement is None or bearing.track.clipped:
        return None
    box = bearing.track.box
    downscale = max(1.0, box[2:].max() / _MAX_BOX_SIDE_PX)
    patch = crop_and_resize(image, box[:2], PATCH_PX * downscale, PATCH_PX)
    patch_box = np.concatenate([np.full(2, (PATCH_PX - 1) / 2), box[2:] / downscale])
    return TargetObservation(bearing.measurement, target, patch, patch_box)


def _label_frame(frame: _ObservedFrame, true_position_m: Array, start_ns: int) -> LabeledFrame:
    track_id = find_matching_track(true_position_m, _get_measurements(frame))
    is_tracked = find_matching_track(true_position_m, frame.track_bearings) is not None
    return LabeledFrame(
        to_seconds(frame.stamp_ns - start_ns),
        true_position_m,
        None if track_id is None else frame.observations[track_id],
        len(frame.track_bearings) - is_tracked,
        frame.background_patches,
    )


def _get_measurements(frame: _ObservedFrame) -> dict[int, BearingMeasurement]:
    return {
        track_id: observation.measurement for track_id, observation in frame.observations.items()
    }


def _make_duration_error(reason: str) -> ArgumentError:
    return ArgumentError(
        f"the flight is over {_MAX_DURATION_S // 60} minutes long ({reason}): "
        "select a part with a start and an end time",
        "end",
    )
