"""Compare the types of an overlay's values with those that the config has."""

import ast
import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, repeat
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
    owner, _, name = setting.rpartition("#")
    with suppress(LookupError, TypeError, ValueError):  # the overlay then fails where it is merged
        usual = parser[setting] if setting in parser else _default(parser, parser[owner], name)
        yield from _compare(parser, setting, given, usual)


def _compare(parser: ConfigParser, setting: str, given: Any, usual: Any) -> Iterator[Misfit]:
    usual = _example(parser, usual)
    if isinstance(given, dict) and (isinstance(usual, dict) or "_target_" in given):
        same = isinstance(usual, dict) and given.get("_target_", usual.get("_target_")) == usual.get("_target_")
        known = usual if same else {"_target_": given["_target_"]}
        for key, value in given.items():
            yield from _compare(parser, f"{setting}#{key}", value, known.get(key, _default(parser, known, key)))
    elif isinstance(given, list) and isinstance(usual, list | None):
        for index, (value, old) in enumerate(zip(given, chain(usual or [], repeat(None)), strict=False)):
            yield from _compare(parser, f"{setting}#{index}", value, old)
    elif (isinstance(given, str) and given.startswith(("$", "@", "%"))) or ConfigComponent.is_instantiable(usual):
        return
    elif type(usual) in KINDS and type(given) is not type(usual) and (type(given), type(usual)) != (int, float):
        yield Misfit(setting, given, usual)


def _example(parser: ConfigParser, value: Any) -> Any:
    """For a reference or a choice between constants, one value that it may have. For other text, None."""
    if not isinstance(value, str):
        return value
    if value.startswith("@"):
        return _example(parser, parser.get(value[1:]))
    with suppress(SyntaxError, ValueError):
        expression = ast.parse(value.removeprefix("$").replace("@", "").replace("#", "."), mode="eval").body
        return ast.literal_eval(expression.body) if isinstance(expression, ast.IfExp) else None
    return None


def _default(parser: ConfigParser, component: Any, argument: str) -> Any:
    with suppress(Exception):  # no component, or no such argument
        target = ConfigComponent(component, locator=parser.locator).resolve_module_name()
        return inspect.signature(resolve_name(target)).parameters[argument].default
    return None
