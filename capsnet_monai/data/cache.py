"""A dataset that keeps its preprocessing on disk."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.data import PersistentDataset
from monai.data.utils import pickle_hashing
from monai.transforms import Compose

from capsnet_monai.data.channels import case_files
from capsnet_monai.errors import InputError
from capsnet_monai.models.weights import read_tensors, write_tensors
from capsnet_monai.readers.chest_labels import scr_masks
from capsnet_monai.readers.choice import source_files
from capsnet_monai.utils.checksums import source_checksum
from capsnet_monai.utils.files import as_path

# Taken at import, so that it is of the code that runs even if the package is upgraded meanwhile.
SOURCES = source_checksum()


class CachedCases(PersistentDataset):
    """Cases whose transforms, up to the first random one, run once. Their result must be plain tensors.

    Unlike its parent, it notices a changed file, such as a corrected label, and any change to this package's code. A
    kill leaves no broken entry.

    Args:
        mapped: read an entry only where it is used, which is quicker for a patch of a large volume.
    """

    def __init__(
        self, data: Sequence[Mapping[str, Any]], transform: Compose, cache_dir: str | Path, mapped: bool = False
    ) -> None:
        super().__init__(data, transform, cache_dir=None, hash_transform=pickle_hashing)
        self.folder, self.mapped = as_path(cache_dir), mapped

    def preprocessed(self, case: Mapping[str, Any]) -> dict[str, Any]:
        """Any case as it is before the first random transform."""
        return self._cachecheck(case)

    def _cachecheck(self, item_transformed: Mapping[str, Any]) -> dict[str, Any]:
        files: dict[str, Any] = {key: str(item_transformed[key]) for key in ("image", "label")}
        if len(channels := case_files(item_transformed)) > 1:
            files["channels"] = list(map(str, channels))
        parts = [part for file in (*channels, Path(files["label"])) for part in source_files(file)]
        sources = filter(os.path.exists, [*parts, *scr_masks(Path(files["label"])).values()])
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, sources)]
        key = pickle_hashing(repr((files, stamps, self.transform_hash, SOURCES))).decode()
        path = self.folder / f"{key}.pt"
        try:
            return dict(read_tensors(path, self.mapped))
        except InputError:  # not there yet
            case = dict(self._pre_transform(files))
            write_tensors(path, case)
            return case
