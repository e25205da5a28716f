import errno
import fcntl
import subprocess
import sys

from capsnet_monai.utils.locks import training_in
from tests.phantoms import train

HOLD = """
import pathlib, sys
from capsnet_monai.utils.locks import training_in
with training_in(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def test_a_second_training_is_refused_until_the_first_is_killed(phantom_folder, tmp_path, capsys):
    run = tmp_path / "run"
    with subprocess.Popen([sys.executable, "-c", HOLD, run], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert train(phantom_folder, run, 1) == 1
        assert f"{run}: another training is running in this folder" in capsys.readouterr().err
        assert [path.name for path in run.iterdir()] == [".training.lock"]
        first.kill()
    assert train(phantom_folder, run, 1) == 0
    assert train(phantom_folder, run, 2) == 0


def test_a_file_system_without_locks_gives_a_warning(tmp_path, monkeypatch, caplog):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with training_in(tmp_path):
        assert "its file system has no locks" in caplog.text


def test_a_colleague_may_take_the_lock_next(tmp_path):
    with training_in(tmp_path):
        assert (tmp_path / ".training.lock").stat().st_mode & 0o666 == 0o666
