"""The choice between int8 and float32, on made-up measurements."""

import time

import pytest

from hedgerow import RunError
from hedgerow.configs.auto import AutoOptions
from hedgerow.tuning.auto.journal import Journal, Plan, Result
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.auto.strategy import Auto
from tests import toy


@pytest.fixture
def made(toy_data, tmp_path, monkeypatch):
    def make(int8_ms, int8_drop, max_megabytes, float_drop=0):
        def export(_, plan, steps, precision):
            own = (int8_ms, 1e6, int8_drop) if precision == "int8" else (5, 4e6, float_drop)
            figures = dict(zip(("latency_ms", "bytes", "drop"), own, strict=True))
            return Result(**figures, precision=precision, max_drop=20, float32_latency_ms=5)

        monkeypatch.setattr(Auto, "_train", lambda *_: 1)
        monkeypatch.setattr(Auto, "_export", export)
        data, keys = [str(toy_data["classification"])], toy.overrides_for_auto("classification", 1)
        options = AutoOptions(data=data, max_megabytes=max_megabytes, params_override=[keys])
        starter = Starter(options, tmp_path)
        auto = Auto(starter, Journal(starter, time.monotonic()), tmp_path, None)
        plan = Plan(starter.design, "1")
        auto.journal.add(plan, auto.make(plan))
        return auto.best() and auto.best().result.precision

    return make


@pytest.mark.parametrize(
    ("int8_ms", "int8_drop", "max_megabytes", "published"),
    [
        (2, 0.5, None, "int8"),
        (2, 15, None, "float32"),
        (2, 15, 2, "int8"),
        (6, 0, None, "float32"),
        (6, 0, 2, "int8"),
        (2, 30, None, "float32"),
        (2, 30, 2, None),
    ],
)
def test_int8_needs_a_reason_and_must_pass_its_check(
    int8_ms, int8_drop, max_megabytes, published, made
):
    assert made(int8_ms, int8_drop, max_megabytes) == published


def test_a_broken_float_file_is_not_published_either(made):
    with pytest.raises(RunError, match="even in float32"):
        made(2, 30, None, float_drop=30)
