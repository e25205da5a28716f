"""Progress bars, and lines above them."""

import sys
from collections.abc import Iterable
from typing import Any, TextIO

from tqdm import tqdm

from capsnet_monai.utils import processes


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A bar on a terminal, which vanishes at its end. Of several processes, the first shows its own share."""
    return tqdm(items, description, disable=None if processes.is_first() else True, leave=False, **options)


def tell(line: str, stream: TextIO | None = None) -> None:
    """Print above any progress bar, by default to stderr. What the stream cannot encode in a name is escaped."""
    stream = stream or sys.stderr
    encoding = stream.encoding or "utf-8"
    tqdm.write(line.encode(encoding, "backslashreplace").decode(encoding), stream)
