"""Which axis of a NIfTI or MetaImage array is which. Writers differ."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import Geometry, Origin, Spacing
from octfluid.formats.series import Series


def arrange(
    shape: tuple[int, ...],
    load: Callable[[], np.ndarray],
    files: tuple[Path, ...],
    steps_um: np.ndarray,
    affine_mm: np.ndarray,
    origin: Origin = "file",
    labels: bool = False,
) -> Series:
    """`shape`, the array and the steps are in the file's order, fastest axis first."""
    if len(shape) < 2 or any(size != 1 for size in shape[3:]):
        raise UnreadableError(f"an image of shape {shape} is not one volume or one B-scan")
    shape = (*shape, 1)[:3]
    steps_um = np.where(np.array(shape) > 1, np.append(steps_um, 0)[:3], 0)

    @cache
    def array() -> np.ndarray:
        return load().reshape(shape, order="F")

    depth = _finest(steps_um)
    if depth is None:
        depth = 1 if labels else _layered(array())
    ascan, bscan = (axis for axis in range(3) if axis != depth)
    known = steps_um[ascan] != steps_um[bscan] and steps_um[[ascan, bscan]].all()
    if steps_um[ascan] > steps_um[bscan] if known else shape[ascan] < shape[bscan]:
        ascan, bscan = bscan, ascan
    order = (bscan, depth, ascan)

    spacing = Spacing.from_header(steps_um[list(order)].tolist(), (origin,) * 3)
    affine = tuple(map(tuple, affine_mm[:, [ascan, depth, bscan, 3]]))
    usable = all(spacing.steps) and np.isfinite(affine_mm).all()
    return Series(
        tuple(shape[axis] for axis in order),
        lambda: np.ascontiguousarray(array().transpose(order)),
        files,
        Geometry(spacing, affine=affine if usable else None),
    )


def _finest(steps_um: np.ndarray) -> int | None:
    """OCT samples depth more finely than it does the other axes."""
    steps = np.where(steps_um > 0, steps_um, np.inf)
    finest, second = np.sort(steps)[:2]
    return int(steps.argmin()) if finest < 0.8 * second < np.inf else None


def _layered(array: np.ndarray) -> int:
    """The axis along which the mean grey changes most; the second, if none stands out."""
    sample = array[tuple(slice(None, None, size // 64 + 1) for size in array.shape)]
    sample = np.nan_to_num(sample.astype(np.float64), posinf=0, neginf=0)
    spreads = [sample.mean(tuple({0, 1, 2} - {axis})).var() for axis in range(3)]
    return int(np.argmax(spreads)) if max(spreads) > 0.15 * sample.var() else 1
