"""Reruns, interruptions and long runs of the real configs."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from ignite.engine import Events

from capsnet_monai.reporting.views import ChestView
from capsnet_monai.runs import fingerprints
from capsnet_monai.runs.engine import CaseEvaluator
from capsnet_monai.runs.workflows import bundle_root, load_workflow, run_workflow
from tests.phantoms import command, read_rows
from tests.radiographs import pixels, radiograph, save_picture

KILLED_BUNDLE_RUN = """
import itertools, os, runpy, signal, sys
writes, last = itertools.count(1), int(sys.argv.pop())
os.fsync = lambda file: next(writes) == last and os.kill(os.getpid(), signal.SIGKILL)
runpy.run_module("monai.bundle", run_name="__main__")
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def inputs(tmp_path):
    for seed, name in enumerate(["a.png", "b.png", "sub/c.png"]):
        save_picture(radiograph(seed)[0], tmp_path / "in" / name)
    return tmp_path / "in"


@pytest.fixture
def weights(tiny_chest_weights, tmp_path):
    return shutil.copytree(tiny_chest_weights.parent, tmp_path / "weights") / "model.pt"


@pytest.fixture
def redone(inputs, out, weights, monkeypatch):
    """Run on the inputs, and give the names of the cases that were not kept."""
    names, segment = [], CaseEvaluator._finish
    monkeypatch.setattr(
        CaseEvaluator, "_finish", lambda self, case: names.append(case["found"]["name"]) or segment(self, case)
    )

    def run(status=0, **settings):
        names.clear()
        if settings:
            paths = {"dataset_dir": inputs, "output_dir": out, "weights": weights}
            run_workflow(load_workflow("chest", "inference", paths | settings))
        else:
            assert command("chest", inputs, "--out", out, "--weights", weights) == status
        return names

    return run


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_rerun_keeps_finished_cases_says_so_and_gives_the_same_files(redone, inputs, out, capsys):
    assert redone() == ["a", "b", "sub/c"]
    before = contents(out)
    (out / "measurements.csv").unlink()
    (out / "report.html").unlink()
    os.utime(inputs / "a.png", (0, 0))
    assert redone() == []
    assert contents(out) == before
    assert "Segmented 3 of 3 (3 kept from an earlier run)" in capsys.readouterr().out


def test_a_changed_input_a_new_one_and_a_missing_mask_are_done(redone, inputs, out):
    redone()
    save_picture(radiograph(7, 80, 70)[0], inputs / "a.png")
    shutil.copy(inputs / "b.png", inputs / "new.png")
    (out / "sub/c_seg.png").unlink()
    assert redone() == ["a", "new", "sub/c"]
    assert pixels(out / "a_seg.png").shape == (70, 80)
    assert len(read_rows(out / "measurements.csv")) == (out / "report.html").read_text("utf-8").count("<img src") == 4
    assert not (out / "set_aside").exists()


def test_other_weights_another_model_version_or_threshold_redo_all(redone, weights, out, monkeypatch):
    redone()
    torch.save({key: 1.01 * value for key, value in torch.load(weights).items()}, weights)
    assert len(redone()) == 3
    description = weights.with_suffix(".json")
    description.write_text(json.dumps(json.loads(description.read_text()) | {"image_size": 64}))
    assert len(redone()) == 3
    monkeypatch.setattr(fingerprints, "__version__", "99")
    assert len(redone()) == 3
    assert len(redone(keep_finished=False)) == 3
    assert len(redone(plausible_ratio=[0, 0.1])) == 3
    assert {row["status"] for row in read_rows(out / "measurements.csv")} == {"warning"}


def test_a_case_that_now_fails_has_its_old_mask_marked_until_it_is_mended(redone, inputs, out):
    redone()
    image, before = (inputs / "a.png").read_bytes(), contents(out)
    (inputs / "a.png").write_bytes(image[:999])
    assert redone(status=1) == redone(status=1) == ["a"]
    assert {path.name: path.read_bytes() for path in out.glob("a_*")} == {"a_seg.png.outdated": before["a_seg.png"]}
    (inputs / "a.png").write_bytes(image)
    assert redone() == ["a"]
    assert contents(out) == before


def test_a_case_whose_overlay_cannot_be_drawn_fails_alone(redone, inputs, out, monkeypatch):
    draw = ChestView.pictures
    monkeypatch.setattr(ChestView, "pictures", lambda self, case: draw(self, {} if case["name"] == "b" else case))
    redone(status=1)
    assert [row["status"] == "failed" for row in read_rows(out / "measurements.csv")] == [False, True, False]
    assert not (out / "b_seg.png").exists()


def test_evaluating_again_scores_every_case_against_its_present_label(weights, radiograph_folder, tmp_path, out):
    data = shutil.copytree(radiograph_folder, tmp_path / "data")
    arguments = "evaluate", "chest", "--data", data, "--out", out, "--weights", weights
    assert command(*arguments) == 0
    before = read_rows(out / "metrics.csv")
    save_picture(np.roll(pixels(data / "labels/case0.png"), 1, 0), data / "labels/case0.png")
    assert command(*arguments) == 0
    same = [old == new for old, new in zip(before, read_rows(out / "metrics.csv"), strict=True)]
    assert same == [False] * 3 + [True] * 9


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize("last_write", [8, 10], ids=["in a mask", "between a mask and its record"])
def test_a_killed_bundle_run_is_finished_by_the_next(redone, inputs, out, weights, last_write):
    redone()
    whole = contents(out)
    shutil.rmtree(out)
    root = bundle_root("chest")
    settings = {"bundle_root": root, "config_file": root / "configs/inference.json", "weights": weights}
    flags = [f"--{key}={value}" for key, value in (settings | {"dataset_dir": inputs, "output_dir": out}).items()]
    killed = subprocess.run([sys.executable, "-c", KILLED_BUNDLE_RUN, "run", *flags, str(last_write)])
    assert killed.returncode == -signal.SIGKILL
    [leftover] = out.rglob(".partial-*")
    assert leftover.name.endswith("c_seg.png" if last_write == 8 else ".json")
    assert redone() == ["sub/c"]
    assert contents(out) == whole


@pytest.mark.parametrize("room", [100, 2000], ids=["for nothing", "for a mask but no record"])
def test_a_full_disk_loses_nothing_and_the_next_run_finishes(redone, inputs, out, capsys, room):
    resource = pytest.importorskip("resource")
    redone()
    before, limits = contents(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    shutil.copy(inputs / "a.png", inputs / "new.png")
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))  # writes then stop partway, as on a full disk
    try:
        redone(status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    *failures, error = (line for line in capsys.readouterr().err.splitlines() if not line.startswith("warning"))
    assert [line.startswith(f"failed: {inputs / 'new.png'}: ") for line in failures] == [True] * (room > 100)
    assert error.startswith("error: ")
    assert str(out) in error
    changed = {name for name, _ in contents(out).items() ^ before.items()}
    assert not changed & {name for name in before if name.endswith((".json", ".png"))}
    visible = {name for name in changed if not name.startswith(".")}
    assert visible == (set() if room == 100 else {"measurements.csv", "new_seg.png.outdated"})
    assert redone() == ["new"]
    assert [row["status"] != "failed" for row in read_rows(out / "measurements.csv")] == [True] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_is_segmented_kept_and_shown_escaped(inputs, weights, tmp_path, capsys):
    name = os.fsdecode(b"caf\xe9 1.5")
    picture = (inputs / "a.png").rename(inputs / f"{name}.png")
    for _ in range(2):
        assert command("chest", picture, "--out", tmp_path / name, "--weights", weights) == 0
    assert "1 kept" in capsys.readouterr().out
    assert (tmp_path / name / f"{name}_seg.png").exists()
    for table in ("measurements.csv", "report.html"):
        assert r"caf\udce9 1.5.png" in (tmp_path / name / table).read_text("utf-8")


def test_a_terminal_gets_a_progress_bar(redone, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    redone()
    assert "0/3" in capsys.readouterr().err


def test_ten_times_the_inputs_take_the_same_memory(weights, tmp_path, monkeypatch):
    # pathlib interns each name, so that now and then Python rebuilds its table of all such strings, in 15 MB.
    monkeypatch.setattr(sys, "intern", str)

    def peak(count):
        folder = tmp_path / str(count)
        for seed in range(count):
            save_picture(radiograph(seed, 256, 256)[0], folder / f"{seed}.png")
        workflow = load_workflow(
            "chest", "inference", {"dataset_dir": folder, "output_dir": folder, "weights": weights}
        )
        workflow.initialize()
        evaluator = workflow.evaluator
        # While cases are in work, the peak depends on how the threads meet. So count what they leave, and the report.
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, lambda: tracemalloc.reset_peak())
        tracemalloc.start()
        try:
            evaluator.run()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # loads what is loaded on first use
    assert peak(30) - peak(3) < 27 * 10_000  # an overlay alone takes over 20,000 bytes


@pytest.mark.parametrize("task", ["brain", "chest"])
def test_a_cases_tensors_are_freed_without_waiting_for_the_garbage_collector(request, task, out, monkeypatch):
    weights = request.getfixturevalue("tiny_weights" if task == "brain" else "tiny_chest_weights")
    folder = request.getfixturevalue("phantom_folder" if task == "brain" else "radiograph_folder") / "images"
    references, alive, segment = [], [], CaseEvaluator._finish

    def watch(self, case):
        alive.append(sum(reference() is not None for reference in references[:-2]))
        case = segment(self, case)
        references.extend(weakref.ref(case[key]) for key in ("image", "pred"))
        return case

    monkeypatch.setattr(CaseEvaluator, "_finish", watch)
    gc.disable()
    try:
        assert command(task, folder, "--out", out, "--weights", weights) == 0
    finally:
        gc.enable()
    assert set(alive[2:]) == {0}
