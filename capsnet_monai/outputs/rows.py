"""A case as the table and the report list it."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from capsnet_monai.data.participants import BIDS_SUBJECT, Participant, Participants
from capsnet_monai.outputs.claims import Claim
from capsnet_monai.outputs.folder import Finished, OutputFolder
from capsnet_monai.readers.formats import BIDS_MASKS

Row = dict[str, Any]


class Rows:
    """Beside the table's columns, a row has its ``name``, ``setup``, ``participant``, ``checksum`` and ``shape``."""

    def __init__(self, folder: OutputFolder) -> None:
        self.folder, self.participants = folder, Participants(folder.path)

    def finished(self, claim: Claim, case: Finished) -> Row:
        row = self.without_mask(claim, case.result, case.record.get("setup", claim.first_setup))
        row.update(mask=claim.mask, edited=case.correction is not None)
        return row | {"checksum": self.folder.checksum(claim, case), "shape": self.folder.shape(claim, case)}

    def without_mask(self, claim: Claim, result: Mapping[str, Any], setup: str = "") -> Row:
        made_with, person = self.folder.setups[setup or claim.setup], self._participant(claim)
        return {
            "input": claim.input,
            "name": claim.name,
            **result,
            "version": made_with.version,
            "weights_sha256": made_with.weights_for(result),
            "mask": "",
            "subject": person.subject,
            "session": person.session,
            "edited": False,
            "setup": setup or claim.setup,
            "participant": asdict(person),
        }

    def _participant(self, claim: Claim) -> Participant:
        """As the files say now, or as they said if the scans are out of reach."""
        if os.path.lexists(claim.input):
            person = self.participants.of(Path(claim.input), claim.listed_subject)
        else:
            person = Participant(**claim.participant)
        if not person.subject and claim.ending == BIDS_MASKS.mask_ending:
            person.subject = BIDS_SUBJECT.findall(claim.name)[0]
        self.participants.add_row(person, self.folder.path)
        return person
