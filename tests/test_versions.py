import pytest

from hedgerow import versions
from hedgerow.errors import UserError


def rename(values):
    values["inner"]["new"] = values["inner"].pop("old")


def double(values):
    values["inner"]["new"] *= 2


KIND = versions.Kind((rename, double))


@pytest.mark.parametrize(("version", "inner"), [(1, {"old": 2}), (2, {"new": 2}), (3, {"new": 4})])
def test_each_version_takes_the_steps_after_its_own(version, inner):
    stored = {"inner": dict(inner), "format_version": version}
    assert KIND.upgrade(stored, "a.json") == {"format_version": 3, "inner": {"new": 4}}
    assert stored == {"inner": inner, "format_version": version}


def test_a_later_version_is_refused():
    with pytest.raises(UserError, match=r"a\.json is of a later release.* Upgrade hedgerow"):
        KIND.upgrade({"format_version": 4}, "a.json")


@pytest.mark.parametrize("version", [None, 0, -1, True, 1.0, "1", [1]])
def test_a_senseless_version_is_refused(version):
    with pytest.raises(UserError, match=r"a\.json .* no release writes"):
        KIND.upgrade({"format_version": version}, "a.json")
