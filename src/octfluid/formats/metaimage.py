"""MetaImage (.mhd with its data file, or .mha), as RETOUCH ships it. ITK's reader weighs 260 MB."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import LPS_TO_RAS
from octfluid.core.scan import check_size
from octfluid.formats.axes import VoxelFile, as_series, is_usable_affine
from octfluid.formats.guard import guarded
from octfluid.formats.series import Series, beside, require_bytes, require_inflatable

MAX_HEADER_LINES = 500
MAX_LINE_BYTES = 4096
MAX_SPARE_BYTES = 4096  # after the pixels; more means that the header's size or type is wrong
ZLIB_OR_GZIP_WINDOW = 32 + zlib.MAX_WBITS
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


class Header:
    """The `name = value` lines at the start of a file. Many fields have several names."""

    def __init__(self, path: Path) -> None:
        self.fields: dict[str, str] = {}
        with path.open("rb") as file:
            for _ in range(MAX_HEADER_LINES):
                line = file.readline(MAX_LINE_BYTES).decode("utf-8-sig", "replace")
                name, _, value = line.partition("=")
                self.fields[name.strip()] = value.strip()
                if "ElementDataFile" in self.fields:
                    break
            self.size = file.tell()
        if missing := {"DimSize", "ElementType", "ElementDataFile"} - self.fields.keys():
            raise UnreadableError(f"the MetaImage header lacks {', '.join(sorted(missing))}")

    def numbers(self, *names: str, kind: type = float) -> list:
        """The numbers of the first of these fields that is present, or none."""
        text = next((self.fields[name] for name in names if name in self.fields), "")
        try:
            return [kind(word) for word in text.split()]
        except ValueError:
            raise UnreadableError(f"the MetaImage header's {names[0]} is damaged") from None

    def flag(self, *names: str) -> bool:
        """Whether any of these fields is true."""
        return any(self.fields.get(name, "").lower() == "true" for name in names)


def describe(paths: Sequence[Path]) -> list[Series]:
    """The one scan of a file, in any orientation."""
    (path,) = paths
    return [as_series(open_voxels(path))]


def open_voxels(path: Path) -> VoxelFile:
    """A file's array and its place in space."""
    header = Header(path)
    shape = tuple(header.numbers("DimSize", kind=int))
    if len(shape) not in (2, 3) or header.fields.get("ElementNumberOfChannels", "1") != "1":
        raise UnreadableError("only 2-D and 3-D MetaImage files of one channel are read")
    if header.fields["ElementType"] not in TYPES:
        raise UnreadableError(f"the element type must be one of {', '.join(TYPES)}")
    check_size(sorted((*shape, 1)[:3]))
    byte_order = ">" if header.flag("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
    kind = np.dtype(byte_order + TYPES[header.fields["ElementType"]])
    promised, is_compressed = math.prod(shape) * kind.itemsize, header.flag("CompressedData")

    is_inline = header.fields["ElementDataFile"].upper() == "LOCAL"
    source = path if is_inline else beside(path, header.fields["ElementDataFile"])
    size = source.stat().st_size
    start = header.size if is_inline else (*header.numbers("HeaderSize", kind=int), 0)[0]
    if start < 0:  # the pixels are at the end of the file
        start = max(size - promised, 0)
    (require_inflatable if is_compressed else require_bytes)(promised, max(size - start, 0))
    if not is_compressed and size - start > promised + MAX_SPARE_BYTES:
        raise UnreadableError("the data file is larger than its header says")

    def load() -> np.ndarray:
        with source.open("rb") as file:
            file.seek(start)
            content = file.read()
        if is_compressed:
            with guarded("MetaImage"):
                content = zlib.decompressobj(ZLIB_OR_GZIP_WINDOW).decompress(content, promised)
        require_bytes(promised, len(content))
        array = np.frombuffer(content, kind, math.prod(shape)).reshape(shape, order="F")
        return array.astype(kind.newbyteorder("="), copy=False)

    return VoxelFile(shape, load, (path,) if is_inline else (path, source), _affine(header, shape))


def _affine(header: Header, shape: tuple[int, ...]) -> np.ndarray:
    """To RAS, from ITK's LPS. A field that is absent or of the wrong length has its default."""
    count = len(shape)
    steps = header.numbers("ElementSpacing", "ElementSize")
    directions = header.numbers("TransformMatrix", "Rotation", "Orientation")
    corner = header.numbers("Offset", "Position", "Origin")
    affine = np.eye(4)
    if len(directions) == count**2:
        affine[:count, :count] = np.reshape(directions, (count, count)).T
    if len(steps) == count:
        affine[:count, :count] *= steps
    if len(corner) == count:
        affine[:count, 3] = corner
    return LPS_TO_RAS @ (affine if is_usable_affine(affine) else np.eye(4))
