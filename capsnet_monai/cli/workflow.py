"""Run a command that is a workflow of a task's bundle."""

from typing import Any

from capsnet_monai.cli.startup import import_libraries


def run(task: str, action: str, settings: dict[str, Any]) -> None:
    import_libraries()
    from capsnet_monai.networks import use_triton
    from capsnet_monai.runs.workflows import load_workflow, run_workflow
    from capsnet_monai.utils.processes import launched

    if settings.pop("triton", None):
        use_triton()
    overlays = settings.pop("overlays", [])
    run_workflow(load_workflow(task, action, settings, overlays, launched() > 1 and action != "boxes"))
