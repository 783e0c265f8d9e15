import base64
from xml.etree import ElementTree

import matplotlib
import pytest
import xarray as xr

from tests.results.example_fits import SCRIPT_LABEL, get_example_result
from tests.results.report.helpers import ParsedPage


@pytest.mark.parametrize(
    ("model_name", "figure_count", "expected_text"),
    [
        ("kronecker", 5, "draws are independent"),
        ("ibp", 5, "features of site"),
        ("tucker", 3, "2 for month, 2 for site, 1 for gas"),
        ("pseudo_bayes", 4, "optimiser ran out of iterations"),
    ],
)
def test_report_of_reopened_result_is_self_contained_and_escapes_labels(
    model_name, figure_count, expected_text, tmp_path
):
    result = get_example_result(model_name)
    result.bayestc.save(tmp_path / "fit.nc")
    expected_settings = dict(matplotlib.rcParams.copy())
    with xr.open_datatree(tmp_path / "fit.nc") as reopened:
        reopened.bayestc.report(tmp_path / "report.html")
        assert repr(reopened.bayestc.summary()) == repr(result.bayestc.summary())
    assert dict(matplotlib.rcParams.copy()) == expected_settings

    page = ParsedPage((tmp_path / "report.html").read_text("utf-8"))
    assert expected_text in page.text
    assert SCRIPT_LABEL in page.text
    assert not page.tags & {"script", "b", "i", "link"}
    assert len(page.urls) == figure_count
    for url in page.urls:
        svg = ElementTree.fromstring(base64.b64decode(url.removeprefix("data:image/svg+xml;base64,")))
        assert not svg.findall(".//{*}script")


def test_failed_save_or_report_preserves_existing_file(tmp_path):
    path = tmp_path / "fit.nc"
    path.write_text("original")
    result = get_example_result("kronecker").copy()
    result["posterior"].attrs = {"unserializable": {}}
    with pytest.raises(TypeError):
        result.bayestc.save(path)
    with pytest.raises(ValueError, match=r"must end in \.html"):
        result.bayestc.report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["original"]
