"""Choose the working scale of a method without training, from the retina in the picture.

The number of rows says little of a pixel's size, since exports are cropped and resized. The
thickness of the retina says more. The zoom changes smoothly with both, and never with the header,
so that a volume has the same mask with and without a spacing.
"""

from contextlib import suppress

import numpy as np

from octfluid.core.errors import NoRetinaError
from octfluid.retina.field import Field
from octfluid.retina.grid import Zoom
from octfluid.retina.tracing import find_layered_field, find_retina

UNSWOLLEN_PERCENTILE = 20  # of a B-scan's thicknesses
# That thickness in working pixels. Nine in ten Spectralis and Cirrus B-scans of the public
# collections measure 50 to 90, so a retina in this range is left at its own scale.
THICKNESS_PX, USUAL_THICKNESS_PX = (50, 80), 70
WORKING_COLUMNS = (512, 900)  # B-scans are 6 to 10 mm long, and a working pixel is about 11 µm wide
FIRST_ROWS = 512  # of the first look, for 2 mm of depth
MAX_ENLARGEMENT = 2.0
SAMPLED_BSCANS = 5
LOOKS = 2  # the second is at nearly the right scale, where the surfaces are more exact
SETTLED = 0.05  # a zoom that changes by a smaller share needs no second look


def find_zoom(pixels: np.ndarray) -> Zoom | None:
    """Find one zoom that brings all B-scans of a scan to the working grid.

    Parameters
    ----------
    pixels : ndarray, (B-scan, depth, A-scan)

    Returns
    -------
    Zoom or None
        None if no B-scan shows layers.

    Examples
    --------
    >>> from octfluid.phantom import make_phantom
    >>> zoom = find_zoom(make_phantom((1, 992, 512)).scan.pixels)
    >>> round(zoom.depth, 1), zoom.lateral
    (0.5, 1.0)
    """
    fields = _sample_fields(pixels)
    if not fields:
        return None
    rows, columns = np.median([field.image.shape for field in fields], axis=0)
    by_frame = min(1.0, FIRST_ROWS / rows)
    zoom = _zoom_with(by_frame, columns)
    for _ in range(LOOKS):
        thicknesses = [t for field in fields if (t := _unswollen_thickness(field, zoom))]
        if not thicknesses:
            break
        depth = _depth_zoom(float(np.median(thicknesses)), by_frame)
        before, zoom = zoom, _zoom_with(depth, columns)
        if abs(depth / before.depth - 1) < SETTLED:
            break
    return zoom


def _depth_zoom(thickness: float, least: float) -> float:
    """For a retina that is `thickness` of the picture's own pixels thick.

    A tall picture may have fine pixels or a deep frame. So any zoom from `least` to 1 is believed,
    and the one is taken that comes nearest to the usual thickness.
    """
    believed = np.clip(USUAL_THICKNESS_PX / thickness, least, 1)
    return min(np.clip(thickness * believed, *THICKNESS_PX) / thickness, MAX_ENLARGEMENT)


def _zoom_with(depth: float, columns: float) -> Zoom:
    """A picture is taken to be resized alike both ways, as far as that leaves a usual width."""
    lateral = min(np.clip(columns * depth, *WORKING_COLUMNS) / columns, MAX_ENLARGEMENT)
    return Zoom(float(depth), float(lateral))


def _sample_fields(pixels: np.ndarray) -> list[Field]:
    """From each of a few equal parts of the scan, the first B-scan that shows layers."""
    fields = []
    for part in np.array_split(pixels, SAMPLED_BSCANS):
        for bscan in part:
            with suppress(NoRetinaError):
                fields.append(find_layered_field(bscan))
                break
    return fields


def _unswollen_thickness(field: Field, zoom: Zoom) -> float | None:
    """In the B-scan's own pixels. None if the surfaces follow no retina."""
    try:
        view, ilm, rpe = find_retina(field, zoom)
    except NoRetinaError:
        return None
    return float(np.percentile(rpe - ilm, UNSWOLLEN_PERCENTILE)) / view.depth_zoom
