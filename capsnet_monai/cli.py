"""The ``capsnet-monai`` command: its flags become settings of a bundle's config."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from capsnet_monai import __version__
from capsnet_monai.errors import one_line

TASKS = ["brain", "chest"]
DATA_HELP = "a Decathlon list, a folder with images/ and labels/, a FreeSurfer subjects folder, or JSRT with SCR"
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
    return parser


def _add_command(
    commands: Any,
    name: str,
    summary: str,
    out_help: str = "the folder for the results",
    weights_help: str = WEIGHTS_HELP,
) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    command.add_argument("--out", metavar="DIR", dest="output_dir", type=Path, required=True, help=out_help)
    command.add_argument("--weights", metavar="FILE", type=Path, help=weights_help)
    command.add_argument("--device", help="such as cpu or cuda:1 (default: a CUDA GPU if there is one)")
    command.add_argument("--traceback", action="store_true", help="show where an error that ends the run arose")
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
        choices=["freesurfer", "neuromorphometrics"],
        help="brain: the values in the label files (default: those of this program's masks)",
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


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    settings = vars(parser.parse_args(arguments))
    task, action, show_traceback = settings.pop("task"), settings.pop("action"), settings.pop("traceback")
    if task == "brain" and settings.get("training_fold"):
        parser.error("--training-fold is for the task chest")
    if task == "chest" and settings.get("label_preset"):
        parser.error("--labels is for the task brain; for other values, set label_preset in an overlay")
    overlays = settings.pop("overlays", [])
    # MONAI, Ignite and nibabel log errors that they also raise, and those are reported once, below or by the workflow.
    logging.disable(logging.ERROR)
    try:
        from capsnet_monai.workflows import load_workflow, run_workflow  # takes seconds, so --help comes first

        run_workflow(load_workflow(task, action, settings, overlays))
    except SystemExit:  # the workflow has named each failed case
        return 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    except Exception as error:
        if show_traceback:
            raise
        print(f"error: {one_line(error)}", file=sys.stderr)
        return 1
    finally:
        logging.disable(logging.NOTSET)
    return 0
