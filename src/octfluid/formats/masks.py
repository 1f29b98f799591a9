"""Graders' masks, as data sets ship them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from octfluid.core.errors import OctfluidError, UnreadableError
from octfluid.core.lesions import PED, SRF
from octfluid.formats import table
from octfluid.formats.discovery import name_under, walk
from octfluid.formats.table import format_of, guarded

MASK_ENDING = re.compile(r"[-_ .](masks?|seg|labels?|gt)$", re.IGNORECASE)


@dataclass(frozen=True)
class Grading:
    labels: np.ndarray  # uint8 (B-scan, depth, A-scan): 0 to 3
    graded: np.ndarray

    @property
    def shows_types(self) -> bool:
        return bool(self.labels.max() >= SRF)


@dataclass(frozen=True)
class MaskFile:
    name: str
    path: Path
    variable: str | None = None  # which grader of a Duke file

    def read(self, ungraded: int | None = None, columns: slice = slice(None)) -> Grading:
        """NaN, the value `ungraded`, and whatever lies outside `columns` were not graded."""
        try:
            values = read_values(self.path, self.variable)
        except UnreadableError as error:
            raise UnreadableError(f"{self.path}: {error}") from None
        graded = np.zeros(values.shape, bool)
        graded[..., columns] = (np.isfinite(values) & (values != ungraded))[..., columns]
        values = np.where(graded, values, 0)
        if self.variable:  # numbers of pockets, not kinds
            return Grading((values > 0).astype(np.uint8), graded)
        if self.path.suffix.lower() in (".jpg", ".jpeg"):
            return Grading((values > 127).astype(np.uint8), graded)
        marks = np.unique(values[values != 0])
        if set(marks.tolist()) <= set(range(PED + 1)):
            return Grading(values.astype(np.uint8), graded)
        if len(marks) > 1:
            raise OctfluidError(
                f"{self.path} holds the values {marks[:6].tolist()}: a mask has one value for "
                "fluid, or 1 IRF, 2 SRF and 3 PED. --ungraded names a value to ignore"
            )
        return Grading((values > 0).astype(np.uint8), graded)


def read_values(path: Path, variable: str | None = None) -> np.ndarray:
    from octfluid.formats import duke, images, metaimage, nifti

    kind = format_of(path)
    readers = {table.IMAGE: images, table.NIFTI: nifti, table.METAIMAGE: metaimage}
    with guarded(kind.name):
        if variable:
            return duke.describe([path], variable)[0].load()
        if kind not in readers:
            raise UnreadableError("a mask must be an image, NPY, NIfTI or MetaImage file")
        return np.asarray(readers[kind].describe([path], labels=True)[0].load())


def find_graders(root: Path) -> dict[str, list[MaskFile]]:
    """The masks under a file or folder, by grader. Only Duke files hold more than one grader."""
    if not root.exists():
        raise OctfluidError(f"{root} does not exist")
    graders: dict[str, list[MaskFile]] = {}
    for mask in _mask_files(root):
        graders.setdefault(mask.variable or root.resolve().name, []).append(mask)
    if not graders:
        raise OctfluidError(f"no masks were found in {root}")
    return graders


def _mask_files(root: Path) -> Iterator[MaskFile]:
    from octfluid.formats import duke

    base = root if root.is_dir() else root.parent
    for path in [f for _, files in walk(root) for f in files] if root.is_dir() else [root]:
        kind, name = (
            format_of(path),
            MASK_ENDING.sub("", name_under(base.absolute(), path.absolute())),
        )
        if kind == table.DUKE:
            with guarded(kind.name):
                held = duke.variables(path)
            yield from (MaskFile(name, path, grader) for grader in duke.GRADERS if grader in held)
        elif kind in (table.IMAGE, table.NIFTI, table.METAIMAGE) and path.name.lower() != "oct.mhd":
            yield MaskFile(name, path)
