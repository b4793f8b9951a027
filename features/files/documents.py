"""JSON: one record a line, or whole documents and arrays of them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json

from churnwatch.features.files.chunk import BadRow, Chunk, FileError, column_of
from churnwatch.features.files.text import blocks

Flatten = Callable[[dict[str, Any]], dict[str, Any]]
_MAX_KEYS = 2000
_SPREAD_OVER_LINES = re.compile(rb"\s*(\[\s*[{\]]|\{[ \t]*\n)")
_BETWEEN_DOCUMENTS = re.compile(r"[\s,\[\]]*")
_decode = msgspec.json.Decoder().decode


def read_json(path: Path, encoding: str, flatten: Flatten | None = None) -> Iterator[Chunk]:
    text = blocks(path, encoding)
    first = next(text, (1, b""))
    if _SPREAD_OVER_LINES.match(first[1]):
        documents = _documents(path, b"".join(block for _, block in chain([first], text)).decode())
        while part := list(islice(documents, 50_000)):
            yield chunk_of([document for _, document in part], [line for line, _ in part], flatten)
        return
    types: dict[str, pa.DataType] = {}  # learnt from the blocks so far, so that Arrow can read the next
    for line, block in chain([first], text):
        if (table := _regular(block, types)) is not None:
            yield Chunk(table, np.arange(line, line + len(table)), sparse=True)
            continue
        lines = block.split(b"\n")[:-1]
        chunk = parse_lines(lines, range(line, line + len(lines)), flatten)
        for field in () if flatten else chunk.table.schema:
            fits = field.type == pa.null() or (field.type, types.get(field.name)) == (pa.int64(), pa.float64())
            types[field.name] = types.get(field.name, field.type) if fits else field.type
        yield chunk


def read_small_files(paths: Sequence[Path], encoding: str, flatten: Flatten) -> tuple[Chunk, list[int]]:
    """The documents of several files as one chunk, numbered from 0, and the line of each in its own file."""
    texts = ((path, b"".join(block for _, block in blocks(path, encoding)).decode()) for path in paths)
    found = [entry for path, text in texts for entry in _documents(path, text)]
    return chunk_of([document for _, document in found], range(len(found)), flatten), [line for line, _ in found]


def parse_lines(lines: Sequence[bytes], numbers: Sequence[int], flatten: Flatten | None = None) -> Chunk:
    documents, kept, bad = [], [], []
    for number, line in zip(numbers, lines, strict=True):
        try:
            documents.append(parse_document(line))
            kept.append(number)
        except ValueError as error:
            if line.strip():
                bad.append(BadRow(number, str(error), line.decode(errors="replace")))
    chunk = chunk_of(documents, kept, flatten)
    chunk.unreadable += bad
    return chunk


def parse_document(text: bytes) -> Any:
    try:
        return _decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        reason = re.sub(r" \(byte \d+\)", "", str(error))
    try:
        document = json.loads(text.decode("utf-8-sig"))  # Python writes NaN for a missing number, which is not JSON
        msgspec.json.encode(document)
    except (ValueError, RecursionError):
        raise ValueError(f"not JSON ({reason})") from None
    return document


def chunk_of(documents: Sequence[Any], lines: Sequence[int], flatten: Flatten | None = None) -> Chunk:
    """Decoded records as columns."""
    bad = []
    if set(map(type, documents)) - {dict}:
        pairs = list(zip(lines, documents, strict=True))
        bad = [BadRow(line, "not a JSON object", item) for line, item in pairs if not isinstance(item, dict)]
        lines = [line for line, item in pairs if isinstance(item, dict)]
        documents = [item for item in documents if isinstance(item, dict)]
    records = list(map(flatten, documents)) if flatten else documents
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if len(names) > _MAX_KEYS:  # keys that are really data must not crowd out the fields
        names = [name for name, _ in Counter(chain.from_iterable(records)).most_common(_MAX_KEYS)]
    columns = {name: column_of([record.get(name) for record in records]) for name in names}
    return Chunk(pa.table(columns), np.array(lines, np.int64), bad, sparse=True)


def _regular(block: bytes, types: dict[str, pa.DataType]) -> pa.Table | None:
    """The block as a table, if each of its lines is a flat object with known keys and types."""
    if not types or not block.startswith(b"{"):
        return None
    schema = pa.schema({name: pa.string() if pa.types.is_null(kind) else kind for name, kind in types.items()})
    try:
        table = arrow_json.read_json(
            pa.BufferReader(block),
            arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return table if len(table) == block.count(b"\n") else None


def _documents(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, 0
    while (start := _BETWEEN_DOCUMENTS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        try:
            document, end = decoder.raw_decode(text, start)
            msgspec.json.encode(document)  # refuses half of a surrogate pair
        except (ValueError, RecursionError) as error:
            raise FileError(path, f"this is not JSON ({error}).", getattr(error, "lineno", line)) from None
        yield line, document
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise FileError(path, "the JSON array is never closed, so the file may be cut short.")
