"""`mdsan adapt`"""

from argparse import Namespace

import numpy as np

from mdsan_ros.cli.options import resolve_parameters
from mdsan_ros.cli.replay import make_replay_options
from mdsan_ros.cli.train import make_training_config, print_model_usage
from mdsan_ros.training.adaptation.pipeline import adapt_models
from mdsan_ros.training.adaptation.validation import ValidationResult


def run(options: Namespace) -> None:
    parameters = resolve_parameters(options)
    config = make_training_config(options, parameters.models)
    report = adapt_models(
        options.bag, parameters, make_replay_options(options), config, options.overwrite
    )
    for network, is_kept, reference, candidate in report.decisions:
        print(f"The fine-tuned {network} is {'kept' if is_kept else 'discarded'}.")
        print(f"  without it  {_format_result(reference)}")
        print(f"  with it     {_format_result(candidate)}")
    print(f"Size {report.target_size_m:.3f} m. Mean position error on {report.validation_set}:")
    print(f"  before  {_format_result(report.before)}")
    print(f"  after   {_format_result(report.after)}")
    print(f"The range sigma, calibrated on that data, is {report.span_sigma:.1%}.")
    print_model_usage(options.out)


def _format_result(result: ValidationResult) -> str:
    errors_m = result.position_errors_m[np.isfinite(result.position_errors_m)]
    mean_error = f"{errors_m.mean():.3f} m" if len(errors_m) else "none"
    return (
        f"{mean_error}, with the drone found in {len(errors_m)} of "
        f"{len(result.position_errors_m)} frames; "
        f"{result.false_tracks_per_frame:.2f} false tracks a frame overall"
    )
