import contextlib
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from hedgerow.errors import UserError
from hedgerow.export import directory


def fill(folder, text, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    (folder / "report.json").write_text(
        json.dumps({"format_version": 1, "format": "onnx", "files": names})
    )


def write(path, text, *names):
    directory.check_replaceable(path)
    with directory.replacing(path) as draft:
        fill(draft, text, *names)


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_text()
        for path in folder.rglob("*")
    }


@pytest.fixture
def earlier(tmp_path):
    write(tmp_path / "out", "old", "model.tflite", "samples/0", "samples/1")
    return tmp_path / "out"


def test_the_folder_itself_stays_and_its_parent_is_not_touched(earlier, monkeypatch):
    monkeypatch.chdir(earlier)
    before = earlier.stat().st_ino, earlier.parent.stat().st_mtime_ns
    (earlier / ".DS_Store").write_text("a browser's")
    write(Path(), "new", "model.onnx", "samples/0")
    assert (earlier.stat().st_ino, earlier.parent.stat().st_mtime_ns) == before
    assert set(contents(Path())) == {
        ".DS_Store",
        "model.onnx",
        "report.json",
        "samples",
        "samples/0",
    }


@pytest.mark.parametrize("name", [".", "model.tflite", "report.json", "samples"])
def test_a_read_only_export_is_kept(name, earlier):
    before = contents(earlier)
    (earlier / name).chmod(0o555)
    with pytest.raises(UserError, match="is read-only"):
        write(earlier, "new", "model.onnx")
    assert contents(earlier) == before


def test_a_failure_leaves_not_even_the_folders_that_it_made(tmp_path):
    with pytest.raises(KeyboardInterrupt), directory.replacing(tmp_path / "a" / "b") as draft:
        fill(draft, "new", "model.onnx")
        raise KeyboardInterrupt
    assert not contents(tmp_path)


def test_a_file_that_appears_meanwhile_is_not_lost(earlier):
    with pytest.raises(UserError, match="holds other files"), directory.replacing(earlier) as draft:
        fill(draft, "new", "model.onnx")
        (earlier / "model.onnx").write_text("mine")
    assert contents(earlier)["model.onnx"] == "mine"


def test_a_second_export_to_one_folder_is_refused_and_harms_nothing(tmp_path):
    with directory.replacing(tmp_path) as draft:
        fill(draft, "first", "model.onnx")
        with pytest.raises(UserError, match="another process is exporting"):
            write(tmp_path, "second", "model.onnx")
    assert contents(tmp_path)["model.onnx"] == "first"


def test_a_stop_or_a_kill_at_any_move_costs_no_export(earlier, tmp_path, monkeypatch):
    before, rename = contents(earlier), os.rename
    for stop_at in itertools.count():
        moves, killed = itertools.count(), tmp_path / f"killed{stop_at}"

        def stopping(source, target, moves=moves, stop_at=stop_at, killed=killed):
            if next(moves) == stop_at:
                shutil.copytree(earlier, killed)  # As a kill would leave it.
                raise KeyboardInterrupt
            rename(source, target)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(os, "rename", stopping)
            write(earlier, "new", "model.onnx", "samples/0")
            break
        assert contents(earlier) == before
        assert (directory.read_report(killed) is None) == (stop_at > 0)
        directory.check_replaceable(killed)
        with pytest.raises(KeyboardInterrupt), directory.replacing(killed):
            raise KeyboardInterrupt
        assert contents(killed) == before
    assert stop_at == 6


def test_a_line_break_in_a_name_shifts_no_class():
    assert directory.label_lines(["a\r\nb", "c\u2028d", "e"]).splitlines() == ["a b", "c d", "e"]
