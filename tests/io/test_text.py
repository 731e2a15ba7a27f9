"""Bytes become the text that was saved, or are refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import UserError
from hedgerow.io import text


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=12),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_is_never_misread(saved, encoding):
    assert text.decode(saved.encode(encoding), "a.txt") == saved


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("saved", ["é", "ü\n", "ñu", "é,ü,ñ", "a.png;Größe", "5 €", "l\u2019été"])
def test_short_western_text_is_read(saved, encoding):
    assert text.decode(saved.encode(encoding), "a.txt") == saved


def test_utf8_that_looks_garbled_or_names_another_encoding_stays_utf8():
    saved = "# coding: cp1252\nÃ©Ã¼"
    assert text.decode(saved.encode(), "a.txt") == saved


def test_a_code_page_is_reported_once(tmp_path, caplog):
    for _ in range(2):
        text.decode("кошка".encode("cp1251"), tmp_path / "a.txt")
    assert caplog.text.count("a.txt is not UTF-8, so it is read as Windows-1252") == 1


@pytest.mark.parametrize(
    "content", [b"\0\0\x08\x03", "猫、犬".encode("shift_jis"), "cat".encode("utf-16-le")]
)
def test_other_bytes_are_refused_but_can_be_previewed(content):
    with pytest.raises(UserError, match=r"a\.txt is not text .* Save it as UTF-8"):
        text.decode(content, "a.txt")
    assert len(text.preview(content)) == len(content)


def test_padding_after_a_value_is_left_to_the_reader():
    assert text.decode(b"a.png,cat\0\0", "a.txt") == "a.png,cat\0\0"
