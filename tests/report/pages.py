"""Opens a report's page in Chromium, at a given width."""

import json
import tempfile
from pathlib import Path

import pytest

from hedgerow.export.targets import browser

WIDTHS = {"phone": 360, "desktop": 1280}
needs_chromium = pytest.mark.skipif(not browser.find(), reason="there is no Chromium")

_SCRIPT = """export default async () => {
  const answers = {};
  for (const [name, width] of Object.entries(%s)) {
    const frame = document.createElement("iframe");
    Object.assign(frame, { src: "page.html", width, height: 740, style: "border: 0" });
    await new Promise((loaded) => { frame.onload = loaded; document.body.append(frame); });
    const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
    const boxes = [page.documentElement, ...all(".scroll:not(.grid)")];
    const overflows = boxes.filter((box) => box.scrollWidth > box.clientWidth + 1).length;
    const openFirstPicture = () => {
      const picture = all(".pictures img").find((each) => each.checkVisibility());
      picture.click();
      const widths = [picture.width, page.querySelector("dialog[open] img").width];
      page.querySelector("dialog").click();
      return widths;
    };
    answers[name] = { overflows, ...(await (async () => { %s })()) };
  }
  return answers;
};"""


def inspect(page, script):
    """What `script` returns at each of `WIDTHS`, with how many boxes `overflows` counts.

    The script has the document as `page`, `all(selector)`, and `openFirstPicture()`, which gives
    the picture's width on the page and once it is open.
    """
    with tempfile.TemporaryDirectory() as empty:
        files = {"page.html": Path(page).read_bytes()}
        return browser.run(Path(empty), _SCRIPT % (json.dumps(WIDTHS), script), files)
