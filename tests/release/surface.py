"""What programs can rely on, as JSON values: functions and classes with their parameters, and the command's flags."""

import argparse
import ast
import importlib
import inspect
import json
from pathlib import Path

RELEASE = Path(__file__).parent / "9389bbc"


def public_names(package_folder):
    """The dotted path of each public name that a module outside kernels/ defines or lists in __all__."""
    for path in sorted(package_folder.rglob("*.py")):
        parts = path.relative_to(package_folder.parent).with_suffix("").parts
        if "kernels" in parts or parts[-1] == "__main__":
            continue
        module = ".".join(parts).removesuffix(".__init__")
        names = list(getattr(importlib.import_module(module), "__all__", []))
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                names.append(node.name)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                targets = getattr(node, "targets", None) or [node.target]
                names += [target.id for target in targets if getattr(target, "id", "").isupper()]
        yield from (f"{module}.{name}" for name in names if not name.startswith("_"))


def import_name(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def describe(value):
    """For a function, its parameters. For a class, those of each public member too. For a constant, nothing."""
    if not is_ours(value):
        return {}
    if not inspect.isclass(value):
        return {"": parameters(value)}
    members = {name: member for owner in value.__mro__[::-1] if is_ours(owner) for name, member in vars(owner).items()}
    described = {"": parameters(value.__new__ if issubclass(value, tuple) else value.__init__)}
    for name, member in members.items():
        if name == "__call__" or not name.startswith("_"):
            is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
            described[name] = parameters(getattr(value, name)) if is_method else []
    return described


def is_ours(value):
    return (inspect.isclass(value) or inspect.isroutine(value)) and value.__module__.startswith("capsnet_monai")


def parameters(function):
    """As they are written in a def, without annotations. Keyword-only ones begin with a colon."""
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": ":"}
    return [
        marks.get(parameter.kind.name, "")
        + name
        + ("" if parameter.default is parameter.empty else "=" + json.dumps(parameter.default, default=type_name))
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def type_name(value):
    return getattr(value, "__name__", type(value).__name__)


def flags(parser):
    """For each command, its options by name and its positional arguments by place."""
    [commands] = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    described = {}
    for command, own in commands.choices.items():
        positional = [action for action in own._actions if not action.option_strings]
        for action in own._actions:
            for name in action.option_strings or [positional.index(action)]:
                keys = "dest", "nargs", "const", "default", "required", "choices"
                described[f"{command} {name}"] = {key: getattr(action, key) for key in keys}
    return json.loads(json.dumps(described, default=list))
