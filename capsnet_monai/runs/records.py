"""What an output folder remembers of each case, so that a rerun does only what is missing or stale."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from capsnet_monai.errors import InputError
from capsnet_monai.runs.outputs import output_name, renewing_outputs
from capsnet_monai.tasks import find_task
from capsnet_monai.utils.checksums import checksum, sha256
from capsnet_monai.utils.files import as_path, read_json, remove_leftovers, write_text

Case = Mapping[str, Any]

FIELDS = {"fingerprint": str, "source": str, "outputs": dict, "result": dict, "overlay": str}


class Records:
    """A file for each finished case: what it was made from, its outputs' checksums, its result and its overlay.

    A record is written after the outputs, so a case that was cut short has none that fits.

    Args:
        fingerprint: of the run's weights and settings.
        keep_finished: if false, every case counts as stale.
    """

    def __init__(self, output_dir: str | Path, task: str, fingerprint: str, keep_finished: bool = True) -> None:
        self.output_dir = as_path(output_dir).absolute()
        self.folder = self.output_dir / ".capsnet_monai"
        self.mask_ending = find_task(task).formats.mask_ending
        self.fingerprint, self.keep_finished = fingerprint, keep_finished

    def current_result(self, found: Case) -> dict[str, Any] | None:
        """The recorded result of a case as it was found, unless it is missing or stale."""
        record = self._read(found) if self.keep_finished else {}
        with suppress(OSError):
            if (
                record.get("fingerprint") == self.fingerprint
                and all(sha256(self.output_dir / name) == written for name, written in record["outputs"].items())
                and record["source"] == _source_checksum(found)
            ):
                return dict(record["result"])
        return None

    def overlay(self, named: Case) -> str:
        return str(self._read(named).get("overlay", ""))

    def remove_leftovers(self, cases: Iterable[Case]) -> None:
        for folder in {self.output_dir, self.folder, *((self.output_dir / case["name"]).parent for case in cases)}:
            remove_leftovers(folder)

    def renewing(self, found: Case) -> AbstractContextManager[list[Path]]:
        """Guard the writing of a case's outputs; see :func:`renewing_outputs`."""
        recorded = self._read(found).get("outputs", {})
        return renewing_outputs(self.output_dir, {found["name"] + self.mask_ending: None, **recorded})

    def write(self, case: Case, outputs: Iterable[Path], overlay: str) -> None:
        """Record a finished case of a :class:`TolerantDataset`."""
        source = _source_checksum(case["found"])  # only now, so that a huge file is refused without being read
        if case["stamps"] != stamps(case["found"]):
            raise InputError(f"{case['input']}: it changed while it was being segmented")
        record = {
            "fingerprint": self.fingerprint,
            "source": source,
            "outputs": {output_name(self.output_dir, path): sha256(path) for path in outputs},
            "result": case["result"],
            "overlay": overlay,
        }
        write_text(self._path(case["found"]), json.dumps(record, default=lambda number: number.tolist()))

    def _path(self, found: Case) -> Path:
        return self.folder / f"{checksum(found['name'] + self.mask_ending)[:32]}.json"

    def _read(self, found: Case) -> dict[str, Any]:
        """A record that is absent or damaged is empty."""
        with suppress(InputError):
            record = read_json(self._path(found))
            if isinstance(record, dict) and all(isinstance(record.get(key), kind) for key, kind in FIELDS.items()):
                inside = not any(Path(name).anchor or ".." in Path(name).parts for name in record["outputs"])
                return record if inside and record["result"].get("status") in ("ok", "warning") else {}
        return {}


def stamps(found: Case) -> list[tuple[int, int]]:
    """The size and time of each input file that exists."""
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, filter(os.path.exists, _files(found)))]


def _files(found: Case) -> list[Path]:
    return [Path(file) for file in found.get("files") or [found["image"]]]


def _source_checksum(found: Case) -> str:
    """Of the files' names and content, but not of their folder, and of whatever else was noted about the case."""
    notes = {key: value for key, value in found.items() if key not in ("image", "files")}
    return checksum([notes, [(file.name, sha256(file)) for file in _files(found)]])
