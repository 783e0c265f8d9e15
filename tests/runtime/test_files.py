import pytest

from bayestc.runtime.files import write_atomically


def test_write_atomically_replaces_file_on_exit(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("original")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("replacement")
        assert temporary_path.suffix == ".csv"
        assert path.read_text() == "original"
    assert path.read_text() == "replacement"
    assert list(tmp_path.iterdir()) == [path]


def test_write_atomically_preserves_file_on_exception(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("original")

    def write_and_fail():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("partial")
            raise RuntimeError("write failed")

    with pytest.raises(RuntimeError, match="write failed"):
        write_and_fail()
    assert path.read_text() == "original"
    assert list(tmp_path.iterdir()) == [path]


def test_write_atomically_rejects_missing_directory(tmp_path):
    with (
        pytest.raises(FileNotFoundError, match=r"the directory .*missing does not exist"),
        write_atomically(tmp_path / "missing/result.csv"),
    ):
        pass
