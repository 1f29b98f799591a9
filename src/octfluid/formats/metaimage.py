"""MetaImage (.mhd with its data file, or .mha), as RETOUCH ships it. ITK's reader weighs 260 MB."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from octfluid.core.errors import UnreadableError
from octfluid.core.scan import check_size
from octfluid.formats.axes import arrange
from octfluid.formats.series import Series, beside, require_bytes, require_inflatable

MAX_HEADER_LINES = 500
TYPES = {
    "MET_UCHAR": "u1",
    "MET_CHAR": "i1",
    "MET_USHORT": "u2",
    "MET_SHORT": "i2",
    "MET_UINT": "u4",
    "MET_INT": "i4",
    "MET_ULONG_LONG": "u8",
    "MET_LONG_LONG": "i8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}


def describe(paths: Sequence[Path], labels: bool = False) -> list[Series]:
    (path,) = paths
    fields, header_bytes = _fields(path)

    def numbers(*names: str) -> np.ndarray:
        return np.array(next((fields[n] for n in names if n in fields), "").split(), float)

    def flag(*names: str) -> bool:
        return any(fields.get(name, "").lower() == "true" for name in names)

    shape = tuple(map(int, fields["DimSize"].split()))
    if len(shape) not in (2, 3) or fields.get("ElementNumberOfChannels", "1") != "1":
        raise UnreadableError("only 2-D and 3-D MetaImage files of one channel are read")
    if fields["ElementType"] not in TYPES:
        raise UnreadableError(f"the element type must be one of {', '.join(TYPES)}")
    check_size(sorted((*shape, 1)[:3]))
    order = ">" if flag("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
    kind = np.dtype(order + TYPES[fields["ElementType"]])
    promised, compressed = math.prod(shape) * kind.itemsize, flag("CompressedData")

    inline = fields["ElementDataFile"].upper() == "LOCAL"
    source = path if inline else beside(path, fields["ElementDataFile"])
    size = source.stat().st_size
    start = header_bytes if inline else int(fields.get("HeaderSize", 0))
    start = max(size - promised, 0) if start < 0 else start
    (require_inflatable if compressed else require_bytes)(promised, max(size - start, 0))
    if not compressed and size - start > promised + 4096:
        raise UnreadableError("the data file is larger than its header says")

    def load() -> np.ndarray:
        with source.open("rb") as file:
            file.seek(start)
            content = file.read()
        if compressed:
            content = zlib.decompressobj(47).decompress(content, promised)
        require_bytes(promised, len(content))
        return np.frombuffer(content, kind, math.prod(shape)).astype(
            kind.newbyteorder("="), copy=False
        )

    steps = numbers("ElementSpacing", "ElementSize")
    if len(steps) != len(shape) or (steps == 1).all():
        steps = np.zeros(len(shape))
    directions, corner = numbers("TransformMatrix"), numbers("Offset", "Position", "Origin")
    affine = np.eye(4)
    if len(shape) == 3:
        affine[:3, :3] = (directions.reshape(3, 3).T if len(directions) == 9 else np.eye(3)) * steps
        affine[:3, 3] = corner if len(corner) == 3 else 0
    affine[:2] *= -1  # from ITK's LPS to RAS
    files = (path,) if inline else (path, source)
    return [arrange(shape, load, files, 1000 * steps, affine, labels=labels)]


def _fields(path: Path) -> tuple[dict[str, str], int]:
    fields = {}
    with path.open("rb") as file:
        for _ in range(MAX_HEADER_LINES):
            name, _, value = file.readline(4096).decode("utf-8-sig", "replace").partition("=")
            fields[name.strip()] = value.strip()
            if "ElementDataFile" in fields:
                break
        if missing := {"DimSize", "ElementType", "ElementDataFile"} - fields.keys():
            raise UnreadableError(f"the MetaImage header lacks {', '.join(sorted(missing))}")
        return fields, file.tell()
