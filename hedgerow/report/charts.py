"""Lays out the page's charts. The template draws them, so that it alone writes users' text."""

import base64
import dataclasses
import functools
import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

WIDTH, HEIGHT, LEFT, BOTTOM, MARGIN = 360, 200, 52, 24, 10
_MOST_POINTS = 400

Points = Sequence[tuple[float, float]]


@dataclasses.dataclass(frozen=True)
class Chart:
    title: str
    lines: dict[str, list[tuple[float, float]]]
    """Each line's points on the drawing."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    mark: float | None = None
    """Where an upright line crosses the drawing."""


def line_chart(title: str, series: Mapping[str, Points], in_view: Points = ()) -> Chart | None:
    """The axes span the series, and the points `in_view`, which are not drawn."""
    kept = {name: [p for p in points if math.isfinite(p[1])] for name, points in series.items()}
    if not any(kept.values()):
        return None
    spanned = [*in_view, *(point for points in kept.values() for point in points)]
    xs, ys = map(_ticks, zip(*spanned, strict=True))

    place = functools.partial(_place, xs=xs, ys=ys)
    return Chart(
        title,
        {
            name: [place(*point) for point in points[:: -1 - len(points) // _MOST_POINTS]]
            for name, points in kept.items()
        },
        [(place(x, 0)[0], f"{x:,.6g}") for x in xs],
        [(place(0, y)[1], f"{y:.4g}") for y in ys],
    )


def threshold_chart(
    name: str, curves: Mapping[str, Sequence[float | None]], chosen: float | None
) -> Chart:
    """Shares against evenly spaced thresholds, with both axes from 0 to 1."""
    lines = {
        figure: [
            _place(x, y, (0, 1), (0, 1))
            for x, y in zip(np.linspace(0, 1, len(ys)), ys, strict=True)
            if y is not None
        ]
        for figure, ys in curves.items()
    }
    ticks = [(_place(t, t, (0, 1), (0, 1)), f"{t:g}") for t in (0, 0.25, 0.5, 0.75, 1)]
    mark = None if chosen is None else _place(chosen, 0, (0, 1), (0, 1))[0]
    return Chart(
        name, lines, [(x, t) for (x, _), t in ticks], [(y, t) for (_, y), t in ticks], mark
    )


def _place(x: float, y: float, xs: Sequence[float], ys: Sequence[float]) -> tuple[float, float]:
    across = np.interp(x, (xs[0], xs[-1]), (LEFT, WIDTH - 2 * MARGIN))
    down = np.interp(y, (ys[0], ys[-1]), (HEIGHT - BOTTOM, MARGIN))
    return round(float(across), 1), round(float(down), 1)


def heat_map(counts: Sequence[Sequence[int]]) -> str:
    """A pixel for each cell, by its share of its row: blue on the diagonal, and red off it."""
    cells = np.array(counts, float)
    strength = np.sqrt(cells / np.maximum(cells.sum(axis=1, keepdims=True), 1))[..., None]
    ink = np.where(np.eye(len(cells), dtype=bool)[..., None], [37, 99, 235], [220, 38, 38])
    return data_url(Image.fromarray(np.uint8(255 + strength * (ink - 255))), "png")


def data_url(image: Image.Image, kind: str) -> str:
    image.save(encoded := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _ticks(values: Sequence[float]) -> list[float]:
    """A few round numbers that span `values`."""
    low, high = min(values), max(values)
    rough = (high - low) / 4 or abs(high) / 4 or 1
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first, last = math.floor(low / step), math.ceil(high / step)
    return [number * step for number in range(first, max(last, first + 1) + 1)]
