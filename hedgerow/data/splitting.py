"""Divides a data set into training, validation and test images, so that no score is flattered."""

import collections
import logging
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from hedgerow.configs.task import TaskConfig
from hedgerow.data import earlier_runs, hold_out, leaks, secrecy, stated_groups
from hedgerow.data.division import Division
from hedgerow.data.given import GivenSplits
from hedgerow.data.members import SPLITS, TEST, TRAIN, VALIDATION, Member, members_of, with_digests
from hedgerow.data.readers.split_names import split_name
from hedgerow.data.split_file import Entry, SplitFile
from hedgerow.errors import UserError

logger = logging.getLogger(__name__)

ClassesOf = Callable[[Sequence[Member]], list[Collection[Hashable]]]
_Classes = Mapping[Member, Collection[Hashable]]


def divide(
    config: TaskConfig,
    given: GivenSplits,
    classes_of: ClassesOf,
    earlier: Sequence[SplitFile],
    scores_all_new: bool,
) -> Division:
    """Groups the images, leaves out the copies that would leak, and holds out what is needed.

    Args:
        config: The task's keys.
        given: The splits that the data has.
        classes_of: Tells which classes each member shows.
        earlier: The splits of the runs that this one learns from. Their images keep their splits.
        scores_all_new: Whether to hold out every new image that its source puts in no split.
    """
    division = _grouped(_as_given(given), config, earlier, scores_all_new)
    own_validation = set(division.splits[VALIDATION])
    divided = {member.part.source for member in own_validation}
    unsplit = [member for member in division.members(TRAIN) if member.part.source not in divided]
    _keep_earlier_splits(division, [entry for run in earlier for entry in run.seen()], config)
    leaks.leave_out_copies(division, config)
    in_use = division.members(TRAIN, VALIDATION)
    unsplit = list(filter(set(in_use).__contains__, unsplit))
    if scores_all_new and not config.validation_data.input_path:
        _hold_all_new(division, unsplit)
    elif config.validation_fraction and not config.validation_data.input_path:
        has_own = not own_validation.isdisjoint(in_use)
        pool = _with_lacking_classes(division, unsplit, classes_of) if has_own else in_use
        _hold_out(division, dict(zip(pool, classes_of(pool), strict=True)), config)
    leaks.note_what_is_shared(division)
    return division


def _as_given(given: GivenSplits) -> dict[str, list[Member]]:
    """Returns the data's own splits, without one that lies inside the training split."""
    splits = {split: members_of(given.parts(split)) for split in SPLITS}
    if split_name(given.params(TRAIN).split) != TRAIN:
        trained = {member.record.name for member in splits[TRAIN]}
        for split in (VALIDATION, TEST):
            is_inside = all(member.record.name in trained for member in splits[split])
            if is_inside and not given.params(split).input_path:
                splits[split] = []
    return splits


def _grouped(
    splits: dict[str, list[Member]],
    config: TaskConfig,
    earlier: Sequence[SplitFile],
    is_only_scored: bool,
) -> Division:
    """Groups by `task.group_by`, or if that is `auto`, by an earlier run's rule."""
    members = with_digests(list(dict.fromkeys(m for own in splits.values() for m in own)))
    inherited = earlier_runs.group_rules(earlier, members)
    rule = inherited[0] if inherited and config.group_by == "auto" else config.group_by
    stated = stated_groups.assign(members, rule)
    division = Division(splits, rule, config.max_unreadable_fraction)
    if rule in ("auto", "none") or is_only_scored:
        return division
    # An earlier run may have been trained on quite other data.
    if stated or rule not in inherited:
        stated_groups.check_coverage(members, stated, rule)
    if ungrouped := sum(not member.stated_group for member in members):
        division.note(f"task.group_by={rule} gives {ungrouped} of {len(members)} images no group.")
    return division


def _keep_earlier_splits(division: Division, entries: Sequence[Entry], config: TaskConfig) -> None:
    """Moves each image that an earlier run had into the split that it had there."""
    splits = division.splits
    known = earlier_runs.splits_of(division.members(), entries)
    # A split with a path of its own is as the user names it now, and so is one that is not wanted.
    kept = [TRAIN]
    if not config.validation_data.input_path and (splits[VALIDATION] or config.validation_fraction):
        kept.append(VALIDATION)
    if not config.test_data.input_path:
        kept.append(TEST)
    division.earlier = {member: split for member, split in known.items() if split in kept}
    # The user may validate on the test data.
    in_both = set(splits[VALIDATION]) & set(splits[TEST])
    for source in SPLITS:
        for goal in (split for split in kept if split != source):
            moving = [member for member in splits[source] if division.earlier.get(member) == goal]
            if source in kept:
                moving = [member for member in moving if goal == TRAIN or member not in in_both]
                division.move(moving, source, goal)
            elif goal == TRAIN and len(moving) < len(splits[source]):
                division.leave_out(moving, source, "copy")
            elif goal == TRAIN and moving:
                division.note(f"An earlier run trained on all the {source} images.")
    if trained := sum(split == TRAIN for split in known.values()):
        logger.info(
            "%d image(s), or their like, have been trained on, and are not scored.", trained
        )


def _hold_all_new(division: Division, members: Sequence[Member]) -> None:
    trained = {member.group for member, split in division.earlier.items() if split == TRAIN}
    new = [each for each in members if each not in division.earlier and each.group not in trained]
    division.move(new, TRAIN, VALIDATION)


def _with_lacking_classes(
    division: Division, members: Sequence[Member], classes_of: ClassesOf
) -> list[Member]:
    """Returns the members whose group shows a class that the validation data does not."""
    if not members:
        return []
    scored = set().union(*classes_of(division.splits[VALIDATION]))
    own = zip(members, classes_of(members), strict=True)
    lacking = {member.group for member, classes in own if not scored.issuperset(classes)}
    return [member for member in members if member.group in lacking]


def _hold_out(division: Division, pool: _Classes, config: TaskConfig) -> None:
    """Moves whole groups of `pool`, which has each member's classes, to validation."""
    # Under privacy, no image may decide whether another is trained on.
    if not pool or secrecy.has_private_data(config):
        return
    _cut_large_groups(division, pool)
    groups: dict[int | None, hold_out.Group] = {}
    for index, (member, classes) in enumerate(pool.items()):
        lot = hold_out.lot(member.record, index, config.validation_seed)
        group = groups.setdefault(member.group, hold_out.Group(0, collections.Counter(), lot))
        group.size += 1
        group.classes.update(sorted(classes, key=str) or [None])
        if member in division.earlier and group.is_held is not False:
            group.is_held = division.earlier[member] == VALIDATION
    hold_out.draw(list(groups.values()), config.validation_fraction)
    held = [each for each in pool if each not in division.earlier and groups[each.group].is_held]
    division.move(held, TRAIN, VALIDATION)
    if division.splits[VALIDATION] or not round(config.validation_fraction * len(pool)):
        return
    if division.earlier:
        division.note("No image is held out, since the first weights were trained on them.")
    elif division.groups.is_stated[division.rows(pool)].any():
        raise UserError(
            f"task.group_by={division.group_by} makes {len(groups)} group(s), and none can be held "
            "out without taking a class from training. Give a rule that makes smaller groups, or "
            "give validation data."
        )
    else:
        division.note(
            f"No image is held out: the {len(pool)} images make only {len(groups)} group(s) of "
            "copies and frames. Add other images, or if they are unrelated, set task.group_by=none."
        )


def _cut_large_groups(division: Division, pool: _Classes) -> None:
    labels = [None if each.record.label is None else frozenset(pool[each]) for each in pool]
    found = hold_out.stretches(division.groups, division.rows(pool), labels)
    for number, rows in enumerate(found, division.groups.numbers.max() + 1):
        for row in rows:
            division.by_row[row].group = int(number)
    if found:
        division.note(
            f"{sum(map(len, found))} images come from one video or scene, which is nearly all of "
            "the data or of a class. Whole stretches of it are held out. So the validation score "
            "tells how the model does on more of that recording, and another one may score far "
            "lower. Add images from other recordings."
        )
