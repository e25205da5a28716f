import os
import socket
import subprocess
import sys
import time

import pytest

from capsnet_monai.utils.files import create_folder, read_json, remove_leftovers, replacing, write_text


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")

    def write_half():
        with replacing(path) as partial:
            partial.write_text("half")
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_half()
    assert {file: file.read_text() for file in tmp_path.iterdir()} == {path: "old"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "list.json").write_text('{\r\n"name": "Zoë"}', encoding)
    assert read_json(tmp_path / "list.json") == {"name": "Zoë"}


def test_a_name_of_the_greatest_length_can_be_written(tmp_path):
    path = tmp_path / ("é" * 125 + "a.csv")
    write_text(path, iter(["a", "b"]))
    assert path.read_text() == "ab"


@pytest.mark.skipif(os.name != "posix", reason="Windows goes by whether the file is open")
def test_leftovers_go_unless_their_writer_still_runs(tmp_path):
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    staying = {f".partial-{os.getppid()}-a.png", ".partial-notes", "a.png"}
    for name in (*staying, f".partial-{ended.pid}-a.png"):
        (tmp_path / name).touch()
    remove_leftovers(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == staying


def test_a_write_on_another_computer_is_no_leftover_until_it_is_a_day_old(tmp_path, monkeypatch):
    with replacing(tmp_path / "mask") as partial:
        partial.write_text("complete")
        monkeypatch.setattr(socket, "gethostname", lambda: "another node, with a process of the same number")
        remove_leftovers(tmp_path)
        assert partial.exists()
    partial.write_text("killed")
    os.utime(partial, (0, time.time() - 25 * 3600))
    remove_leftovers(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mask"]


def test_only_the_first_creates_a_folder(tmp_path):
    assert [create_folder(tmp_path / "claim", "owner", text) for text in ("first", "second")] == [True, False]
    assert [(path.name, path.read_text()) for path in tmp_path.glob("*/*")] == [("owner", "first")]
