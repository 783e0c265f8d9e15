"""Helpers that run the public API."""

import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import bayestc
from tests.datasets import add_labels, make_rank_three_tensor

MODEL_NAMES = ("ibp", "pseudo_bayes", "tucker", "kronecker")
FAST_OPTIONS = {"model": "kronecker", "validation": 0}


def complete_quietly(*args, **kwargs):
    """Call `bayestc.complete` without emitting its warnings, which remain in `idata.bayestc.cautions`."""
    with warnings.catch_warnings(action="ignore", category=bayestc.CompletionWarning):
        return bayestc.complete(*args, **kwargs)


def get_short_run_options(model_name):
    return {
        "ibp": {"model": bayestc.IBPTucker(mode=0), "chains": 2, "warmup": 30, "draws": 40},
        "tucker": {"model": "tucker", "warmup": 150, "draws": 40},
    }.get(model_name, {"model": model_name})


@cache
def get_rank_three_result(model_name):
    """Return a cached fit to the labelled rank-three tensor."""
    return complete_quietly(add_labels(make_rank_three_tensor()[2]), **get_short_run_options(model_name))


def run_in_subprocess(code):
    """Run `code` in a new interpreter and return its standard output."""
    repository_root = Path(__file__).parents[1]
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=repository_root
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))
