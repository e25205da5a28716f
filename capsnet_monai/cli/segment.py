"""The commands that segment: ``segment`` for any weights, and one under the name of each task that ships some."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capsnet_monai.cli import workflow
from capsnet_monai.cli.flags import OneFile, add_command, add_network_flags, add_switch_flags, shard
from capsnet_monai.cli.startup import import_libraries
from capsnet_monai.errors import InputError
from capsnet_monai.tasks import TASKS, Task
from capsnet_monai.utils.contrasts import BIDS_SUFFIXES, CONTRASTS

ANY_WEIGHTS_HELP = "a model.pt with its model.json beside it, or a run's folder; several are an ensemble"
CONTRAST_FLAGS: dict[str, dict[str, Any]] = {
    "--bids-suffix": {
        "nargs": "+",
        "action": "extend",
        "choices": list(BIDS_SUFFIXES.values()),
        "help": "the images to take from a BIDS tree (default: T1w)",
    },
    "--contrast": {"choices": CONTRASTS, "help": "that of all scans (default: told for each)"},
    "--contrast-weights": {
        "metavar": "FILE",
        "action": OneFile,
        "help": "a model.pt for the contrasts that --weights is not for",
    },
}


def add_to(commands: Any) -> None:
    for task in (task for task in TASKS.values() if task.has_command):
        command = add_command(commands, task.name, task.summary)
        add_network_flags(command)
        _add_shared_flags(command, task.inputs_help)
        for switch in (*task.switches, *task.variants):
            command.add_argument(switch.flag, action="store_true", default=switch.default, help=switch.help)
        for flag, options in CONTRAST_FLAGS.items() if task.takes_contrasts else ():
            command.add_argument(flag, **options)
        command.set_defaults(task=task.name, action="inference")

    command = add_command(commands, "segment", "Segment with any weights, or an ensemble. model.json tells the task.")
    add_network_flags(command, weights_help=ANY_WEIGHTS_HELP, needs_weights=True)
    _add_shared_flags(command, "images, or folders of them, in the formats that the weights' task reads")
    own = command.add_argument_group("for some tasks only")
    add_switch_flags(own, lambda task: (*task.switches, *task.variants))
    for flag, options in CONTRAST_FLAGS.items():
        action = own.add_argument(flag, **options)
        action.help = f"{', '.join(_owners(flag))}: {action.help}"
    command.set_defaults(task=None, action="segment")


def run(_: None, settings: Mapping[str, Any]) -> None:
    """``segment``. A flag that is not given is None, and leaves the config's own value."""
    import_libraries()
    from capsnet_monai.runs.weights_task import task_of_weights

    task = task_of_weights(settings["weights"])
    for flag in (flag for other in TASKS.values() for flag in _own_flags(other) if flag not in _own_flags(task)):
        if settings[flag.removeprefix("--").replace("-", "_")] is not None:
            raise InputError(
                f"{flag} is for the task {' or '.join(_owners(flag))}, and these weights are for {task.name}"
            )
    defaults = {switch.name: switch.default for switch in (*task.switches, *task.variants)}
    workflow.run(task.name, "inference", defaults | {k: value for k, value in settings.items() if value is not None})


def _own_flags(task: Task) -> list[str]:
    switches = [switch.flag for switch in (*task.switches, *task.variants)]
    return [*switches, *CONTRAST_FLAGS] if task.takes_contrasts else switches


def _owners(flag: str) -> list[str]:
    return [name for name, task in TASKS.items() if flag in _own_flags(task)]


def _add_shared_flags(command: argparse.ArgumentParser, inputs_help: str) -> None:
    command.add_argument("dataset_dir", metavar="INPUT", nargs="+", type=Path, help=inputs_help)
    command.add_argument(
        "--dicom-seg", action="store_true", help="for DICOM input, also write a DICOM Segmentation (needs highdicom)"
    )
    command.add_argument("--bids", action="store_true", help="write the masks as a BIDS derivative")
    command.add_argument(
        "--participant-label", metavar="ID", nargs="+", action="extend", help="only these subjects, such as 01 02"
    )
    command.add_argument(
        "--shard",
        metavar="K/N",
        type=shard,
        help="as job K of N, with K from 1, take a share of the inputs and leave the table to the command collect",
    )
    command.add_argument(
        "--probabilities", action="store_true", help="also write calibrated probabilities beside each mask"
    )
