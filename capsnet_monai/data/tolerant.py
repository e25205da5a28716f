"""A dataset in which a case that cannot be loaded does not stop the others."""

from typing import Any

from monai.data import Dataset

from capsnet_monai.errors import case_failure


class TolerantDataset(Dataset):
    """Each case keeps its image's path as ``input``. One that cannot be loaded has that and a failed ``result``."""

    def _transform(self, index: int) -> dict[str, Any]:
        source = str(self.data[index]["image"])
        try:
            return {**super()._transform(index), "input": source}
        except Exception as error:
            return {"input": source, "result": case_failure(source, error)}
