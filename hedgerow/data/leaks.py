"""Finds what the splits of a data set have in common, which would flatter its scores."""

from collections.abc import Hashable, Sequence

from hedgerow.configs.task import TaskConfig
from hedgerow.data import copies
from hedgerow.data.division import Division
from hedgerow.data.members import TEST, TITLES, TRAIN, VALIDATION, Member
from hedgerow.errors import some

# About one image in a hundred looks like another by chance.
_LEAST_SHARED = 0.03
# Where names alone would take more of the training data, they may be reused, as `frame_1` is.
_MOST_BY_NAME = 0.25


def leave_out_copies(division: Division, config: TaskConfig) -> None:
    """Drops the training images that are copies or siblings of a validation or test image."""
    trained, scored = division.splits[TRAIN], division.members(VALIDATION, TEST)
    if division.group_by == "none" or not scored:
        return
    # Under privacy, no other training image may decide whether one is used.
    is_private = config.differential_privacy_config is not None
    pairs = _by_pixels(trained, scored, division, exactly=is_private)
    pairs = _by_names(trained, scored, division, is_private) | pairs
    found = [member for member in trained if member in pairs and member not in division.earlier]
    # What the first weights have learnt from cannot be scored, so there the other one goes.
    unfit = {pairs[each] for each in pairs if each in division.earlier} - division.earlier.keys()
    if len(found) == len(trained):
        if config.validation_data.input_path or config.test_data.input_path:
            division.note("Every training image is also scored, so the scores mean little.")
            return
        division.note("The validation or test images repeat the training images, and are not used.")
        repeated = {member.group for member in found}
        found, unfit = [], {member for member in scored if member.group in repeated}
    for split in (VALIDATION, TEST):
        division.leave_out(
            [each for each in division.splits[split] if each in unfit], split, "copy"
        )
    if found:
        division.leave_out(found, TRAIN, "copy")
        division.note(
            f"{len(found)} training image(s) are copies of validation or test images, and are "
            "left out.",
            some((f"{each.record.name} of {pairs[each].record.name}" for each in found), 2),
        )


def note_what_is_shared(division: Division) -> None:
    """Notes the groups and images that lie in two of the splits which the user gave."""
    splits, is_sure = division.splits, division.groups.is_frame | division.groups.is_stated
    trained = {member.group for member in splits[TRAIN]}
    for split in (VALIDATION, TEST):
        shared = [member for member in splits[split] if member.group in trained]
        if is_sure[division.rows(shared)].any() or len(shared) > _LEAST_SHARED * len(splits[split]):
            division.note(
                f"{len(shared)} of the {len(splits[split])} {TITLES[split]} images share a video, "
                "burst or group with training images, which flatters that score.",
                some((member.record.name for member in shared), 2),
            )
    chosen_on = {member.image_digest for member in splits[VALIDATION]}
    if twice := [each.record.name for each in splits[TEST] if each.image_digest in chosen_on]:
        division.note(
            f"{len(twice)} test image(s) are also in the validation data.", some(twice, 2)
        )


def _by_pixels(
    trained: Sequence[Member], scored: Sequence[Member], division: Division, exactly: bool
) -> dict[Member, Member]:
    """Maps each of `trained` that is a copy of one of `scored` to that one."""
    originals = {member.image_digest: member for member in scored}
    if not exactly:
        found = copies.of(division.rows(scored), division.thumbnails, division.groups.scene_pairs)
        for row, original in found.items():
            originals.setdefault(division.by_row[row].image_digest, division.by_row[original])
    return {m: originals[m.image_digest] for m in trained if m.image_digest in originals}


def _by_names(
    trained: Sequence[Member], scored: Sequence[Member], division: Division, is_private: bool
) -> dict[Member, Member]:
    """Maps each of `trained` to one of `scored` that is named after the same original."""

    def families(members: Sequence[Member]) -> list[Hashable]:
        siblings = division.groups.siblings[division.rows(members)].tolist()
        return list(zip(siblings, map(_label, members), strict=True))

    originals = dict(zip(families(scored), scored, strict=True))
    own = zip(trained, families(trained), strict=True)
    pairs = {m: originals[family] for m, family in own if family in originals and m.image_hash}
    if is_private or len(pairs) <= _MOST_BY_NAME * len(trained):
        return pairs
    rows = division.rows(pairs), division.rows(pairs.values())
    are_alike = copies.have_like_colors(*rows, division.thumbnails)
    return {member: pairs[member] for member, alike in zip(pairs, are_alike, strict=True) if alike}


def _label(member: Member) -> Hashable:
    """Tells two photos of one name apart, where images have one class each."""
    label = member.record.label
    return None if label is None else (member.part.subset.classes or {}).get(label, label)
