import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from capsnet_monai.data.presets import PRESETS
from capsnet_monai.errors import InputError
from capsnet_monai.models import ChestModel
from capsnet_monai.runs.workflows import load_workflow
from capsnet_monai.segmenter import GEOMETRIES, Segmenter
from capsnet_monai.tasks import CHEST, TASKS, Deferred, bundle_root
from tests.phantoms import command, read_rows, write_json
from tests.radiographs import MILD_AUGMENTATION, TINY_TRAINING, pixels


class FilmModel(ChestModel):
    task = "old-films"


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_record_agrees_with_its_bundle_and_all_its_parts_load(task):
    parts = [part for part in (*vars(task).values(), *task.layouts) if isinstance(part, Deferred)]
    assert all(callable(part.load()) for part in parts)
    assert task.geometry in GEOMETRIES
    assert set(task.label_presets) <= PRESETS.keys()
    parser = load_workflow(task.name, "inference", {}).parser
    assert parser["cases#task"] == parser["records#task"] == task.model.load().task == task.name
    assert type(parser.get_parsed_content("model")) is task.model.load()
    assert type(parser.get_parsed_content("view")) is task.view.load()
    assert all(switch.flag[2:].replace("-", "_") in parser for switch in task.switches)


def test_no_two_tasks_share_a_port_or_a_bundle():
    assert len({task.port for task in TASKS.values()}) == len({task.bundle for task in TASKS.values()}) == len(TASKS)


def test_an_unknown_task_is_refused_and_not_taken_for_another(tmp_path):
    with pytest.raises(InputError, match="the task must be brain or chest or whole-brain or custom, got 'knee'"):
        load_workflow("knee", "inference", {})


@pytest.fixture
def third_task(tmp_path, monkeypatch):
    root = shutil.copytree(bundle_root("chest"), tmp_path / "films_bundle")
    for path in [*root.glob("configs/*.json"), root / "models/model.json"]:
        text = path.read_text().replace('"task": "chest"', '"task": "old-films"')
        path.write_text(text.replace("capsnet_monai.models.ChestModel", f"{__name__}.FilmModel"))
    record = replace(CHEST, name="old-films", bundle=str(root), port=8007, model=Deferred(f"{__name__}:FilmModel"))
    monkeypatch.setitem(TASKS, record.name, record)
    return record.name


def test_a_record_and_a_bundle_add_a_task_everywhere(third_task, radiograph_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    recipe = write_json(tmp_path / "tiny.json", TINY_TRAINING | MILD_AUGMENTATION)
    data, image = ("--data", radiograph_folder), radiograph_folder / "images/case0.png"
    assert command("train", third_task, *data, "--overlay", recipe, "--max-steps", 2, "--out", "run") == 0
    assert json.loads((tmp_path / "run/model.json").read_text())["task"] == third_task
    assert command("evaluate", third_task, *data, "--weights", "run/model.pt", "--out", "scores") == 0
    assert "heart" in {row["structure"] for row in read_rows(tmp_path / "scores/summary.csv")}

    assert command(third_task, image, "--out", "out") == 0
    mask = pixels(tmp_path / "out/case0_seg.png")
    assert mask.any()
    np.testing.assert_array_equal(Segmenter(third_task)(pixels(image)).mask, mask)

    (tmp_path / "main.py").touch()
    assert command("label-app", ".", "--task", third_task) == 0
    assert "--port 8007 --conf models films_bundle" in capsys.readouterr().out
    assert (tmp_path / "model/films_bundle/models/model.pt").is_file()
