"""Connected pockets of a mask.

Fluid is sparse, so this works on the marked pixels alone. scipy.ndimage.label takes four bytes
for every voxel, and importing it would be a sixth of the whole command's time.
"""

import numpy as np


def label_pockets(mask: np.ndarray) -> np.ndarray:
    """The pocket, from 0, of each true pixel in C order. Pixels join across faces."""
    at = np.flatnonzero(mask)
    if not at.size:
        return at
    starts_run = np.append(True, np.diff(at) != 1) | (at % mask.shape[-1] == 0)
    runs = np.cumsum(starts_run) - 1
    links, stride = [], mask.shape[-1]
    for size in mask.shape[-2::-1]:
        # Two runs that touch do so where one of them starts.
        for step, edge in ((stride, size - 1), (-stride, 0)):
            starts = np.flatnonzero(starts_run & (at // stride % size != edge))
            other = np.searchsorted(at, at[starts] + step).clip(max=len(at) - 1)
            touches = at[other] == at[starts] + step
            links.append([runs[starts[touches]], runs[other[touches]]])
        stride *= size
    first, second = np.concatenate(links, axis=1)

    roots = np.arange(runs[-1] + 1)
    while (apart := roots[first] != roots[second]).any():
        first, second = roots[first[apart]], roots[second[apart]]
        roots[np.maximum(first, second)] = np.minimum(first, second)
        while not np.array_equal(roots, higher := roots[roots]):
            roots = higher
    return (np.cumsum(roots == np.arange(len(roots))) - 1)[roots][runs]
