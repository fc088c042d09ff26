"""A model as the fields of a Redis hash: `format`, `definition`, `revision`, `checksum`, and one per array.

Arrays are in NumPy's `.npy` format, so `numpy.load` reads them with no help from this package. One of over
512 KiB goes on in further fields: `name.npy.1`, `name.npy.2` and so on.
"""

import io
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from optimist.errors import UnreadableError
from optimist.experiments.definition import Definition
from optimist.models.model import Model
from optimist.store import migration
from optimist.stored import Arrays

FORMAT = 2
PIECE_BYTES = 2**19


class Snapshot(NamedTuple):
    """A packed model, with its place in the log."""

    position: int
    revision: int
    definition: Definition
    fields: dict[bytes, bytes]


def pack(model: Model, revision: int | None) -> dict[bytes, bytes]:
    """Return the fields of a model's snapshot.

    `revision` is the time of the model's definition frame, or None for its first definition.
    """
    return _packed(model.definition, revision, model.dump())


def pack_new(definition: Definition) -> dict[bytes, bytes]:
    """Return the fields of a new experiment's snapshot. It needs no arrays, since all have their initial values."""
    return _packed(definition, None, {})


def _packed(definition: Definition, revision: int | None, arrays: Arrays) -> dict[bytes, bytes]:
    fields = {b"format": b"%d" % FORMAT, b"definition": definition.model_dump_json().encode()}
    if revision is not None:
        fields[b"revision"] = b"%d" % revision
    for name, array in arrays.items():
        content, field = array.ravel().view(np.uint8).data, f"{name}.npy".encode()
        header = _header(array.dtype, array.shape)
        fields[field] = header + content[: PIECE_BYTES - len(header)]
        for number, start in enumerate(range(PIECE_BYTES - len(header), len(content), PIECE_BYTES), 1):
            fields[_piece_field(field, number)] = bytes(content[start : start + PIECE_BYTES])
    return fields | {b"checksum": _checksum(fields)}


def unpack(name: str, fields: Mapping[bytes, bytes]) -> tuple[Model, int | None]:
    """Return a snapshot's model and revision, or raise `UnreadableError`."""
    stored_format = fields.get(b"format", b"")
    if stored_format.isdigit() and int(stored_format) > FORMAT:
        raise too_new(name, int(stored_format))
    if b"written_in" in fields:  # `take_over` in `prelude.lua` has raised the format of an earlier release's snapshot
        stored_format = fields[b"written_in"]
        fields = {field: value for field, value in fields.items() if field != b"written_in"} | {
            b"format": stored_format
        }
    if fields.get(b"checksum") != _checksum(fields):
        raise damaged(name, "its snapshot fails its checksum")
    try:
        definition = Definition.model_validate_json(fields[b"definition"])
        model = Model.from_snapshot(definition, migration.migrated(arrays_in(fields), int(stored_format), definition))
    except ValueError, KeyError:
        raise damaged(name, "its snapshot cannot be read") from None
    return model, int(fields[b"revision"]) if b"revision" in fields else None


def arrays_in(fields: Mapping[bytes, bytes]) -> Arrays:
    """Return a snapshot's arrays by their keys."""
    return {
        field.decode().removesuffix(".npy"): _array_in(_joined(fields, field))
        for field in fields
        if field.endswith(b".npy")
    }


# A model has about a hundred arrays, most of them tiny, and their headers cost NumPy far more than their contents.
@lru_cache(1024)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return file.getvalue()


@lru_cache(1024)
def _read_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy.read_magic(file := io.BytesIO(header))
    return npy.read_array_header_1_0(file)


def _array_in(file: bytes) -> NDArray[Any]:
    start = file.index(b"\n", npy.MAGIC_LEN + 2) + 1
    shape, is_fortran, dtype = _read_header(file[:start])
    return np.frombuffer(file, dtype, offset=start).reshape(shape, order="F" if is_fortran else "C").copy()


def parts_of(fields: Mapping[bytes, bytes]) -> Iterator[list[bytes]]:
    """Yield runs of fields and their values, each about the size of a piece."""
    part: list[bytes] = []
    size = 0
    for field, value in fields.items():
        if size >= PIECE_BYTES:
            yield part
            part, size = [], 0
        part += field, value
        size += len(value)
    yield part


def fields_of(flat: list[bytes]) -> dict[bytes, bytes]:
    """Return a hash as a script returns it."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


def damaged(name: str, how: str) -> UnreadableError:
    """Return the error for an experiment whose data cannot be read."""
    return UnreadableError(
        f"The stored statistics of experiment {name!r} are damaged: {how}. "
        "Restore it from a backup, or delete it and create it again."
    )


def too_new(name: str, stored_format: int) -> UnreadableError:
    """Return the error for an experiment that a later release has written."""
    return UnreadableError(
        f"Experiment {name!r} is stored in format {stored_format}, and this release reads up to {FORMAT}. "
        "Upgrade Optimist."
    )


def _piece_field(first: bytes, number: int) -> bytes:
    return b"%b.%d" % (first, number)


def _joined(fields: Mapping[bytes, bytes], first: bytes) -> bytes:
    pieces = [fields[first]]
    while piece := fields.get(_piece_field(first, len(pieces))):
        pieces.append(piece)
    return b"".join(pieces)


def _checksum(fields: Mapping[bytes, bytes]) -> bytes:
    checksum = 0
    for field in sorted(fields.keys() - {b"checksum"}):
        checksum = zlib.crc32(fields[field], zlib.crc32(field, checksum))
    return b"%08x" % checksum
