"""The .mat files of the Duke DME data set (Chiu et al., 2015)."""

import subprocess
import sys
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from scipy import io

from octfluid.core.errors import UnreadableError
from octfluid.formats.guard import guarded
from octfluid.formats.series import Series, require_inflatable

NAME = "Duke .mat"
GRADERS = ("manualFluid1", "manualFluid2")
HINT = "Duke files hold no spacing. For the 2015 DME set it is about --spacing 122,3.87,11.3."
# SciPy's compiled reader trusts the type codes in a file, and a damaged one can crash the process.
# So an array is read by this program, in a process of its own, which hands it back as NPY.
READ_ARRAY = """
import io, sys, numpy, scipy.io
path, variable = sys.argv[1:]
content = io.BytesIO()
numpy.save(content, scipy.io.loadmat(path, variable_names=[variable])[variable], allow_pickle=False)
sys.stdout.buffer.write(content.getbuffer())
"""


def describe(paths: Sequence[Path], variable: str = "images") -> list[Series]:
    """The B-scans of a file, or with `variable` one of the `GRADERS`' masks."""
    (path,) = paths
    shape = variables(path).get(variable, ())
    if len(shape) not in (2, 3):
        raise UnreadableError(f"the .mat file has no `{variable}` of (depth, A-scan, B-scan)")
    rows, columns, count = (*shape, 1)[:3]
    require_inflatable(rows * columns * count, path.stat().st_size)

    def load() -> np.ndarray:
        command = [sys.executable, "-P", "-c", READ_ARRAY, str(path), variable]
        with guarded(NAME):
            array = np.load(
                BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)
            )
        if array.dtype.kind not in "uif":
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
