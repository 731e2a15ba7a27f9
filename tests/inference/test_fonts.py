"""Class names in any script are drawn as letters or as the class's number, and never as boxes."""

import functools
import unicodedata

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image

from hedgerow.inference import drawing, fonts
from hedgerow.inference.results import Classification, Detections, Segmentation
from hedgerow.inference.thresholds import Thresholds

IMAGE = Image.new("RGB", (200, 100))


@pytest.fixture(autouse=True)
def system_fonts(tmp_path, monkeypatch):
    """An empty folder takes the place of the system's, which leaves only Matplotlib's font."""
    monkeypatch.setattr(fonts, "_FOLDERS", [str(tmp_path)])
    for name in ("_installed", "_file_for", "_warn_once"):
        monkeypatch.setattr(fonts, name, functools.cache(getattr(fonts, name).__wrapped__))
    return tmp_path


def _pictures(name):
    names, one = ["other", name], np.array([1])
    results = (
        Classification(IMAGE, names, np.array([0.1, 0.9])),
        Segmentation(IMAGE, names, np.ones((100, 200), int)),
        Detections(IMAGE, names, np.array([[9, 30, 90, 90]]), one, one, Thresholds(0.5)),
    )
    return np.stack([result.draw() for result in results])


def _write_font(path, character):
    """Writes a font whose only glyph is a square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0)), pen.lineTo((0, 800)), pen.lineTo((800, 800)), pen.lineTo((800, 0))
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap({ord(character): "square"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.save(path)


@pytest.mark.parametrize(("first", "second"), ["éü", "жя", "αβ", "ệő"])
def test_different_letters_look_different(first, second):
    assert (_pictures(first) != _pictures(second)).any(axis=(1, 2, 3)).all()
    assert (_pictures(first) == _pictures(unicodedata.normalize("NFD", first))).all()


def test_a_name_that_no_font_has_is_drawn_as_its_number(system_fonts, caplog):
    (system_fonts / "damaged.ttf").write_text("no font")
    _write_font(system_fonts / "LastResort.ttf", "鱼")
    assert (_pictures("鱼") == _pictures("[1]")).all()
    assert caplog.text.count("Install a font") == 1
    assert drawing.with_caption(IMAGE, "a 鱼") == drawing.with_caption(IMAGE, "a ?")


def test_a_font_of_the_system_draws_the_name_even_if_it_has_no_digits(system_fonts):
    _write_font(system_fonts / "fish.ttf", "鱼")
    assert [part for part, _ in fonts.runs("鱼 0.90", 11)] == ["鱼", " 0.90"]
    assert (_pictures("鱼")[0, 4:10, 3:9] == 0).all()


def test_with_no_font_at_all_accents_are_dropped(monkeypatch):
    monkeypatch.setattr(fonts, "_installed", list)
    assert (_pictures("crème") == _pictures("creme")).all()
