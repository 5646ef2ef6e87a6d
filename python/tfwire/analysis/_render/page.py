"""Fills a template that extends `base.html`, and writes the page."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from tfwire import _display
from tfwire._extras import require
from tfwire._writing.atomic import atomic_file

_FILTERS = ("duration", "size", "percent", "plural", "scaled", "inert")


def template(name: str, *parts: str) -> Any:
    """A file in this package, compiled along with some that it uses. It escapes every value."""
    jinja2 = require("jinja2", "an HTML page")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {name: getattr(_display, name) for name in _FILTERS}
    for part in parts:
        environment.get_template(part)
    return environment.get_template(name)


def write_html(template: Any, output: str | os.PathLike[str], /, **values: Any) -> None:
    """The file appears whole or not at all."""
    page = template.render(**values)
    with atomic_file(output, is_derived=True) as file:
        file.write(page.encode())
