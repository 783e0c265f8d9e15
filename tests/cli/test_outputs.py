import openpyxl
import xarray as xr

import bayestc
from tests.cli.helpers import FAST_ARGUMENTS, OUTPUT_COLUMNS, SITES, run_cli


def test_xlsx_output_keeps_text_and_coordinates_and_omits_excluded_cells(capsys):
    command_line = f"complete in.csv --dims quarter,zone,site,kind --value y {FAST_ARGUMENTS} -o out.xlsx -q"
    assert run_cli(command_line, "--exclude", "site=d", "kind=z") == 0
    header, *rows = openpyxl.load_workbook("out.xlsx").active.iter_rows()
    assert [cell.value for cell in header[:5]] == ["quarter", "zone", "site", "kind", "value"]
    assert len(rows) == 24 * 17
    assert {(site.value, site.data_type) for _, _, site, *_ in rows} == {(site, "s") for site in SITES}
    assert all((zone.value == "north") == (site.value in ("007", "d")) for _, zone, site, *_ in rows)
    assert "drops observed values" in capsys.readouterr().err


def test_netcdf_output_preserves_observed_values_and_uses_level():
    data = bayestc.from_table("in.csv", ["quarter", "site", "kind"], "y")
    data.to_netcdf("in.nc")
    assert run_cli(f"complete in.nc {FAST_ARGUMENTS} -o out.nc --level 0.5") == 0
    output = xr.load_dataset("out.nc")
    assert list(output) == OUTPUT_COLUMNS
    xr.testing.assert_equal(output["value"].where(output["observed"]), data)
    assert ((output["upper"] - output["lower"]) / output["predictive_sd"]).max() < 2
