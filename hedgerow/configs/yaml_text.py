"""Reads and writes YAML as plain data, remembering each key's line."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from hedgerow.configs.base import Key
from hedgerow.errors import UserError
from hedgerow.io import text

MAX_BYTES = 2_000_000
MAX_DEPTH = 32
MAX_VALUES = 200_000

TAG_KEY = "!"

_TAG = "tag:yaml.org,2002:"
# Model Garden writes this into its params.yaml. It is read as a list.
_TUPLE = f"{_TAG}python/tuple"
# YAML 1.1 takes 1e-5 for text.
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
# YAML takes the spaces that web pages and word processors put in for letters.
_ODD = "[\u00a0\u2000-\u200b\u202f\u3000]"
_ODD_SPACE = re.compile(rf"(?m)(?:^[ -]*|(?:^[ -]*|[{{,] *)[\w.]+(?:: *|(?={_ODD}+:)))({_ODD})")


class _Loader(yaml.SafeLoader):
    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        # YAML 1.1 reads 010 as 8 and 1:30 as 90, which nobody who types them means.
        if ":" in node.value:
            return node.value
        return int(node.value) if node.value.isdigit() else self.construct_yaml_int(node)

    def construct_scalar(self, node: Any) -> str:
        # JSON escapes an emoji as two halves, which YAML would leave apart.
        halves = str(super().construct_scalar(node)).encode("utf-16", "surrogatepass")
        return halves.decode("utf-16", "surrogatepass")


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        flat = not any(isinstance(item, dict) for item in data)
        return self.represent_sequence(f"{_TAG}seq", data, flow_style=flat)


_Loader.add_constructor(f"{_TAG}int", _Loader.construct_whole_number)
_Loader.add_constructor(f"{_TAG}timestamp", lambda _, node: node.value)
_Loader.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+.0123456789"))
_Dumper.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+.0123456789"))
_Dumper.add_representer(list, _Dumper.represent_list)


@dataclasses.dataclass
class Document:
    """Parsed YAML, and where it came from."""

    source: str
    value: Any = None
    lines: dict[Key, int] = dataclasses.field(default_factory=dict)

    def place(self, key: Key) -> str:
        """Returns `source:line` of `key`, or of the nearest block around it."""
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.source}:{self.lines[key]}" if key else self.source


def read(path: Path, *, as_text: bool = False) -> Document:
    """Parses the file at `path`."""
    return parse(read_text(path), str(path), as_text=as_text)


def read_text(path: Path) -> str:
    """Reads a config or recipe file, and refuses one that is over the limit."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Give the path of a config file.") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Is it the right file?")
    return text.decode(content, path)


def parse(content: str, source: str, *, as_text: bool = False, tagged: bool = False) -> Document:
    """Parses `content`.

    With `as_text`, every scalar stays the text that was typed. With `tagged`, a block may have a
    tag such as `!Name`, which becomes its value under `TAG_KEY` and constructs nothing.
    """
    document = Document(source)
    try:
        loader = _Loader(content)
        _check_spaces(content, source)
        _check_size(content, source)
        roots = []
        while loader.check_node():
            roots.append(loader.get_node())
        filled = [root for root in roots if root is not None and root.tag != f"{_TAG}null"]
        if len(filled) > 1:
            raise UserError(f"{source} holds several YAML documents. Remove the `---` between.")
        if filled:
            document.value = _Converter(loader, document, as_text, tagged).convert(filled[0], ())
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        cure = "Indent with spaces." if "\\t" in str(error.problem) else "Mend the YAML there."
        raise UserError(f"{source}{line}: {error.problem}. {cure}") from None
    except yaml.YAMLError:
        raise UserError(f"{source} has a control character. Save it as plain UTF-8 text.") from None
    except RecursionError:
        raise _too_large(source) from None
    return document


def dump(values: dict[str, Any]) -> str:
    """Writes `values` as YAML that `parse` and `yaml.safe_load` both read back unchanged."""
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


@dataclasses.dataclass
class _Converter:
    """Turns YAML nodes into plain values. It counts them, so that aliases cannot unfold forever."""

    loader: _Loader
    document: Document
    as_text: bool
    tagged: bool
    budget: int = MAX_VALUES

    def convert(self, node: yaml.Node, key: Key) -> Any:
        self.budget -= 1
        if self.budget < 0 or len(key) > MAX_DEPTH:
            raise _too_large(self.document.source)
        if self.tagged and node.tag.startswith("!") and not isinstance(node, yaml.SequenceNode):
            keys = self._mapping(node, key) if isinstance(node, yaml.MappingNode) else {}
            return {TAG_KEY: node.tag[1:], **keys}
        if isinstance(node, yaml.ScalarNode):
            return node.value if self.as_text else self._scalar(node, key)
        if node.tag not in (f"{_TAG}seq", f"{_TAG}map", _TUPLE):
            raise UserError(f"{self.document.place(key)}: remove the tag {node.tag}.")
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*key, str(i))) for i, item in enumerate(node.value)]
        return self._mapping(node, key)

    def _scalar(self, node: yaml.ScalarNode, key: Key) -> Any:
        try:
            return self.loader.construct_object(node)
        except (ValueError, KeyError):
            place = self.document.place(key)
            raise UserError(f"{place}: {node.value!r:.40} is not a {node.tag}. Mend it.") from None

    def _mapping(self, node: yaml.Node, key: Key) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            place = f"{self.document.source}:{line}"
            if not isinstance(name, str):
                raise UserError(f"{place}: a key must be a plain name.")
            if name in own:
                raise UserError(f"{place}: {name} is given twice. Join the two, or remove one.")
            self.document.lines[(*key, *name.split("."))] = line
            if name_node.tag != f"{_TAG}merge":
                own[name] = self.convert(value_node, (*key, *name.split(".")))
                continue
            bases = self.convert(value_node, key)
            for base in bases if isinstance(bases, list) else [bases]:
                if not isinstance(base, dict):
                    raise UserError(f"{place}: `<<` takes a block of keys.")
                inherited = base | inherited
        return inherited | own


def _check_spaces(content: str, source: str) -> None:
    if found := _ODD_SPACE.search(content):
        line = content.count("\n", 0, found.end()) + 1
        raise UserError(
            f"{source}:{line}: there is a no-break space or the like (U+{ord(found[1]):04X}), "
            "which YAML does not take for a space. Type a plain space in its place."
        )


def _check_size(content: str, source: str) -> None:
    """Refuses too many values or levels early, with libyaml, which is many times faster."""
    values = 0
    # For each open block, what its coming nodes add: a mapping's keys count for nothing.
    blocks: list[Iterator[int]] = [itertools.repeat(1)]
    # The other parser has the better messages.
    with contextlib.suppress(yaml.YAMLError, UnicodeError):
        for event in yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.NodeEvent):
                values += next(blocks[-1])
            if isinstance(event, yaml.CollectionStartEvent):
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                blocks.append(itertools.cycle((0, 1) if is_mapping else (1,)))
            elif isinstance(event, yaml.CollectionEndEvent):
                blocks.pop()
            if values > MAX_VALUES or len(blocks) > MAX_DEPTH + 2:
                raise _too_large(source)


def _too_large(source: str) -> UserError:
    return UserError(
        f"{source} is over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values, "
        "with its aliases expanded. Simplify it."
    )
