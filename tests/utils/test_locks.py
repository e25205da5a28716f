import subprocess
import sys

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
