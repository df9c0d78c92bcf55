"""The model file: a zip archive of one JSON document and NumPy arrays. Never a pickle."""

import dataclasses
import json
import math
import zipfile
from collections.abc import Iterable
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.runtime.arrays import Array

FORMAT = 1
MAX_UNPACKED_BYTES = 2 << 30
_DOCUMENT = "model.json"
_MAX_DOCUMENT_BYTES = 256 << 20


def write_archive(file: IO[bytes], model: object) -> None:
    """Store a tree of dataclasses, dicts, lists, arrays and JSON scalars."""
    arrays: dict[str, Array] = {}

    def flatten(node: Any) -> Any:
        if isinstance(node, np.ndarray):
            arrays[name := f"{len(arrays)}.npy"] = node
            return {"array": name}
        if isinstance(node, np.generic):
            return node.item()
        fields = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        return {"type": type(node).__name__, "fields": fields}

    document = json.dumps(
        {"program": "dnaclass", "format": FORMAT, "model": model}, default=flatten
    )
    _check_size("the model", len(document) + sum(array.nbytes for array in arrays.values()))
    # Given the chance, zipfile would seek back, which fails silently in a file open for appending.
    unseekable: Any = SimpleNamespace(write=file.write, flush=file.flush)
    with zipfile.ZipFile(unseekable, "w") as archive:
        # ZipInfo's fixed date makes equal models equal files.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), document)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w") as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def read_archive(path: str, types: Iterable[type]) -> Any:
    """Rebuild the tree, making only objects of the given types."""
    constructors = {kind.__name__: kind for kind in types}

    def rebuild(node: Any) -> Any:
        if isinstance(node, list):
            return [rebuild(child) for child in node]
        if not isinstance(node, dict):
            return node
        if node.keys() == {"array"}:
            return _read_array(archive, node["array"])
        if node.keys() == {"type", "fields"}:
            return constructors[node["type"]](**rebuild(node["fields"]))
        return {key: rebuild(child) for key, child in node.items()}

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
            if archive.getinfo(_DOCUMENT).file_size > _MAX_DOCUMENT_BYTES:
                raise ValueError("its description is too long")
            document = json.loads(archive.read(_DOCUMENT))
            if document["program"] != "dnaclass" or document["format"] < 1:
                raise ValueError("another program wrote it")
            if document["format"] > FORMAT:
                raise DnaclassError(
                    f"{path} has model format {document['format']}, from a newer dnaclass; this "
                    f"one reads up to format {FORMAT}. Upgrade dnaclass."
                )
            return rebuild(document["model"])
    except DnaclassError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DnaclassError(f"cannot read the model {path}: {error.strerror}.") from error
    except Exception as error:  # damage can surface anywhere in zipfile, json or NumPy
        raise damaged(path, error) from error


def damaged(path: str, cause: Exception) -> DnaclassError:
    return DnaclassError(
        f"{path} is damaged or is no dnaclass model ({cause}). Train the model again."
    )


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize + member.tell() != archive.getinfo(name).file_size:
            raise ValueError(f"{name} has the wrong size")
    with archive.open(name) as member:  # a seek would turn the checksum off
        return np.ascontiguousarray(np.lib.format.read_array(member, allow_pickle=False))


def _check_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise DnaclassError(
            f"{name} unpacks to {size:,} bytes, past the limit of {MAX_UNPACKED_BYTES:,}. "
            "Train with a smaller -k or fewer classes."
        )
