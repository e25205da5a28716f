"""Compare the types of an overlay's values with those that the config has."""

import ast
import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, NamedTuple

from monai.bundle import ConfigComponent, ConfigParser

KINDS = {bool: "true or false", int: "a whole number", float: "a number", list: "a list", dict: "an object"}


class Misfit(NamedTuple):
    setting: str
    given: Any
    usual: Any

    @property
    def is_certain(self) -> bool:
        """Others may be right: many of MONAI's arguments take a number or a list, and null may turn a step off."""
        usual = self.usual[0] if isinstance(self.usual, list) and self.usual else self.usual
        return isinstance(self.given, str) and isinstance(usual, int | float)

    def __str__(self) -> str:
        quotes = ", without quotes" * isinstance(self.given, str)
        return f"{self.setting} should be {KINDS[type(self.usual)]}{quotes}, but is {json.dumps(self.given)}"


def misfits(parser: ConfigParser, setting: str, given: Any) -> Iterator[Misfit]:
    """At any depth of the ``given`` value, before it is set."""
    if isinstance(given, str) and given.startswith(("$", "@", "%")):
        return
    usual = _usual(parser, setting)
    if isinstance(given, dict) and isinstance(usual, dict):
        if given.get("_target_", usual.get("_target_")) == usual.get("_target_"):
            for key, value in given.items():
                yield from misfits(parser, f"{setting}#{key}", value)
    elif isinstance(given, list) and isinstance(usual, list):
        for index, value in enumerate(given):
            yield from misfits(parser, f"{setting}#{index}", value)
    elif type(usual) in KINDS and type(given) is not type(usual) and (type(given), type(usual)) != (int, float):
        yield Misfit(setting, given, usual)


def _usual(parser: ConfigParser, setting: str) -> Any:
    """The config's value, one that its expression may give, or else the argument's default. None if it is not known."""
    with suppress(Exception):
        owner, _, name = setting.rpartition("#")
        if setting not in parser:
            component = ConfigComponent(parser[owner], locator=parser.locator).resolve_module_name()
            return inspect.signature(resolve_name(component)).parameters[name].default
        value = parser[setting]
        if not isinstance(value, str):
            return value
        if value.startswith("@"):
            return _usual(parser, value[1:])
        expression = ast.parse(value.removeprefix("$").replace("@", "").replace("#", "."), mode="eval").body
        return ast.literal_eval(expression.body) if isinstance(expression, ast.IfExp) else None
    return None
