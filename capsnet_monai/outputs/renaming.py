"""In BIDS a mask's name says whose it is, so it follows a scan that was renamed to another subject or session."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from capsnet_monai.data.naming import record_path
from capsnet_monai.outputs.bids import sidecars_of
from capsnet_monai.outputs.claims import Claim
from capsnet_monai.outputs.folder import OutputFolder
from capsnet_monai.outputs.records import InputFiles, size_of, write_record
from capsnet_monai.outputs.reviews import FIRST_READ


def follow_renamed_scans(folder: OutputFolder, own: Sequence[Claim], known: Sequence[Claim]) -> None:
    """Give each of the job's ``own`` cases that is new the outputs of a scan with its content that is gone."""
    masks = {claim.mask for claim in own}
    gone = [old for old in known if old.content and old.mask not in masks and not os.path.lexists(old.input)]
    for new in (new for new in own if gone and not new.content):
        with suppress(OSError):  # the case is then segmented anew
            alike = [old for old in gone if old.size == size_of(new.found) and (folder.path / old.mask).is_file()]
            content = InputFiles.of(new.found).content if alike else ""
            if old := next((old for old in alike if old.content == content), None):
                gone.remove(old)
                _move(folder, old, new)


def _move(folder: OutputFolder, old: Claim, new: Claim) -> None:
    """The mask moves in one step, and has a record under its name before and after."""
    if not (record := folder.record(old.mask)) or (folder.path / new.mask).exists():
        return
    names = {name: new.name + name.removeprefix(old.name) for name in record["outputs"]}
    write_record(folder.path, new.mask, record | {"outputs": {names[name]: record["outputs"][name] for name in names}})
    with suppress(FileNotFoundError):
        shutil.copy(folder.claims.folder_of(old.mask) / FIRST_READ, folder.claims.folder_of(new.mask))
    (folder.path / new.mask).parent.mkdir(parents=True, exist_ok=True)
    for name in (name for name in names if (folder.path / name).exists()):
        (folder.path / name).rename(folder.path / names[name])
    folder.claims.save(replace(new, size=old.size, content=old.content, former_inputs=[*old.former_inputs, old.input]))
    for path in (record_path(folder.path, old.mask), *sidecars_of(folder.path, old)):
        path.unlink(missing_ok=True)
    shutil.rmtree(folder.claims.folder_of(old.mask))
    with suppress(OSError):  # it holds other masks
        os.removedirs((folder.path / old.mask).parent)
