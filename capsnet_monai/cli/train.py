"""The commands ``train`` and ``evaluate``, which take labelled scans."""

import argparse
from collections.abc import Mapping
from typing import Any

from capsnet_monai.cli.flags import (
    FOLDS,
    OVERLAY_HELP,
    TABLE,
    add_command,
    add_data_flag,
    add_network_flags,
    add_overlay_flag,
    add_variant_flags,
    count,
    preset_or_table,
)
from capsnet_monai.tasks import TASKS

TRAIN_SUMMARY = "Train a model on labelled scans, or resume a run. The task custom plans one for any data set."
PLANNED = " or ".join(name for name, task in TASKS.items() if task.is_planned)


def add_to(commands: Any) -> None:
    train = add_command(commands, "train", TRAIN_SUMMARY)
    add_network_flags(
        train,
        out_help="the run's folder; training into it again resumes",
        weights_help="start from this model.pt in place of random weights",
        takes_ensemble=False,
    )
    add_labelled_data(train, f"{OVERLAY_HELP}, or a name such as paper or small_unet")
    train.add_argument("--max-steps", metavar="N", type=count, help="the run's length, counting steps already done")
    _add_fold_flag(train, "train")
    train.set_defaults(action="train")

    evaluate = add_command(commands, "evaluate", "Score a model on a list's test section, or on a whole folder.")
    add_network_flags(evaluate)
    add_labelled_data(evaluate, OVERLAY_HELP)
    add_variant_flags(evaluate)
    _add_fold_flag(evaluate, "score the validation cases of")
    evaluate.set_defaults(action="evaluate")


def _add_fold_flag(command: argparse.ArgumentParser, verb: str) -> None:
    summary = f"{PLANNED}: {verb} one of five folds, from 0 to 4, or one of nnU-Net's splits_final.json"
    command.add_argument("--fold", metavar="K", type=int, help=summary)


def flag_of_another_task(task: str, settings: Mapping[str, Any]) -> str | None:
    """What to tell a user who gave a fold, a preset or a variant that the task does not have."""
    for other in TASKS.values():
        for variant in other.variants:
            if settings.get(variant.name) and variant not in TASKS[task].variants:
                return f"{variant.flag} is for the task {other.name}"
    if settings.get("fold") is not None and not TASKS[task].is_planned:
        return f"--fold is for the task {PLANNED}"
    fold, preset = settings.get("training_fold"), settings.get("label_preset")
    if fold and fold not in TASKS[task].folds:
        owners = [other.name for other in TASKS.values() if fold in other.folds]
        return f"--training-fold is for the task {' or '.join(owners)}"
    if isinstance(preset, str) and preset not in TASKS[task].label_presets:
        owners = [other.name for other in TASKS.values() if preset in other.label_presets]
        return f"this preset of --labels is for the task {' or '.join(owners)}; give {TABLE}"
    return None


def add_labelled_data(command: argparse.ArgumentParser, overlay_help: str) -> None:
    command.add_argument("task", metavar="TASK", choices=list(TASKS), help=" or ".join(TASKS))
    add_data_flag(command)
    presets = [f"for {name}, {' or '.join(task.label_presets)}" for name, task in TASKS.items() if task.label_presets]
    command.add_argument(
        "--labels",
        dest="label_preset",
        metavar="PRESET",
        type=preset_or_table,
        help=f"the values in the label files: {TABLE}; {'; '.join(presets)} (default: those of this program's masks)",
    )
    command.add_argument(
        "--training-fold",
        type=int,
        choices=FOLDS,
        help="chest: the fold of JSRT that trains (default: 1); evaluate needs it, and scores the other",
    )
    add_overlay_flag(command, overlay_help)
