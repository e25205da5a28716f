"""A dataset in which a case that cannot be loaded does not stop the others."""

from collections.abc import Callable, Sequence
from typing import Any

from monai.data import Dataset

from capsnet_monai.errors import case_failure
from capsnet_monai.outputs.records import stamps
from capsnet_monai.runs.records import Records


class TolerantDataset(Dataset):
    """Each case keeps its image's path as ``input``, and its entry of ``data`` as ``found``.

    Two kinds have a ``result`` in place of an ``image``: one that cannot be loaded, and one that an earlier run has
    finished or the user has corrected, which is marked ``kept``.
    """

    def __init__(self, data: Sequence[dict[str, Any]], transform: Callable, records: Records) -> None:
        super().__init__(data, transform)
        self.records = records

    def _transform(self, index: int) -> dict[str, Any]:
        found = self.data[index]
        case = {"input": str(found["image"]), "found": found}
        try:
            if result := self.records.current_result(found):
                return {**case, "result": result, "kept": True}
            return {"stamps": stamps(found), **super()._transform(index), **case}
        except Exception as error:
            return {**case, "result": case_failure(case["input"], error)}
