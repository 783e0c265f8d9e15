from pathlib import Path

import numpy as np
import pandas as pd

from tests.cli.helpers import FAST_ARGUMENTS, OUTPUT_COLUMNS, SITES, TABLE_ARGUMENTS, list_file_names, run_cli


def test_complete_writes_table_and_fit_that_report_reads(input_frame, capsys):
    assert run_cli(f"complete {TABLE_ARGUMENTS} {FAST_ARGUMENTS} -o out.csv --save fit.nc") == 0
    output = pd.read_csv("out.csv", dtype={"site": str}, keep_default_na=False)
    assert list(output) == ["quarter", "site", "kind", *OUTPUT_COLUMNS]
    assert set(output["site"]) == {*SITES, "'=1+1"} - {"=1+1"}
    merged = output.replace("'=1+1", "=1+1").merge(input_frame, validate="1:1")
    assert len(merged) == len(input_frame)
    assert (merged["observed"] == merged["y"].notna()).all()
    np.testing.assert_allclose(merged["value"][merged["observed"]], merged["y"].dropna(), rtol=1e-14)
    np.testing.assert_allclose(merged["value"], merged["signal"], rtol=0.05)
    captured = capsys.readouterr()
    assert not captured.out
    assert all(line.startswith("bayestc: ") for line in captured.err.splitlines())

    assert run_cli("report fit.nc -o report.html -q") == 0
    assert "Kronecker Gaussian process filled" in Path("report.html").read_text("utf-8")
    assert not capsys.readouterr().err


def test_complete_reports_series_without_observed_values(input_frame, capsys):
    series_mask = (input_frame["site"] == "d") & (input_frame["kind"] == "z")
    input_frame.assign(y=input_frame["y"].mask(series_mask)).to_csv("in.csv")
    assert run_cli(f"complete {TABLE_ARGUMENTS} {FAST_ARGUMENTS} -o out.csv") == 0
    assert "In 24 gaps" in capsys.readouterr().err


def test_check_prints_summary_and_one_line_warnings(input_frame, capsys):
    input_frame.assign(y=input_frame["y"].where(input_frame["site"] != "d")).to_csv("in.csv", index=False)
    assert run_cli(f"check {TABLE_ARGUMENTS} {FAST_ARGUMENTS} -q") == 0
    captured = capsys.readouterr()
    assert "held-out cells it was off by" in captured.out
    assert captured.err.startswith("bayestc: warning: No cell is observed in the slice site=d.")
    assert all(line.startswith("bayestc: warning") for line in captured.err.splitlines())
    assert list_file_names() == {"in.csv"}
