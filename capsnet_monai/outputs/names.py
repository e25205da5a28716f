"""Give each input of a run the name that it has in the output folder, or one that no other input has there."""

import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from capsnet_monai.outputs.bids import other_bids_names
from capsnet_monai.outputs.claims import Claim, Claims, folded
from capsnet_monai.outputs.identities import is_same_input, recognise
from capsnet_monai.readers.formats import BIDS_MASKS, SEGMENTATIONS


def assign_names(
    asked: Sequence[Claim], planned: Collection[int], known: Sequence[Claim], output_dir: Path
) -> list[Claim]:
    """The claim of each input. All jobs try the same names in the same order, so they agree whichever comes first.

    Args:
        asked: for each input, a claim on its ``wanted`` name, under a ``name`` that no other has.
        planned: the indices of those that will be segmented. The others keep their names free, but claim none.
    """
    claims, matches = Claims(output_dir), recognise(asked, known, output_dir)
    wanted = {folded(claim.wanted) for index, claim in enumerate(asked) if index not in matches}
    taken = {folded(claim.name) for claim in matches.values()}
    for index, new in enumerate(asked):
        if index in matches:
            continue
        for name in _names(new, claims):
            candidate = replace(new, name=name)
            if folded(name) in taken or (name != new.wanted and folded(name) in wanted):
                continue
            # Files first: a job claims a name before it writes under it.
            is_occupied, owner = _is_occupied(candidate, output_dir), claims.get(candidate.mask)
            if not owner and not is_occupied:
                owner = claims.stake(candidate) if index in planned else candidate
            if owner and is_same_input(new, owner):
                matches[index] = owner
                taken.add(folded(name))
                break
    return [matches[index] for index in range(len(asked))]


def _names(new: Claim, claims: Claims) -> Iterator[str]:
    yield new.wanted
    owner, subject = claims.get(new.wanted + new.ending), new.participant["subject"]
    if new.ending == BIDS_MASKS.mask_ending:
        is_same_subject = bool(subject) and (not owner or owner.participant["subject"] == subject)
        yield from other_bids_names(new.wanted, is_same_subject)
    if owner and (folder := _differing_folder(new.input, owner.input)):
        yield f"{new.wanted}_{folder}"
    yield from (f"{new.wanted}_{number}" for number in itertools.count(2))


def _differing_folder(own: str, other: str) -> str:
    """B for subjects/B/mri/orig.mgz beside subjects/A/mri/orig.mgz."""
    pairs = itertools.zip_longest(Path(own).parts[1:-1], Path(other).parts[1:-1])
    folder = next((mine for mine, theirs in pairs if mine != theirs), None) if other else None
    return (folder or "")[:30]


def _is_occupied(candidate: Claim, output_dir: Path) -> bool:
    """``find_scans`` has seen to it that a wanted name replaces no input and no one else's image, except in BIDS."""
    mask = output_dir / candidate.mask
    if candidate.name == candidate.wanted:
        return candidate.ending == BIDS_MASKS.mask_ending and BIDS_MASKS.is_foreign_image(mask)
    return os.path.lexists(mask) or os.path.lexists(output_dir / (candidate.name + SEGMENTATIONS.mask_ending))
