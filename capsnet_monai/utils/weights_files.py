"""The files that a ``weights`` setting names: a file, a run's folder, or a list of them, which is an ensemble."""

from collections.abc import Sequence
from pathlib import Path

from capsnet_monai.errors import InputError
from capsnet_monai.utils.checksums import sha256
from capsnet_monai.utils.files import as_path

Weights = str | Path | Sequence[str | Path]
# What stands between the members' checksums in an ensemble's.
JOINER = "+"


def weights_file(weights: Weights) -> Path:
    """For a use that has no ensembles."""
    first, *others = given_files(weights)
    if others:
        raise InputError(f"one weights file is needed here, got {', '.join(map(str, [first, *others]))}")
    return first


def given_files(weights: Weights) -> list[Path]:
    """In the given order. They need not exist."""
    paths = [as_path(one) for one in (weights if isinstance(weights, list | tuple) else [weights])]
    if not paths:
        raise InputError("weights is an empty list; give at least one file")
    return [path / "model.pt" if path.is_dir() else path for path in paths]


def member_files(weights: Weights) -> list[Path]:
    """One file of each content, in the order of their checksums, so that the given order changes no sum."""
    files = given_files(weights)
    if len(files) == 1:  # a network may be built before its weights exist
        return files
    by_checksum = {sha256(existing(path)): path for path in sorted(files, reverse=True)}
    return [by_checksum[key] for key in sorted(by_checksum)]


def as_weights(weights: Weights) -> Path | list[Path]:
    """The one file, or an ensemble's members."""
    members = member_files(weights)
    return members if len(members) > 1 else members[0]


def weights_checksum(weights: Weights) -> str:
    return JOINER.join(map(sha256, member_files(weights)))


def existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path}: no such weights file")
    return path
