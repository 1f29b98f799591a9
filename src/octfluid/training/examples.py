"""A graded B-scan on the working grid, ready to be cropped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from octfluid.retina.field import find_field
from octfluid.retina.grid import View, resample_line
from octfluid.retina.surfaces import find_surfaces
from octfluid.training.targets import CHOROID, DISC, MIRROR, PED, with_anatomy

REFERENCE_DEPTH_UM = 3.87  # the Spectralis's step, at which the magnification is 0
SURFACE_TOLERANCE = 4.0  # pixels by which two opinions on a surface may differ
SURE_SHARE = 0.95  # of the A-scans must have known surfaces before lesions are drawn along them

Surfaces = tuple[np.ndarray, np.ndarray]  # the ILM, and the RPE's outer edge or Bruch's membrane


@dataclass(frozen=True)
class Example:
    """One B-scan with its partial labels.

    Attributes
    ----------
    view
        The pixels on the working grid.
    targets
        One map of sets for each grader, as `octfluid.training.targets` defines them.
    ilm, rpe
        The best guess at the surfaces in every A-scan, to place crops and drawn lesions.
    takes_lesions
        Whether the surfaces are sure enough, and the eye plain enough, to draw lesions into it.
    magnification
        Octaves by which the retina is drawn too tall; NaN if the spacing is unknown.
    """

    view: View
    targets: tuple[np.ndarray, ...]
    ilm: np.ndarray
    rpe: np.ndarray
    takes_lesions: bool
    magnification: float


def make_example(
    bscan: np.ndarray,
    marks: Sequence[np.ndarray],
    depth_um: float | None = None,
    surfaces: Surfaces | None = None,
    trusted: Sequence[np.ndarray] | None = None,
) -> Example:
    """Put a B-scan and its graders' marks on the working grid.

    Parameters
    ----------
    bscan : (rows, columns) array
    marks : sequence of (rows, columns) uint8 arrays
        Each grader's sets.
    depth_um : float, optional
        The depth spacing, which teaches the network to judge the scale.
    surfaces : pair of (columns,) arrays, optional
        A model's surfaces on the B-scan's own grid. They count only in the A-scans where shortest
        paths find the same. Without them the paths count alone.
    trusted : pair of (columns,) bool arrays, optional
        Where each of `surfaces` counts even without the paths.

    Returns
    -------
    Example

    Raises
    ------
    NoRetinaError
        If the picture is blank or too small.
    """
    field = find_field(bscan)
    view = View.of(field)
    paths = find_surfaces(view.image, field)
    guesses, known = [], []
    for index, path in enumerate(paths):
        opinion = path if surfaces is None else view.take_surface(surfaces[index])
        agreed = np.abs(opinion - path) < SURFACE_TOLERANCE
        if trusted is not None:
            agreed |= resample_line(trusted[index][field.columns], len(path)) == 1
        known.append(np.where(agreed, opinion, np.nan))
        guesses.append(np.where(np.isnan(opinion), path, opinion))
    targets = tuple(with_anatomy(view.take(grader), *known) for grader in marks)

    plain = (targets[0] == CHOROID).any(0) & ~np.isin(targets[0], (PED, DISC, MIRROR)).any(0)
    takes_lesions = bool((plain & np.isfinite(sum(known))).mean() > SURE_SHARE)
    magnification = np.log2(REFERENCE_DEPTH_UM * view.depth_zoom / (depth_um or np.nan))
    return Example(view, targets, guesses[0], guesses[1], takes_lesions, float(magnification))
