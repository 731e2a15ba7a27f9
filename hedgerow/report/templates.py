"""Fills in the pages' templates, which escape every text that they are given."""

import base64
import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from hedgerow.report import charts

Table = dict[str, list[Any]]


def render(template: str, **values: Any) -> str:
    text = _environment().get_template(template).render(values)
    # A file's name need not be valid UTF-8.
    return text.encode(errors="replace").decode()


def table(corner: str, rows: Mapping[str, Mapping[str, Any]], columns: Sequence[str] = ()) -> Table:
    """Arranges rows, each a mapping by column, as the `table` macro takes them."""
    columns = columns or list(dict.fromkeys(key for row in rows.values() for key in row))
    lines = [[name, *map(row.get, columns)] for name, row in rows.items()]
    return {"header": [corner, *columns], "rows": lines} if rows else {}


def _number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.4g}"
    if type(value) is int:
        return f"{value:,}"
    return "-" if value is None else str(value)


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = _number
    # A page runs this script and no other, whatever the names in it hold.
    script = loader.get_source(environment, "page.js")[0]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(drawing=charts, script=script, script_hash=digest)
    return environment
