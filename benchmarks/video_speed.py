"""Measure the speed and memory of `mdsan replay VIDEO --video` on a long 1080p video.

The video repeats one simulated clip. Run: python benchmarks/video_speed.py [--minutes 10]
Other options are passed to `mdsan replay`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import psutil

from mdsan_ros.io.calibration import write_calibration
from mdsan_ros.io.video_writer import write_video
from mdsan_ros.simulation.world import World, make_camera

RATE_HZ = 30
CLIP_DURATION_S = 4
TARGET_SIZE_M = 0.45


def write_inputs(directory: Path, duration_s: float) -> None:
    """Write camera.yaml, and flight.mp4, which plays a clip forward and backward repeatedly."""
    camera = make_camera(1920, 1080, False)
    world = World.create("hover", CLIP_DURATION_S, seed=0, camera=camera, size_m=TARGET_SIZE_M)
    write_calibration(directory / "camera.yaml", camera)
    images = [world.render(index / RATE_HZ)[0] for index in range(CLIP_DURATION_S * RATE_HZ)]
    with write_video(directory / "clip.mp4", RATE_HZ) as write_frame:
        for image in images + images[::-1]:
            write_frame(image)
    with av.open(str(directory / "flight.mp4"), "w") as output:
        stream = None
        for start_s in range(0, round(duration_s), 2 * CLIP_DURATION_S):
            with av.open(str(directory / "clip.mp4")) as clip:
                stream = stream or output.add_stream_from_template(clip.streams.video[0])
                for packet in filter(lambda packet: packet.size, clip.demux()):
                    offset = round(start_s / packet.time_base)
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    packet.stream = stream
                    output.mux(packet)


def measure_replay(directory: Path, replay_options: list[str]) -> None:
    """Print the wall time, the CPU time, and the resident memory in each quarter of the run."""
    command = [sys.executable, "-m", "mdsan_ros", "replay", directory / "flight.mp4", "--video"]
    command += ["--calibration", directory / "camera.yaml", "--target-size", str(TARGET_SIZE_M)]
    command += replay_options
    start_s, memory_mb = time.monotonic(), []
    with subprocess.Popen([*command, "--out", directory / "out", "--overwrite"]) as child:
        process = psutil.Process(child.pid)
        while child.poll() is None:
            memory_mb.append(process.memory_info().rss / 1e6)
            time.sleep(0.5)
    if child.returncode:
        sys.exit(child.returncode)
    wall_s, times = time.monotonic() - start_s, psutil.Process().cpu_times()
    with av.open(str(directory / "flight.mp4")) as video:
        duration_s = video.duration / av.time_base
    cpu_s, count = times.children_user + times.children_system, len(memory_mb)
    print(f"{duration_s:.0f} s of video in {wall_s:.0f} s: {duration_s / wall_s:.2f} × real time")
    print(f"CPU time: {cpu_s:.0f} s, or {cpu_s / duration_s:.2f} cores at real time")
    peaks_mb = [max(memory_mb[count * i // 4 : count * (i + 1) // 4], default=0) for i in range(4)]
    print("Peak memory by quarter:", ", ".join(f"{peak:.0f} MB" for peak in peaks_mb))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="the video's duration")
    options, replay_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name), 60 * options.minutes)
        measure_replay(Path(name), replay_options)


if __name__ == "__main__":
    main()
