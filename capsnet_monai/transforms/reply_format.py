"""The format in which MONAI Label sends a mask."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from monai.transforms import Transform


class ChooseReplyFormatd(Transform):
    """Give a request that names no ``result_extension`` the input's, if it is among ``endings``, and else their first.

    Label would always take the input's: a JPEG blurs the values, and it cannot write MGZ or DICOM. A case that does
    not come from Label has no ``image_path``, and stays as it is.
    """

    def __init__(self, endings: Sequence[str]) -> None:
        self.endings = list(endings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if "image_path" not in data or data.get("result_extension"):
            return dict(data)
        ending = next(filter(data["image_path"].lower().endswith, self.endings), self.endings[0])
        return {**data, "result_extension": ending}
