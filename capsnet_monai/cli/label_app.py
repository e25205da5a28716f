"""The command ``label-app``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capsnet_monai.cli.flags import WEIGHTS_HELP, OneFile, add_command, add_variant_flags
from capsnet_monai.cli.startup import import_libraries
from capsnet_monai.tasks import TASKS


def add_to(commands: Any) -> None:
    label = add_command(commands, "label-app", "Put the bundles into a MONAI Label app.")
    label.add_argument("app", metavar="APP", type=Path, help="the folder of MONAI Label's monaibundle app")
    label.add_argument("--task", choices=list(TASKS), help="only this bundle")
    start = label.add_mutually_exclusive_group()
    start.add_argument("--weights", metavar="FILE", action=OneFile, help=f"with --task, {WEIGHTS_HELP}")
    start.add_argument("--restore", action="store_true", help="go back to the shipped weights")
    add_variant_flags(start)
    label.set_defaults(action="label-app")


def run(task: str | None, settings: Mapping[str, Any]) -> None:
    import_libraries()
    from capsnet_monai.monai_label.app import install_bundles

    variant = next((one.name for record in TASKS.values() for one in record.variants if settings[one.name]), None)
    tasks = [task] if task else list(TASKS)
    install_bundles(settings["app"], tasks, settings["weights"], settings["restore"], variant)
