"""A text file as blocks of whole lines in UTF-8."""

import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from churnwatch.features.files.chunk import FileError

BLOCK_CHARACTERS = 4_000_000
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def blocks(path: Path, encoding: str) -> Iterator[tuple[int, bytes]]:
    """Each block, ending in a newline, with the number of its first line."""
    line = 1
    with path.open("rb") as file:
        compression = COMPRESSIONS.get(path.suffix.lower())
        stream = pa.CompressedInputStream(file, compression) if compression else file
        # Bytes that aren't text become surrogates, which `encode` then finds: that gives their line.
        reader = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        try:
            while text := reader.read(BLOCK_CHARACTERS) + reader.readline():
                block = text.removeprefix("\ufeff").encode()
                yield line, block if block.endswith(b"\n") else block + b"\n"
                line += block.count(b"\n")
        except UnicodeError as error:
            if isinstance(error, UnicodeEncodeError):
                line += error.object.count("\n", 0, error.start)
            remedy = "Name the file's encoding with --encoding, such as gbk, cp1252 or utf-16."
            raise FileError(path, f"this is not {encoding} text. {remedy}", line) from None
        except OSError as error:
            raise FileError(path, f"the file is damaged or cut short ({error}).") from None
