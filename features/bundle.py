"""A model bundle: ONNX and data files, listed with their checksums in a JSON manifest. It holds no code."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.errors import ChurnwatchError

FORMAT = 1
MANIFEST = "manifest.json"
MODEL = "model.onnx"
Task = Literal["churn-events", "churn-table", "complaint"]


class Manifest(msgspec.Struct, kw_only=True):
    format: int
    task: Task
    method: str
    version: str  # follows from the content, so the same model has the same version
    created: datetime
    files: dict[str, str]  # name to SHA-256
    inputs: dict[str, Any]  # how rows become the graph's input
    serving: dict[str, Any]  # how the graph's output is used
    training: dict[str, Any]  # the data and the measured quality


class _Versioned(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: dict[str, bytes]

    @classmethod
    def create(
        cls, task: Task, method: str, files: dict[str, bytes], *, inputs: Any, serving: Any, training: Any
    ) -> Self:
        """The three descriptions may be anything that msgspec writes as a JSON object."""
        inputs, serving, training = msgspec.json.decode(msgspec.json.encode([inputs, serving, training]))
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        manifest = Manifest(
            format=FORMAT,
            task=task,
            method=method,
            version=_version(task, checksums, inputs, serving),
            created=datetime.now(UTC).replace(microsecond=0),
            files=checksums,
            inputs=inputs,
            serving=serving,
            training=training,
        )
        return cls(manifest, files)

    @classmethod
    def load(cls, folder: Path, task: Task | None = None) -> Self:
        def read(name: str) -> bytes:
            try:
                return (folder / name).read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                raise ChurnwatchError(
                    f"{folder} is not a model bundle: it has no {name}. Make one with `churnwatch train`."
                ) from None

        return cls.read(read, str(folder), task)

    @classmethod
    def read(cls, read: Callable[[str], bytes], where: str, task: Task | None = None) -> Self:
        """Open and check a bundle whose files `read` returns by name."""
        remedy = "Copy it again from where it was trained, or train it again."
        text = read(MANIFEST)
        try:
            found = msgspec.json.decode(text, type=_Versioned).format
            if found != FORMAT:
                raise ChurnwatchError(
                    f"The bundle {where} has format {found}, and this release reads {FORMAT}. Upgrade churnwatch."
                )
            manifest = msgspec.json.decode(text, type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ChurnwatchError(f"The manifest of {where} is damaged: {error}. {remedy}") from None
        if task is not None and manifest.task != task:
            raise ChurnwatchError(f"The bundle {where} is a {manifest.task} model, and a {task} model is needed here.")
        if manifest.version != _version(manifest.task, manifest.files, manifest.inputs, manifest.serving):
            raise ChurnwatchError(f"The manifest of {where} was changed after training. {remedy}")
        files = {}
        for name, checksum in manifest.files.items():
            if Path(name).name != name:
                raise ChurnwatchError(f"The manifest of {where} names a file outside the bundle. {remedy}")
            files[name] = read(name)
            if hashlib.sha256(files[name]).hexdigest() != checksum:
                raise ChurnwatchError(f"{name} in {where} does not match its checksum. {remedy}")
        return cls(manifest, files)

    def contents(self) -> dict[str, bytes]:
        """Every file, the manifest last."""
        return self.files | {MANIFEST: msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n"}

    def save(self, folder: Path) -> None:
        """Write all files before any replaces an older one, so that a full disk leaves the older bundle whole."""
        folder.mkdir(parents=True, exist_ok=True)
        contents = self.contents()
        for name, content in contents.items():
            (folder / f".{name}.new").write_bytes(content)
        for name in contents:
            os.replace(folder / f".{name}.new", folder / name)


def _version(*content: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:12]


class ChurnGraph:
    """A churn model's ONNX graph: `features` (rows of float32, NaN where missing) to `probability` (one a row)."""

    def __init__(self, model: bytes) -> None:
        self._session = open_graph(model)

    def __call__(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        if not len(rows):
            return np.zeros(0, np.float32)
        return self._session.run(["probability"], {"features": rows})[0].reshape(-1)


def open_graph(model: bytes, threads: int = 1) -> Any:
    """An onnxruntime session. One thread by default, because workers scale by process."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
