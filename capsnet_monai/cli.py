"""The ``capsnet-monai`` command: its flags become settings of a bundle's config."""

import logging
import sys
from collections.abc import Sequence
from typing import Any

from capsnet_monai.errors import one_line
from capsnet_monai.flags import TASKS, build_parser
from capsnet_monai.locations import bundle_root
from capsnet_monai.startup import import_libraries


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    settings = vars(parser.parse_args(arguments))
    task, action, show_traceback = settings.pop("task"), settings.pop("action"), settings.pop("traceback")
    if task == "brain" and settings.get("training_fold"):
        parser.error("--training-fold is for the task chest")
    if task == "chest" and isinstance(settings.get("label_preset"), str):
        parser.error("this preset of --labels is for the task brain; give NAME=VALUE,...")
    if task is None and settings.get("weights"):
        parser.error("--weights needs --task")
    # MONAI, Ignite and nibabel log errors that they also raise, and those are reported once, below or by the workflow.
    logging.disable(logging.ERROR)
    try:
        _act(task, action, settings)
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


def _act(task: str, action: str, settings: dict[str, Any]) -> None:
    """The imports take seconds, so each waits until it is needed."""
    tasks = [task] if task else TASKS
    if action == "bundles":
        print(*map(bundle_root, tasks), sep="\n")
        return
    import_libraries()
    if action == "label-app":
        from capsnet_monai.label_app import install_bundles

        install_bundles(tasks=tasks, **settings)
    elif action == "study":
        from capsnet_monai.studies.study import run_study

        run_study(**settings)
    else:
        from capsnet_monai.processes import launched
        from capsnet_monai.workflows import load_workflow, run_workflow

        overlays = settings.pop("overlays", [])
        run_workflow(load_workflow(task, action, settings, overlays, launched() > 1 and action != "boxes"))
