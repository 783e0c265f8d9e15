from bayestc.results.plots.style import escape_label


def test_escape_label_elides_middle_and_keeps_suffix():
    assert escape_label("station-north-0042", max_length=12) == "station…0042"


def test_escape_label_replaces_control_characters():
    assert escape_label("a\nb$") == r"a b\$"
