"""Parses `--params_override`, and keys written with dots."""

import copy
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hedgerow.configs import yaml_text
from hedgerow.configs.yaml_text import Document
from hedgerow.errors import UserError

FLAG = "--params_override"
_ASSIGNMENT = re.compile(r"\s*([\w.-]+)\s*=(.*)", re.DOTALL)
_TOKEN = re.compile(r"""(?<=[=\[{,: ])("[^"]*"|'[^']*')|[\[\]{},]""")


def parse(text: str) -> Document:
    """Reads `a.b=1,c.d=[2,3]`, YAML, JSON, or the path of a YAML file."""
    if not _ASSIGNMENT.match(text):
        if text.endswith((".yaml", ".yml", ".json")) and ": " not in text:
            return yaml_text.read(Path(text))
        return Document(FLAG, yaml_text.parse(text, FLAG).value)
    values: dict[str, Any] = {}
    for name, value in _assignments(text):
        # Moved to the end, because for some keys the one set last wins.
        values.pop(name, None)
        values[name] = _value(name, value.strip())
    return Document(FLAG, values)


def keys_in(texts: Iterable[str]) -> dict[str, Any]:
    """Returns each value that the override `texts` set, by its dotted key."""
    given: dict[str, Any] = {}
    for text in texts:
        values = parse(text).value
        given |= unnest(values) if isinstance(values, dict) else {}
    return given


def nest(values: dict[str, Any]) -> dict[str, Any]:
    """Turns `{"a.b": 1}` into `{"a": {"b": 1}}`, at every depth."""
    nested: dict[str, Any] = {}
    for name, value in values.items():
        parts = name.split(".")
        if len(parts) > yaml_text.MAX_DEPTH:
            raise UserError(f"the key {name:.60}… has too many dots. Shorten it.")
        branch = nest(value) if isinstance(value, dict) else value
        for part in reversed(parts):
            branch = {part: branch}
        _merge(nested, branch)
    return nested


def unnest(values: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens nested keys into dotted ones. The blocks of a list get their numbers as names."""
    flat = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        flat.update(unnest(value, f"{key}.") if isinstance(value, dict) else {key: value})
    return flat


def _merge(into: dict[str, Any], values: dict[str, Any]) -> None:
    for name, value in values.items():
        held = into.get(name)
        if isinstance(value, dict) and isinstance(held, dict):
            _merge(held, value)
        elif isinstance(value, dict) and isinstance(held, list) and "".join(value).isdigit():
            items = {str(number): item for number, item in enumerate(copy.deepcopy(held))}
            if beyond := value.keys() - items.keys():
                raise UserError(f"there is no {name}.{min(beyond)}. Items count from 0.")
            _merge(items, value)
            into[name] = list(items.values())
        else:
            into[name] = value


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    """Splits at each comma that is outside brackets and quotes and that a `key=` follows."""
    text = text.rstrip(", \n")
    start = depth = 0
    pieces = []
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if token[0] == "," and depth <= 0 and _ASSIGNMENT.match(text, token.end()):
            pieces.append(text[start : token.start()])
            start = token.end()
    for piece in [*pieces, text[start:]]:
        name, _, value = piece.partition("=")
        yield name.strip(), value


def _value(name: str, text: str) -> Any:
    # Only a single word can be a number, a boolean or null. In a path, `#` and `: ` are no syntax.
    if text.startswith(("[", "{", '"', "'")) or re.fullmatch(r"[-+]?[\w.][\w.+-]*|~", text):
        return yaml_text.parse(text, f"{FLAG} {name}").value
    return text
