"""The commands and flags of ``capsnet-monai``."""

import argparse
import re
from pathlib import Path
from typing import Any

from capsnet_monai import __version__
from capsnet_monai.locations import BUNDLES

TASKS = list(BUNDLES)
PRESETS = ["freesurfer", "neuromorphometrics"]
TABLE = "NAME=VALUE,..."
DATA_HELP = "a Decathlon list, a folder with images/ and labels/, a FreeSurfer subjects folder, or JSRT with SCR"
DEVICE_HELP = "such as cpu or cuda:1 (default: a CUDA GPU if there is one)"
WEIGHTS_HELP = "a model.pt, with its model.json beside it, in place of the shipped weights"


def build_parser() -> argparse.ArgumentParser:
    """Each option's ``dest`` is the id that it sets."""
    parser = argparse.ArgumentParser(
        prog="capsnet-monai", description="Segment medical images with capsule networks. For research only."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    brain = _add_command(commands, "brain", "Segment the third ventricle, thalami and hippocampi of T1 scans.")
    _add_inputs(
        brain, "NIfTI, MGZ, NRRD or MetaImage files, DICOM series, or folders of them, also BIDS or FreeSurfer's"
    )
    brain.add_argument("--freesurfer-ids", action="store_true", help="write 14, 10, 49, 17, 53 in place of 1 to 5")
    brain.add_argument(
        "--n4", action="store_true", default=None, help="correct the bias field with ITK's N4, which is slower"
    )
    brain.set_defaults(task="brain", action="inference")

    chest = _add_command(commands, "chest", "Segment the lungs and the heart of frontal chest radiographs.")
    _add_inputs(chest, "PNG, JPEG, TIFF, BMP, DICOM, 2D NIfTI or JSRT .IMG files, or folders of them")
    chest.set_defaults(task="chest", action="inference")

    train = _add_command(
        commands,
        "train",
        "Train a model on labelled scans, or resume a run.",
        out_help="the run's folder; training into it again resumes",
        weights_help="start from this model.pt in place of random weights",
    )
    _add_labelled_data(train, "a JSON file that changes the config, or a name such as paper or small_unet")
    train.add_argument("--max-steps", metavar="N", type=_count, help="the run's length, counting steps already done")
    train.set_defaults(action="train")

    evaluate = _add_command(commands, "evaluate", "Score a model on a list's test section, or on a whole folder.")
    _add_labelled_data(evaluate, "a JSON file that changes the config")
    evaluate.set_defaults(action="evaluate")

    _add_boxes(commands)
    _add_study(commands)
    _add_bundle_commands(commands)
    return parser


def _add_boxes(commands: Any) -> None:
    boxes = _add_parser(commands, "boxes", "Place boxes around brain structures of your own, for train --overlay.")
    boxes.add_argument("--data", metavar="LIST_OR_FOLDER", dest="dataset_dir", type=Path, required=True, help=DATA_HELP)
    boxes.add_argument(
        "--labels",
        metavar=TABLE,
        dest="structures",
        type=_table,
        required=True,
        help="each structure and its value in the label files, such as left_amygdala=18,right_amygdala=54",
    )
    boxes.add_argument("--out", metavar="FILE", dest="output", type=Path, required=True, help="the overlay to write")
    boxes.add_argument("--margin", metavar="MM", type=float, help="around the structures (default: 12)")
    boxes.add_argument("--spacing", metavar="MM", type=float, help="the network's voxel size (default: 1)")
    boxes.add_argument(
        "--no-finder",
        dest="find_brain",
        action="store_false",
        help="take the scans as stripped and upright, as for other contrasts than T1",
    )
    boxes.set_defaults(task="brain", action="boxes")


def _add_study(commands: Any) -> None:
    study = _add_parser(commands, "study", "Train the runs of a plan that are not done, and compare them.")
    study.add_argument("plan_path", metavar="PLAN", type=Path, help="a JSON file of overlays, runs and comparisons")
    study.add_argument(
        "--out", metavar="DIR", dest="output_dir", type=Path, required=True, help="for results, tables and plots"
    )
    study.add_argument(
        "--runs", metavar="DIR", dest="runs_dir", type=Path, help="for weights and masks (default: training/ in --out)"
    )
    for task in TASKS:
        study.add_argument(
            f"--{task}-data", metavar="LIST", type=Path, help=f"with training and test cases, or no {task} run trains"
        )
    study.add_argument(
        "--labels", dest="label_preset", metavar="PRESET", type=_preset, help="brain: as for the command train"
    )
    study.add_argument("--training-fold", type=int, choices=[1, 2], default=1, help="chest: as for the command train")
    study.add_argument(
        "--only", metavar="NAME", action="append", default=[], help="train this comparison or run; may be repeated"
    )
    study.add_argument("--page", metavar="FILE", type=Path, help="a Markdown page whose included tables to renew")
    study.add_argument("--device", help=DEVICE_HELP)
    study.set_defaults(task=None, action="study")


def _add_bundle_commands(commands: Any) -> None:
    bundles = _add_parser(commands, "bundles", "Print the folders of the installed bundles.")
    bundles.add_argument("task", metavar="TASK", nargs="?", choices=TASKS, help="only that of brain or chest")
    bundles.set_defaults(action="bundles")

    label = _add_parser(commands, "label-app", "Put the bundles into a MONAI Label app.")
    label.add_argument("app", metavar="APP", type=Path, help="the folder of MONAI Label's monaibundle app")
    label.add_argument("--task", choices=TASKS, help="only this bundle")
    start = label.add_mutually_exclusive_group()
    start.add_argument("--weights", metavar="FILE", type=Path, help=f"with --task, {WEIGHTS_HELP}")
    start.add_argument("--restore", action="store_true", help="go back to the shipped weights")
    label.set_defaults(action="label-app")


def _add_parser(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    command.add_argument("--traceback", action="store_true", help="show where an error that ends the run arose")
    return command


def _add_command(
    commands: Any,
    name: str,
    summary: str,
    out_help: str = "the folder for the results",
    weights_help: str = WEIGHTS_HELP,
) -> argparse.ArgumentParser:
    command = _add_parser(commands, name, summary)
    command.add_argument("--out", metavar="DIR", dest="output_dir", type=Path, required=True, help=out_help)
    command.add_argument("--weights", metavar="FILE", type=Path, help=weights_help)
    command.add_argument("--device", help=DEVICE_HELP)
    command.add_argument("--bfloat16", action="store_true", default=None, help="run the network in mixed precision")
    command.add_argument("--compile", action="store_true", default=None, help="run the network through torch.compile")
    return command


def _add_inputs(command: argparse.ArgumentParser, inputs_help: str) -> None:
    command.add_argument("dataset_dir", metavar="INPUT", nargs="+", type=Path, help=inputs_help)
    command.add_argument(
        "--dicom-seg", action="store_true", help="for DICOM input, also write a DICOM Segmentation (needs highdicom)"
    )


def _add_labelled_data(command: argparse.ArgumentParser, overlay_help: str) -> None:
    command.add_argument("task", metavar="TASK", choices=TASKS, help=" or ".join(TASKS))
    command.add_argument(
        "--data", metavar="LIST_OR_FOLDER", dest="dataset_dir", type=Path, required=True, help=DATA_HELP
    )
    command.add_argument(
        "--labels",
        dest="label_preset",
        metavar="PRESET",
        type=_preset,
        help=f"the values in the label files: {TABLE} or, for the brain, {' or '.join(PRESETS)} "
        "(default: those of this program's masks)",
    )
    command.add_argument(
        "--training-fold",
        type=int,
        choices=[1, 2],
        help="chest: the fold of JSRT that trains (default: 1); evaluate needs it, and scores the other",
    )
    command.add_argument(
        "--overlay",
        metavar="OVERLAY",
        dest="overlays",
        action="append",
        default=[],
        help=f"{overlay_help}; may be repeated",
    )


def _preset(text: str) -> str | dict[str, int]:
    return text if text in PRESETS else _table(text)


def _table(text: str) -> dict[str, int]:
    """The names are single words, so a config's parser finds nothing in them to evaluate."""
    entries = [re.fullmatch(r"\s*([^\W_][\w.-]*)\s*=\s*(0*[1-9]\d*)\s*", entry) for entry in text.split(",")]
    table = {entry[1]: int(entry[2]) for entry in entries if entry}
    if len(set(table.values())) < len(entries):
        raise argparse.ArgumentTypeError(
            f"expected {TABLE}, with different one-word names and different values above 0, got {text!r}. "
            f"For train and evaluate, the presets are {' and '.join(PRESETS)}"
        )
    return table


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)
