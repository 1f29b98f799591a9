"""The .mat files of the Duke DME data set (Chiu et al., 2015)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import io

from octfluid.core.errors import UnreadableError
from octfluid.formats.series import Series, require_inflatable

GRADERS = ("manualFluid1", "manualFluid2")
HINT = "Duke files hold no spacing. For the 2015 DME set it is about --spacing 122,3.87,11.3."


def describe(paths: Sequence[Path], variable: str = "images") -> list[Series]:
    (path,) = paths
    shape = variables(path).get(variable, ())
    if len(shape) not in (2, 3):
        raise UnreadableError(f"the .mat file has no `{variable}` of (depth, A-scan, B-scan)")
    rows, columns, count = (*shape, 1)[:3]
    require_inflatable(rows * columns * count, path.stat().st_size)

    def load() -> np.ndarray:
        array = io.loadmat(path, variable_names=[variable])[variable]
        return np.ascontiguousarray(np.moveaxis(np.atleast_3d(array), 2, 0))

    return [Series((count, rows, columns), load, (path,), warnings=(HINT,))]


def variables(path: Path) -> dict[str, tuple[int, ...]]:
    try:
        return {name: shape for name, shape, _ in io.whosmat(path)}
    except NotImplementedError:
        raise UnreadableError("MATLAB 7.3 files are not read: save it with -v7") from None
