"""PNG files that pillow does not write."""

import struct
import zlib


def png_that_claims(width, height, bits=8, colour_type=0, lines=b""):
    chunks = [b"IHDR" + struct.pack(">IIBBxxx", width, height, bits, colour_type)]
    chunks += [b"IDAT" + zlib.compress(lines), b"IEND"] if lines else [b"IDAT"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
