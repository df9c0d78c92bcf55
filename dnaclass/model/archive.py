"""The model file: a zip archive of one JSON document and NumPy arrays. Never a pickle.

Arrays are stored uncompressed and aligned, so that large ones can be mapped into memory.
"""

import json
import math
import mmap
import struct
import zipfile
import zlib
from typing import IO, Any

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.families.registry import families, methods
from dnaclass.formats.stored import BY_TAG, Stored
from dnaclass.runtime.arrays import Array

FORMAT = 2
MAX_UNPACKED_BYTES = 2 << 30  # beyond the file's own size
_DOCUMENT = "model.json"
_MAX_DOCUMENT_BYTES = 256 << 20
_LEAST_MAPPED_BYTES = 1 << 20
_MOST_CHECKED_BYTES = 64 << 20  # reading more would keep a small query from starting at once
_ALIGNMENT = 64
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the sizes of the name and the extra field
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HH")
_PADDING_ID = 0xD935  # as Android's zipalign writes it


class _Counting:
    """Given the chance, zipfile would seek back, which fails silently in a file open to append."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.flush, self.written = file, file.flush, 0

    def write(self, data: bytes) -> int:
        self._file.write(data)
        self.written += len(data)
        return len(data)


def write_archive(file: IO[bytes], model: Stored) -> None:
    arrays: dict[int, tuple[str, Array]] = {}  # by identity, so that a shared one is stored once

    def flatten(node: Any) -> Any:
        if isinstance(node, np.ndarray):
            return {"array": arrays.setdefault(id(node), (f"{len(arrays)}.npy", node))[0]}
        if isinstance(node, np.generic):
            return node.item()
        return {"tag": node.tag, "version": node.state_version, "state": node.state()}

    document = {"program": "dnaclass", "format": FORMAT, "model": model}
    out: Any = _Counting(file)
    with zipfile.ZipFile(out, "w") as archive:
        # ZipInfo's fixed date makes equal models equal files.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, default=flatten))
        for name, array in arrays.values():
            info = zipfile.ZipInfo(name)
            header = _LOCAL_HEADER.size + len(name) + _PADDING_FIELD.size + _ZIP64_FIELD_BYTES
            padding = -(out.written + header) % _ALIGNMENT
            info.extra = _PADDING_FIELD.pack(_PADDING_ID, padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def read_archive(path: str) -> Any:
    """Rebuild the tree, making only stored objects."""
    arrays: dict[str, Array] = {}

    def rebuild(node: Any) -> Any:
        if isinstance(node, list):
            return [rebuild(child) for child in node]
        if not isinstance(node, dict):
            return node
        if node.keys() == {"array"}:
            if (name := node["array"]) not in arrays:
                arrays[name] = _read_array(file, archive, archive.getinfo(name))
            return arrays[name]
        if node.keys() == {"tag", "version", "state"}:
            return _stored_type(path, node).restore(rebuild(node["state"]), node["version"])
        return {key: rebuild(child) for key, child in node.items()}

    try:
        with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
            return rebuild(_read_document(path, archive))
    except (DnaclassError, MemoryError):
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DnaclassError(f"cannot read the model {path}: {error.strerror}.") from error
    except Exception as error:  # damage can surface anywhere in zipfile, json or NumPy
        raise damaged(path, error) from error


def damaged(path: str, cause: Exception) -> DnaclassError:
    return DnaclassError(
        f"{path} is damaged or is no dnaclass model ({cause}). Train the model again."
    )


def _too_new(path: str, part: str) -> DnaclassError:
    return DnaclassError(f"{path} has {part}, from a newer dnaclass. Upgrade dnaclass.")


def _read_document(path: str, archive: zipfile.ZipFile) -> Any:
    size = sum(member.file_size for member in archive.infolist())
    if size - archive.start_dir > MAX_UNPACKED_BYTES:
        raise DnaclassError(
            f"{path} unpacks to {size:,} bytes, past the limit of {MAX_UNPACKED_BYTES:,} for a "
            "compressed model. Use the file as dnaclass wrote it."
        )
    if archive.getinfo(_DOCUMENT).file_size > _MAX_DOCUMENT_BYTES:
        raise ValueError("its description is too long")
    document = json.loads(archive.read(_DOCUMENT))
    if document["program"] != "dnaclass" or document["format"] < 1:
        raise ValueError("another program wrote it")
    if document["format"] > FORMAT:
        raise _too_new(path, f"model format {document['format']}")
    if document["format"] == 1:
        from dnaclass.model.migration import from_format_1

        return from_format_1(document["model"])
    return document["model"]


def _stored_type(path: str, node: dict[str, Any]) -> type[Stored]:
    for method in () if node["tag"] in BY_TAG else methods():
        if families(method) and node["tag"] in BY_TAG:  # importing a family defines its tags
            break
    if node["version"] > BY_TAG[node["tag"]].state_version:
        raise _too_new(path, f"version {node['version']} of its {node['tag']}")
    return BY_TAG[node["tag"]]


def _read_array(file: IO[bytes], archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
    with archive.open(info) as member:
        np.lib.format.read_magic(member)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
        header_size = member.tell()
    if math.prod(shape) * dtype.itemsize + header_size != info.file_size:
        raise ValueError(f"{info.filename} has the wrong size")
    if info.file_size >= _LEAST_MAPPED_BYTES and not (info.compress_type or is_fortran):
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        start = info.header_offset + _LOCAL_HEADER.size
        start += sum(_LOCAL_HEADER.unpack_from(whole, info.header_offset))
        content = whole[start : start + info.file_size]
        if not start % _ALIGNMENT:
            if len(content) <= _MOST_CHECKED_BYTES and zlib.crc32(content) != info.CRC:
                raise ValueError(f"{info.filename} has the wrong checksum")
            return np.frombuffer(content[header_size:], dtype).reshape(shape)
    with archive.open(info) as member:  # a seek would turn the checksum off
        return np.ascontiguousarray(np.lib.format.read_array(member, allow_pickle=False))
