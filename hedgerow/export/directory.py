"""Replaces the files in an export's folder, so that it holds a whole export or none."""

import contextlib
import errno
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from hedgerow import loader
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import RunError, UserError
from hedgerow.inference import exports
from hedgerow.inference.exports import REPORT, Report
from hedgerow.io import outputs
from hedgerow.io.files import write_json, write_text, writing

CANDIDATES = ".candidates"
"""Where `compress` keeps its work, when it cannot keep it beside the export."""

RUNS, RUNS_MARK = "runs", outputs.AUTO_MARK
"""Where `auto` keeps its work, and the file in there that tells it from a user's own folder."""

_DRAFT = ".hedgerow-draft"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A file browser leaves these in any folder that it shows.
_BROWSERS_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")


def read_report(path: Path) -> Report | None:
    """Returns the report of the export in `path`. Another program's file of that name is none."""
    try:
        return exports.report_of(path)
    except exports.DamagedError:
        return None


def label_lines(names: Iterable[str]) -> str:
    """Returns the text of `labels.txt`: a line for each class, even if its name has line breaks."""
    return "".join(" ".join(name.splitlines()) + "\n" for name in names)


def list_files(path: Path) -> list[str]:
    """Lists the files in an export's folder, without hedgerow's working files."""
    return sorted(_files(path))


def write_params(config: ExperimentConfig, draft: Path, path: Path) -> None:
    """Writes `params.yaml`, with no local path in it, into the draft of the export at `path`."""
    write_text(draft / outputs.PARAMS, loader.dump_to_share(config, path.resolve()))


@contextlib.contextmanager
def publishing(export: Path, path: Path) -> Iterator[tuple[Path, Report]]:
    """Makes `path` a copy of `export`, with what the block adds to its folder and its report."""
    with replacing(path) as draft:
        shutil.copytree(export, draft, copy_function=_copy, dirs_exist_ok=True)
        write_params(loader.load(files=[export.resolve() / outputs.PARAMS]), draft, path)
        report = read_report(draft) or {}
        yield draft, report
        report["files"] = [name for name in list_files(draft) if name != REPORT]
        write_json(draft / REPORT, report)


def check_output(path: Path, source: Path, command: str) -> None:
    """Refuses an output in which `command` would replace its `source`, or another's result."""
    if path.resolve() == source.resolve():
        raise UserError(f"{path} is the model to read, and would be lost. Give another --output.")
    if (owner := _owner(path)) not in (None, command):
        raise UserError(
            f"{path} holds the result of `{owner}`, which would be lost. Give another --output."
        )
    check_replaceable(path)


def check_replaceable(path: Path) -> None:
    """Refuses an output that is not new, empty, or an earlier export with nothing added."""
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file. Give a folder as --output.")
    ours = _exported(path)
    # Not counted, since `--output=.` may be a home directory.
    if others := sorted(itertools.islice((n for n in _files(path) if n not in ours), 5)):
        raise UserError(
            f"{path} holds other files: {', '.join(others)}. Give a new folder as --output."
        )
    files = [path / name for name in _files(path)]
    for each in sorted({path, *files, *(file.parent for file in files)}):
        # The mode is asked too, since root may write anywhere.
        if each.exists() and not (os.access(each, os.W_OK) and each.stat().st_mode & 0o222):
            raise UserError(f"{each} is read-only. Make it writable, or give another --output.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, whose files become those of `path` only if the block ends well."""
    path = path.resolve()
    draft = path / _DRAFT
    with contextlib.ExitStack() as undo:
        for folder in reversed((path, *path.parents)):
            if not folder.exists():
                undo.callback(_remove_if_empty, folder)
        try:
            draft.mkdir(parents=True, exist_ok=True)
            # The lock is the system's, so a draft that nobody holds was left by a dead process.
            undo.enter_context(filelock.FileLock(draft / "lock").acquire(blocking=False))
        except filelock.Timeout:
            raise UserError(
                f"another process is exporting to {path}. Stop it, or give another --output."
            ) from None
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}. Give another --output.") from None
        _roll_back(path)
        undo.callback(shutil.rmtree, draft, ignore_errors=True)
        undo.callback(_roll_back, path)
        (draft / "new").mkdir()
        with _naming_final_paths(draft / "new", path):
            yield draft / "new"
        check_replaceable(path)
        _move_in(path)


@contextlib.contextmanager
def _naming_final_paths(draft: Path, path: Path) -> Iterator[None]:
    """Has a failure to write in `draft` name the place in `path`, since the draft is removed."""
    try:
        yield
    except RunError as error:
        error.args = (str(error).replace(str(draft), str(path)),)
        raise
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        with writing(Path(str(error.filename or path).replace(str(draft), str(path)))):
            raise


def _copy(source: str, target: str) -> None:
    with writing(Path(target)):
        shutil.copy2(source, target)


def _owner(path: Path) -> str | None:
    """The command, `auto` or `compress`, whose result, candidate or unfinished work is there."""
    report = read_report(path) or {}
    top = outputs.top_of(path.resolve()) if report else path
    if "auto" in report or (top / RUNS / RUNS_MARK).exists():
        return "auto"
    journals = top / outputs.JOURNAL, top / CANDIDATES / outputs.JOURNAL
    return "compress" if "compression" in report or any(map(Path.exists, journals)) else None


def _move_in(path: Path) -> None:
    """Swaps the draft's files for the folder's.

    The old report leaves first and the new one comes last, so no mixture passes as an export.
    """
    new, old = path / _DRAFT / "new", path / _DRAFT / "old"
    arriving = {entry.name for entry in new.iterdir()}
    leaving = {name.partition("/")[0] for name in _files(path)} | arriving
    old.mkdir()
    for name in sorted(leaving, key=lambda name: name != REPORT):
        if os.path.lexists(path / name):
            (path / name).rename(old / name)
    (path / _DRAFT / "cleared").touch()
    for name in sorted(arriving, key=lambda name: name == REPORT):
        (new / name).rename(path / name)


def _roll_back(path: Path) -> None:
    """Empties the draft. If `_move_in` was cut short, the earlier export comes back first."""
    new, old, cleared = (path / _DRAFT / name for name in ("new", "old", "cleared"))
    if old.exists() and (report := read_report(new)):
        if cleared.exists():
            for name in {name.partition("/")[0] for name in report["files"]}:
                if not os.path.lexists(new / name):
                    (path / name).rename(new / name)
            cleared.unlink()
        for entry in sorted(old.iterdir(), key=lambda entry: entry.name == REPORT):
            entry.rename(path / entry.name)
    cleared.unlink(missing_ok=True)
    for folder in (old, new):
        shutil.rmtree(folder, ignore_errors=True)


def _exported(path: Path) -> set[str]:
    """Lists the files that an export put in `path`, even one that was killed as it moved them."""
    names: set[str] = set()
    old, new = path / _DRAFT / "old", path / _DRAFT / "new"
    for folder in [path, old, new] if old.exists() else [path]:
        if report := read_report(folder):
            names |= {REPORT, *report["files"]}
    return names


def _files(path: Path) -> Iterator[str]:
    workplaces = {_DRAFT, CANDIDATES}
    if (path / RUNS / RUNS_MARK).exists():
        workplaces.add(RUNS)
    for file in path.rglob("*"):
        name = file.relative_to(path)
        is_file = not file.is_dir() or file.is_symlink()
        if is_file and name.parts[0] not in workplaces and file.name not in _BROWSERS_FILES:
            yield name.as_posix()


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
