"""Parses JSON and XML, with one message for each way that they can be broken."""

import json
import math
from pathlib import Path
from typing import TypeVar
from xml.etree.ElementTree import Element

import defusedxml
import pydantic
from defusedxml import ElementTree

from hedgerow.data.readers import user_files
from hedgerow.errors import UserError

M = TypeVar("M", bound=pydantic.BaseModel)


def has_key(path: Path, *keys: str) -> bool:
    """Whether a JSON file mentions one of `keys`. It may be broken."""
    content = user_files.preview(path)
    return any(f'"{key}"' in content for key in keys)


def read_json(path: Path, model: type[M], format_name: str) -> M:
    """Parses a JSON file into a pydantic `model`. `format_name` is for messages."""
    content = user_files.read_text(path)
    try:
        return model.model_validate(json.loads(content))
    except json.JSONDecodeError as error:
        if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
            raise UserError(
                f"{path}:{error.lineno}: the JSON is cut short. Save it again."
            ) from None
        raise UserError(f"{path}:{error.lineno}: {error.msg}. Mend the JSON there.") from None
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the top level"
        cause = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
        raise UserError(f"{path}: {place}: {cause}. Give it {format_name}'s form.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path} nests too deeply or has an endless number. Mend it.") from None


def read_xml(path: Path) -> Element:
    """Parses an XML file and returns its root, with tags in lower case and without namespaces."""
    # An XML file declares its own encoding, so the parser gets the bytes.
    content = user_files.read_bytes(path).lstrip()
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        reason = str(error).partition(":")[0]
        raise UserError(
            f"{path}:{error.position[0]}: {reason}. Mend the XML there, or save it as UTF-8."
        ) from None
    except defusedxml.DefusedXmlException:
        raise UserError(f"{path} defines entities. Save it without them.") from None
    except (LookupError, ValueError):
        raise UserError(
            f"{path} declares an encoding that cannot be read. Save it as UTF-8, and declare that."
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].casefold()
    return root


def is_true(value: object) -> bool:
    return str(value).strip().casefold() in ("1", "1.0", "true")


def number(text: str | None, place: object, name: str) -> float:
    """Parses `text` as a finite number. `place` and `name` are for the message if it is none."""
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    found = "missing" if text is None else f"{text!r:.40}"
    raise UserError(f"{place}: {name} is {found}. Write a number there, such as 12.5.")
