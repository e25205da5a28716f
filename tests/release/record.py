"""Make the files that hold a release still. Run it with the release installed, and this checkout's tests on the path:

    cd RELEASE && PYTHONPATH=. python CHECKOUT/tests/release/record.py CHECKOUT/tests/release/COMMIT

The images are synthetic, and the networks are tiny.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import nibabel
import numpy as np
from capsnet_monai.flags import build_parser
from capsnet_monai.workflows import load_workflow
from ignite.engine import Events
from surface import describe, flags, import_name, public_names

import capsnet_monai
from tests import phantoms, radiographs
from tests.phantoms import command, write_json

RECIPES = {
    "brain": {**phantoms.TINY_TRAINING, **phantoms.NO_AUGMENTATION},
    "chest": {**radiographs.TINY_TRAINING, **radiographs.MILD_AUGMENTATION},
}
STOPPED_AT, RESUMED_TO = 240, 244
PLAN = {
    "overlays": {"tiny": {**RECIPES["chest"], "max_steps": 2}, "longer": {"max_steps": 60}},
    "runs": {
        "short": {"task": "chest", "overlays": ["tiny"], "seeds": [0, 1]},
        "long": {"task": "chest", "overlays": ["tiny", "longer"], "seeds": [0, 1, 2]},
    },
    "comparisons": {
        "length": {
            "conditions": {"Plain": {"Short": "short", "Long": "long"}},
            "structures": {"Lungs": ["left_lung", "right_lung"]},
        }
    },
}


def write_lines(path, table):
    path.write_text("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(table[key])}" for key in table) + "\n}\n")


def write_data(task):
    folder = Path(task, "data")
    if task == "chest":
        return radiographs.write_radiographs(folder)
    for path in phantoms.write_folder(folder).glob("images/*"):  # whole numbers take a fifth of the room
        image = nibabel.load(path)
        nibabel.Nifti1Image(image.get_fdata().round().astype(np.uint8), image.affine).to_filename(path)
    return folder


def stop():
    raise KeyboardInterrupt


def record_task(task):
    data, run = write_data(task), Path(task, "run")
    intervals = {"max_steps": 400, "validation_interval": 80, "checkpoint_interval": 80}
    recipe = write_json(Path(task, "recipe.json"), {**RECIPES[task], **intervals})
    workflow = load_workflow(task, "train", {"dataset_dir": data, "output_dir": run}, [str(recipe)])
    workflow.initialize()
    workflow.trainer.add_event_handler(Events.ITERATION_STARTED(once=STOPPED_AT + 1), stop)
    with suppress(KeyboardInterrupt):
        workflow.run()
    workflow.finalize()
    resumed = shutil.copytree(run, Path(task, "resumed"))
    assert command("train", task, "--data", data, "--out", resumed, "--overlay", recipe, "--max-steps", RESUMED_TO) == 0
    assert command(task, data / "images", "--weights", run / "model.pt", "--out", Path(task, "out")) == 0
    Path(task, "out/report.html").unlink()
    for path in resumed.glob("model.*"):
        path.unlink()


def record_study():
    cases = [{"image": f"data/images/case{n}.png", "label": f"data/labels/case{n}.png"} for n in range(4)]
    listing = write_json(Path("chest/study_cases.json"), {"training": cases[:2], "test": cases[2:]})
    plan = write_json(Path("chest/study_plan.json"), PLAN)
    assert command("study", plan, "--chest-data", listing, "--out", "chest/study") == 0
    shutil.rmtree("chest/study/training")
    Path("chest/study/length.png").unlink()


def record_label_app():
    Path("app").mkdir()
    Path("app/main.py").touch()
    assert command("label-app", "app") == 0
    for configs in Path("app").glob("model/*/configs"):
        shutil.copytree(configs, Path("label_app", configs.parent.name, "configs"))
    shutil.rmtree("app")


def main(target):
    names = public_names(Path(capsnet_monai.__file__).parent)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_lines(Path("names.json"), {name: describe(import_name(name)) for name in names})
        write_lines(Path("flags.json"), flags(build_parser()))
        for task in RECIPES:
            record_task(task)
        record_study()
        record_label_app()
        for table in Path().glob("*/out/measurements.csv"):
            table.write_bytes(table.read_bytes().replace(os.fsencode(folder) + b"/", b""))
        shutil.copytree(folder, target, ignore=shutil.ignore_patterns("cache", "tensorboard"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
