"""The .mat files of the Duke DME data set (Chiu et al., 2015)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import io

from octfluid.core.errors import UnreadableError
from octfluid.formats.guard import guarded
from octfluid.formats.series import Series, require_inflatable

NAME = "Duke .mat"
GRADERS = ("manualFluid1", "manualFluid2")
HINT = "Duke files hold no spacing. For the 2015 DME set it is about --spacing 122,3.87,11.3."


def describe(paths: Sequence[Path], variable: str = "images") -> list[Series]:
    """The B-scans of a file, or with `variable` one of the `GRADERS`' masks."""
    (path,) = paths
    shape = variables(path).get(variable, ())
    if len(shape) not in (2, 3):
        raise UnreadableError(f"the .mat file has no `{variable}` of (depth, A-scan, B-scan)")
    rows, columns, count = (*shape, 1)[:3]
    require_inflatable(rows * columns * count, path.stat().st_size)

    def load() -> np.ndarray:
        with guarded(NAME):
            array = io.loadmat(path, variable_names=[variable])[variable]
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "uif":
            raise UnreadableError(f"`{variable}` is not an array of plain numbers")
        return np.ascontiguousarray(np.moveaxis(np.atleast_3d(array), 2, 0))

    return [Series((count, rows, columns), load, (path,), warnings=(HINT,))]


def variables(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each variable in a file, by name."""
    with guarded(NAME):
        try:
            return {name: shape for name, shape, _ in io.whosmat(path)}
        except NotImplementedError:
            raise UnreadableError("MATLAB 7.3 files are not read: save it with -v7") from None
