"""The command ``label-app``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capsnet_monai.cli.flags import (
    WEIGHTS_HELP,
    OneFile,
    add_command,
    add_overlay_flag,
    add_variant_flags,
    names_or_table,
)
from capsnet_monai.cli.startup import import_libraries
from capsnet_monai.cli.train import PLANNED
from capsnet_monai.errors import InputError
from capsnet_monai.tasks import TASKS


def add_to(commands: Any) -> None:
    label = add_command(commands, "label-app", "Put the bundles into a MONAI Label app.")
    label.add_argument("app", metavar="APP", type=Path, help="the folder of MONAI Label's monaibundle app")
    label.add_argument("--task", choices=list(TASKS), help="only this bundle")
    start = label.add_mutually_exclusive_group()
    start.add_argument("--weights", metavar="FILE", action=OneFile, help=f"with --task, {WEIGHTS_HELP}")
    start.add_argument(
        "--restore", action="store_true", help=f"go back to the shipped weights; for {PLANNED}, plan again"
    )
    add_variant_flags(start)
    label.add_argument(
        "--studies", metavar="DIR", type=Path, help="with --task, the images (default: APP/studies/TASK)"
    )
    planning = label.add_argument_group(f"for --task {PLANNED}")
    planning.add_argument(
        "--labels", metavar="NAME,...", type=names_or_table, help="your structures, such as liver,tumour"
    )
    add_overlay_flag(planning, "a JSON file that changes the plan")
    label.set_defaults(action="label-app")


def run(task: str | None, settings: Mapping[str, Any]) -> None:
    import_libraries()
    from capsnet_monai.monai_label.app import bundle_copy, install_bundles

    variant = next((one.name for record in TASKS.values() for one in record.variants if settings[one.name]), None)
    app, weights, restore = settings["app"], settings["weights"], settings["restore"]
    labels, studies, overlays = settings.get("labels"), settings.get("studies"), settings.get("overlays", ())
    if (labels or overlays) and (weights or not task or not TASKS[task].is_planned):
        raise InputError(f"--labels and --overlay need --task {PLANNED}, and no --weights")
    if studies and not task:
        raise InputError("--studies needs --task")
    # A planned model is renewed with the others once the app has one, but only its own command takes its weights away.
    tasks = [name for name in TASKS if not TASKS[name].is_planned or (bundle_copy(app, name).is_dir() and not restore)]
    install_bundles(app, [task] if task else tasks, weights, restore, variant, labels, studies, overlays)
