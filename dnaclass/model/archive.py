"""The model file: a zip archive of one JSON document and NumPy arrays. Never a pickle.

Arrays are stored uncompressed, so that parts of a large one can be read alone.
"""

import io
import json
import math
import mmap
import os
import struct
import weakref
import zipfile
from typing import IO, Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from dnaclass.errors import DnaclassError
from dnaclass.io.stored import BY_TAG, Paged, Stored
from dnaclass.io.texts import as_array
from dnaclass.methods import define_tag
from dnaclass.runtime.arrays import Array

FORMAT = 3
MAX_UNPACKED_BYTES = 2 << 30  # beyond the file's own size
_DOCUMENT = "model.json"
_MAX_DOCUMENT_BYTES = 256 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the sizes of the name and the extra field


class _Counting:
    """Given the chance, zipfile would seek back, which fails silently in a file open to append."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.flush = file, file.flush

    def write(self, data: bytes) -> int:
        self._file.write(data)
        return len(data)


def write_archive(file: IO[bytes], model: Stored) -> None:
    arrays: dict[int, tuple[str, Array]] = {}  # by identity, so that a shared one is stored once

    def flatten(node: Any) -> Any:
        if isinstance(node, np.ndarray):
            return {"array": arrays.setdefault(id(node), (f"{len(arrays)}.npy", node))[0]}
        if isinstance(node, Paged):
            content = _bytes_of(node.whole())
            return {"paged": node.array, "checksums": _checksums(content)}
        if isinstance(node, np.generic):
            return node.item()
        return {"tag": node.tag, "version": node.state_version, "state": node.state()}

    document = {"program": "dnaclass", "format": FORMAT, "model": model}
    out: Any = _Counting(file)
    with zipfile.ZipFile(out, "w") as archive:
        # ZipInfo's fixed date makes equal models equal files.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, default=flatten))
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _checksums(content: memoryview) -> Array:
    starts = range(0, len(content), Paged.BLOCK_BYTES)
    return np.array([crc32(content[at : at + Paged.BLOCK_BYTES]) for at in starts], np.uint32)


def read_archive(path: str, content: bytes | None) -> Any:
    """Rebuild the tree, making only stored objects."""
    arrays: dict[str, Array] = {}

    def rebuild(node: Any) -> Any:
        if isinstance(node, list):
            return [rebuild(child) for child in node]
        if not isinstance(node, dict):
            return node
        if node.keys() == {"array"}:
            if (name := node["array"]) not in arrays:
                arrays[name] = _read_array(archive, archive.getinfo(name))
            return arrays[name]
        if node.keys() == {"paged", "checksums"}:
            if content or (info := archive.getinfo(node["paged"]["array"])).compress_type:
                return Paged(rebuild(node["paged"]))
            return _paged(path, file, archive, info, rebuild(node["checksums"]))
        if node.keys() == {"tag", "version", "state"}:
            return _stored_type(path, node).restore(rebuild(node["state"]), node["version"])
        return {key: rebuild(child) for key, child in node.items()}

    try:
        with (
            io.BytesIO(content) if content else open(path, "rb") as file,
            zipfile.ZipFile(file) as archive,
        ):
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
    model = document["model"]
    if document["format"] < FORMAT:
        from dnaclass.model.migration import from_format_1, from_format_2

        return from_format_2(from_format_1(model) if document["format"] == 1 else model)
    return model


def _stored_type(path: str, node: dict[str, Any]) -> type[Stored]:
    define_tag(node["tag"])
    if node["version"] > BY_TAG[node["tag"]].state_version:
        raise _too_new(path, f"version {node['version']} of its {node['tag']}")
    return BY_TAG[node["tag"]]


def _header(member: IO[bytes], info: zipfile.ZipInfo) -> tuple[tuple[int, ...], np.dtype[Any]]:
    np.lib.format.read_magic(member)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
    size = math.prod(shape) * dtype.itemsize + member.tell()
    if size != info.file_size or is_fortran or dtype.hasobject:
        raise ValueError(f"{info.filename} has the wrong size")
    return shape, dtype


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
    """zipfile checks the checksum at the member's end."""
    with archive.open(info) as member:
        array = np.empty(*_header(member, info))
        for start in range(0, array.nbytes, 1 << 20):
            _bytes_of(array)[start : start + (1 << 20)] = member.read(1 << 20)
    return array


def _paged(
    path: str, file: IO[bytes], archive: zipfile.ZipFile, info: zipfile.ZipInfo, checksums: Array
) -> Paged:
    with archive.open(info) as member:
        shape, dtype = _header(member, info)
        start = info.header_offset + _LOCAL_HEADER.size + member.tell()
    descriptor = os.dup(file.fileno())
    start += sum(_LOCAL_HEADER.unpack(os.pread(descriptor, _LOCAL_HEADER.size, info.header_offset)))
    memory = mmap.mmap(-1, max(1, size := math.prod(shape) * dtype.itemsize), mmap.MAP_PRIVATE)

    def read(first: int, stop: int) -> None:
        offset = first * Paged.BLOCK_BYTES
        if stop - first > 1 and hasattr(mmap, "MADV_HUGEPAGE"):  # for a lone block they cost more
            memory.madvise(mmap.MADV_HUGEPAGE)
        # Other threads may be using some of these blocks, so nothing unchecked goes in.
        content = os.pread(descriptor, min(size, stop * Paged.BLOCK_BYTES) - offset, start + offset)
        if not np.array_equal(_checksums(memoryview(content)), checksums[first:stop]):
            raise DnaclassError(
                f"{path} is damaged, or was overwritten while in use. Run again, or train it again."
            )
        np.frombuffer(memory, np.uint8)[offset : offset + len(content)] = as_array(content)

    paged = Paged(np.frombuffer(memory, dtype, math.prod(shape)).reshape(shape), read)
    weakref.finalize(paged, os.close, descriptor)
    return paged
