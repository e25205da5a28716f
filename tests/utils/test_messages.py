"""The library logs, and only a program that is run from the terminal prints."""

import logging
import subprocess
import sys

import pytest

from capsnet_monai.runs.workflows import load_workflow, run_workflow
from capsnet_monai.tasks import bundle_root
from capsnet_monai.utils.messages import only_our_messages
from tests.radiographs import radiograph, save_picture

IMPORT_ALL_AND_LOAD = """
import importlib, logging, pkgutil, monai, numba, capsnet_monai

def state():
    loggers = [logging.root, *(one for one in logging.root.manager.loggerDict.values() if type(one) is logging.Logger)]
    changed = {one.name: repr((one.level, one.filters, one.handlers, one.disabled, one.propagate)) for one in loggers}
    return changed, logging.root.manager.disable, logging.getLogRecordFactory()

before, *settings = state()
for module in pkgutil.walk_packages(capsnet_monai.__path__, "capsnet_monai."):
    if not module.name.startswith("capsnet_monai.kernels.triton."):  # a CPU install has no Triton
        importlib.import_module(module.name)
capsnet_monai.runs.workflows.load_workflow("chest", "inference", {}).initialize()
after, *now = state()
assert now == settings and before.items() <= after.items()
assert {state for name, state in after.items() if name.startswith("capsnet_monai")} == {"(0, [], [], False, True)"}
"""


@pytest.fixture
def inputs(tmp_path):
    (save_picture(radiograph()[0], tmp_path / "in/small.png").parent / "broken.png").write_text("no picture")
    return tmp_path / "in"


@pytest.mark.slow
def test_importing_and_loading_a_workflow_change_no_logger_and_print_nothing():
    done = subprocess.run([sys.executable, "-c", IMPORT_ALL_AND_LOAD], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_workflow_logs_at_each_level_and_prints_nothing(inputs, tmp_path, caplog, capsys):
    with caplog.at_level(logging.INFO, "capsnet_monai"), pytest.raises(SystemExit):
        run_workflow(load_workflow("chest", "inference", {"dataset_dir": inputs, "output_dir": tmp_path}))
    said = {record.levelname: record.getMessage() for record in caplog.records if record.name.startswith("capsnet_")}
    assert said["ERROR"].startswith(str(inputs / "broken.png"))
    assert said["WARNING"].startswith(str(inputs / "small.png"))
    assert said["INFO"].startswith("Segmented 1 of 2")
    assert capsys.readouterr() == ("", "")


def test_the_command_shows_our_lines_alone_and_restores_logging(capsys, caplog):
    ours, other = logging.getLogger("capsnet_monai.part"), logging.getLogger("library")
    with only_our_messages():
        ours.debug("detail")
        ours.info("100% done")
        ours.warning("%s is odd", "a%sb")
        ours.error("lost", extra={"prefix": "failed"})
        other.error("raised as well")
    ours.info("unseen")
    ours.warning("later")
    other.error("heard")
    assert capsys.readouterr() == ("100% done\n", "warning: a%sb is odd\nfailed: lost\n")
    assert caplog.messages == ["later", "heard"]


@pytest.mark.slow
def test_monai_bundle_run_shows_the_commands_lines(inputs, tmp_path):
    root = bundle_root("chest")
    options = "--bundle_root", root, "--config_file", root / "configs/inference.json", "--dataset_dir", inputs
    run = [sys.executable, "-m", "monai.bundle", "run", *options]
    done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True)
    assert "\nSegmented 1 of 2" in done.stdout
    assert f"failed: {inputs / 'broken.png'}" in done.stderr
    assert f"warning: {inputs / 'small.png'}" in done.stderr
