"""The command ``study``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capsnet_monai.cli.flags import DEVICE_HELP, FOLDS, add_command, preset_or_table
from capsnet_monai.cli.startup import import_libraries
from capsnet_monai.tasks import TASKS


def add_to(commands: Any) -> None:
    study = add_command(commands, "study", "Train the runs of a plan that are not done, and compare them.")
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
        "--labels", dest="label_preset", metavar="PRESET", type=preset_or_table, help="brains: as for train"
    )
    study.add_argument("--training-fold", type=int, choices=FOLDS, default=1, help="chest: as for the command train")
    study.add_argument(
        "--only", metavar="NAME", action="append", default=[], help="train this comparison or run; may be repeated"
    )
    study.add_argument("--page", metavar="FILE", type=Path, help="a Markdown page whose included tables to renew")
    study.add_argument("--device", help=DEVICE_HELP)
    study.set_defaults(task=None, action="study")


def run(task: str | None, settings: Mapping[str, Any]) -> None:
    import_libraries()
    from capsnet_monai.studies.study import run_study

    run_study(**settings)
