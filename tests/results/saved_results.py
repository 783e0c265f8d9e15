"""The results of format 1 in tests/compatibility, which cover every layout without the cost of a fit."""

from pathlib import Path

import xarray as xr

SAVED_DIRECTORY = Path(__file__).parents[1] / "compatibility" / "saved"
SAVED_NAMES = sorted(path.stem.removeprefix("format-1-") for path in SAVED_DIRECTORY.glob("format-1-*.nc"))


def load_saved_result(name):
    return xr.load_datatree(SAVED_DIRECTORY / f"format-1-{name}.nc")
