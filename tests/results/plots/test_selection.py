import pytest

from tests.results.example_fits import get_example_result


@pytest.mark.parametrize(
    ("method_name", "where", "message"),
    [
        ("series", {"region": "007"}, "Unknown dimension 'region'"),
        ("series", {"site": "7"}, "no label '7'"),
        ("series", {"site": ["007", "NA"]}, "several labels"),
        ("slice", {"site": "007", "gas": "NO"}, "needs 2"),
    ],
)
def test_invalid_where_raises_value_error(method_name, where, message):
    draw_plot = getattr(get_example_result("kronecker").bayestc.plot, method_name)
    with pytest.raises(ValueError, match=message):
        draw_plot(where)
