"""The templates in templates/, each compiled once. Values in a page are escaped."""

from jinja2 import Environment, PackageLoader, Template, select_autoescape

_environment = Environment(
    loader=PackageLoader(__package__), autoescape=select_autoescape(["html"]), trim_blocks=True, lstrip_blocks=True
)
_environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def template(name: str) -> Template:
    return _environment.get_template(name)
