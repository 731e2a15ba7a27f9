"""Input past a stated limit is refused before the work that the limit is there to prevent."""

import pytest

from hedgerow import UserError
from hedgerow.configs import yaml_text


@pytest.mark.parametrize("text", ["a: [" + "1," * 990_000 + "]", "[" * 500], ids=["wide", "deep"])
def test_too_much_yaml_is_refused_before_it_is_built(text, monkeypatch):
    monkeypatch.setattr(yaml_text._Loader, "get_node", None)
    with pytest.raises(UserError, match="over the limit of 32 levels or 200,000 values"):
        yaml_text.parse(text, "a.yaml")


def test_yaml_at_the_limit_is_read(monkeypatch):
    monkeypatch.setattr(yaml_text, "MAX_VALUES", 5)
    assert yaml_text.parse("{a: 1, b: [2, 3]}", "a.yaml").value == {"a": 1, "b": [2, 3]}


@pytest.mark.parametrize(
    "line", ["  b:_1", "  b_: 1", "__b: 1", "  -_1", "  b: _1", " {a: 1, b:_1}"]
)
@pytest.mark.parametrize("encode", [str, str.encode])
def test_a_no_break_space_in_yaml_is_named(line, encode):
    with pytest.raises(UserError, match=r"a.yaml:2: there is a no-break space"):
        yaml_text.parse(encode(f"a:\n{line}\n".replace("_", "\u00a0")), "a.yaml")


def test_a_no_break_space_within_a_value_stays():
    assert yaml_text.parse("- a\u00a0b # c:\u00a0d", "a.yaml").value == ["a\u00a0b"]
