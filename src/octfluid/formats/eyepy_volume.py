"""An eyepy EyeVolume as a Scan."""

from typing import Any

import numpy as np

from octfluid.core.geometry import Geometry, Spacing
from octfluid.core.scan import Scan
from octfluid.formats.heidelberg import EYES, UM_PER_DEGREE, display_form
from octfluid.formats.raster import from_lines

UM_PER_UNIT = {"mm": 1000.0, "µm": 1.0, "um": 1.0, "°": UM_PER_DEGREE}


def from_eyepy(volume: Any) -> Scan:
    meta = volume.meta
    # eyepy's `data` is a logarithm that turns faint tissue, and invalid pixels, to zero.
    invalid_from = {"vol": 1e30, "e2e": 1.99}.get(meta["intensity_transform"])
    pixels = display_form(volume._raw_data, invalid_from) if invalid_from else volume.data

    unit = UM_PER_UNIT.get(meta["scale_unit"], 0.0)
    spacing = Spacing.from_header([unit * (meta[f"scale_{axis}"] or 0) for axis in "zyx"])
    bscans = meta["bscan_meta"]
    lines = np.array([[*bscan["start_pos"], *bscan["end_pos"]] for bscan in bscans], float)
    lines *= UM_PER_UNIT.get(bscans[0]["pos_unit"], 0.0)
    if bscans[0]["pos_unit"] == "°":
        ascan = np.hypot(*(lines[0, 2:] - lines[0, :2])) / pixels.shape[2]
        steps = [None, 1000 * bscans[0].get("scale_y", 0), ascan]
        spacing = Spacing.from_header(steps, ("estimated", "file", "estimated"))
    geometry, order = from_lines(Geometry(spacing, eye=EYES.get(meta.get("laterality"))), lines)
    return Scan(pixels[order], geometry=geometry)
