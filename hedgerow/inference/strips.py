"""Resizes an image on several threads, to the very pixels that one call to Pillow gives.

Beside a small model that runs on every core, resizing on one would take much of the time.
"""

import itertools
import math
import threading

from PIL import Image

from hedgerow.inference.images import Size

_BILINEAR = Image.Resampling.BILINEAR
# For fewer, starting a thread takes a good part of the time that it saves.
_PIXELS_PER_THREAD = 75_000
# Pillow resizes the width first, as strips do, unless an image is about twice as tall as wide.
_TALLEST = 1.5


def paste_resized(image: Image.Image, size: Size, canvas: Image.Image, threads: int) -> None:
    """Puts `image` in the top left corner of `canvas` at `size`, which has the image's shape."""
    # Strips part only where a row of the result starts on a row of the image.
    bands = math.gcd(image.height, size[1])
    count = min(threads, bands, image.width * image.height // _PIXELS_PER_THREAD)
    if count < 2 or image.height > _TALLEST * image.width:
        canvas.paste(image.resize(size, _BILINEAR))
        return
    rows, resized_rows = image.height // bands, size[1] // bands
    reach = math.ceil(rows / resized_rows) + 1
    strips = {}

    def resize(start: int, end: int) -> None:
        top, bottom = max(0, start * rows - reach), min(image.height, end * rows + reach)
        narrow = image.crop((0, top, image.width, bottom)).resize(
            (size[0], bottom - top), _BILINEAR
        )
        box = 0, start * rows - top, size[0], end * rows - top
        strips[start] = narrow.resize((size[0], (end - start) * resized_rows), _BILINEAR, box)

    spans = list(itertools.pairwise(bands * number // count for number in range(count + 1)))
    # Threads of their own and no pool, whose threads would not survive a server's fork.
    others = [threading.Thread(target=resize, args=span) for span in spans[1:]]
    for thread in others:
        thread.start()
    resize(*spans[0])
    for thread in others:
        thread.join()
    for start, _ in spans:
        canvas.paste(strips[start], (0, start * resized_rows))
