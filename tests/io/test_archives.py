import stat
import struct
import zipfile
from pathlib import Path

import pytest

from hedgerow.errors import UserError
from hedgerow.io import archives


@pytest.fixture
def pack(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def write(*entries, method=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
            for name, content in entries:
                archive.writestr(name, content)
        return tmp_path / "a.zip"

    return write


def _files(folder):
    found = (file for file in Path(folder).rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in found}


def _refused(path, message):
    with pytest.raises(UserError, match=f"a.zip.*{message}"):
        archives.unpacked(str(path))
    assert list(_files(path.parent)) == ["a.zip"]


def test_what_the_copy_lacks_is_unpacked_again(pack):
    path, expected = str(pack(("x/a", b"1"), ("x\\b", b"22"))), {"x/a": b"1", "x/b": b"22"}
    folder = archives.unpacked(path)
    assert _files(folder) == expected
    Path(folder, "x/b").unlink()
    assert _files(archives.unpacked(path)) == expected
    assert _files(archives.unpacked(str(pack(("x/a", b"2"))))) == {"x/a": b"2"}


def test_utf8_names_need_no_flag(pack):
    path = pack(("cafXX", b"1"))
    path.write_bytes(path.read_bytes().replace(b"cafXX", "café".encode()))
    assert list(_files(archives.unpacked(str(path)))) == ["café"]


@pytest.mark.parametrize("name", ["../b", "x/../../b", "..\\b", "{}/b", "C:\\b", "."])
def test_no_entry_leaves_the_folder(pack, tmp_path, name):
    _refused(pack(("a", b"1"), (name.format(tmp_path), b"2")), "would lie outside")


def test_links_twins_and_other_methods_are_refused(pack):
    link = zipfile.ZipInfo("b")
    link.external_attr = stat.S_IFLNK << 16
    _refused(pack((link, b"..")), "is a link")
    _refused(pack(("a", b"1"), ("./a", b"2")), "two different files")
    _refused(pack(("a", b"1"), method=zipfile.ZIP_BZIP2), "another method")
    _refused(pack(("x/" * 70 + "a", b"1")), "limit of 64 nested")
    _refused(pack(), "holds no files")


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_ENTRIES", 1, "2 entries, over the limit of 1"),
        ("MAX_BYTES", 1000, "200,000 bytes.*limit of 1,000"),
        ("SMALL_BYTES", 1000, "200,000 bytes"),
    ],
)
def test_past_a_limit_nothing_is_written(pack, monkeypatch, limit, value, message):
    monkeypatch.setattr(archives, limit, value)
    _refused(pack(("a", bytes(100_000)), ("b", bytes(100_000))), message)


def test_millions_of_entries_are_refused_before_they_are_listed(pack, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 0)
    content = bytearray((path := pack(("a", b"1"))).read_bytes())
    struct.pack_into("<QQ", content, content.rindex(b"PK\x06\x06") + 24, 10**7, 10**7)
    path.write_bytes(content)
    _refused(path, "10,000,000 entries")


def test_damage_leaves_nothing_behind(pack):
    path = pack(("a", b"1"), ("b", b"content"), method=zipfile.ZIP_STORED)
    whole = path.read_bytes()
    for damaged in (whole[:-30], whole.replace(b"content", b"changed"), b"<html>"):
        path.write_bytes(damaged)
        _refused(path, "not a whole zip archive")
