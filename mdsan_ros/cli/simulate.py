"""`mdsan simulate`"""

from argparse import Namespace

from mdsan_ros.errors import MdsanError
from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.simulation.recording import write_flight
from mdsan_ros.simulation.world import World, make_camera


def run(options: Namespace) -> None:
    bag_path = options.out.absolute()
    if bag_path.exists() and any(bag_path.iterdir()):
        raise MdsanError(f"{options.out} is not empty: choose another --out")
    world = World.create(
        options.scenario,
        options.duration,
        options.seed,
        camera=make_camera(options.width, options.height, options.fisheye),
        target_count=options.targets,
        size_m=options.target_size,
        range_m=options.range,
        background_directory=options.backgrounds,
    )
    with stage_outputs(bag_path.parent, [bag_path.name], overwrite=True) as staging:
        write_flight(world, options.rate, staging / bag_path.name)
    print(f"Wrote {options.out}. Replay it with --target-size {options.target_size:g}")
