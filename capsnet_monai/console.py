"""Lines for the user."""

import sys
from typing import TextIO

from tqdm import tqdm


def tell(line: str, stream: TextIO | None = None) -> None:
    """Print above any progress bar, by default to stderr. What the stream cannot encode in a name is escaped."""
    stream = stream or sys.stderr
    encoding = stream.encoding or "utf-8"
    tqdm.write(line.encode(encoding, "backslashreplace").decode(encoding), stream)
