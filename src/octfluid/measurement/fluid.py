"""Pixels, areas and volumes of a segmentation, each with a range."""

from collections.abc import Sequence

import numpy as np

from octfluid.core.errors import OctfluidError
from octfluid.core.geometry import AXES, Geometry
from octfluid.core.lesions import PED, SRF, is_fluid
from octfluid.core.pockets import label_pockets
from octfluid.core.segmentation import DOUBT_STEPS, Segmentation
from octfluid.measurement.etdrs import Slabs, measure_zones
from octfluid.measurement.figures import (
    TOTAL,
    Amount,
    BscanFigures,
    Grid,
    Maps,
    Measurements,
    Pockets,
)
from octfluid.retina.fovea import find_fovea

DOUBTFUL = round(0.35 * DOUBT_STEPS)  # the indeterminacy from which a pixel widens the range
SUBRETINAL_DEPTH = 0.8  # share of the retina's thickness under which doubt counts towards SRF


def measure(result: Segmentation, fovea: Sequence[float] | None = None) -> Measurements:
    """`fovea` is the grid's centre as (B-scan, A-scan), counted from 0. By default it is found."""
    geometry, (count, _, columns) = result.scan.geometry, result.scan.shape
    if fovea is not None and not (0 <= fovea[0] <= count - 1 and 0 <= fovea[1] <= columns - 1):
        raise OctfluidError(f"the fovea lies outside the {count} B-scans of {columns} A-scans")
    heights = _heights(result)
    by_bscan = {kind: bounds.sum(2, dtype=np.int64) for kind, bounds in heights.items()}
    area, depth = geometry.pixel_area_mm2, geometry.spacing.depth
    slabs = Slabs.of(geometry, result.readable)
    voxel_nl = slabs.widths(count) * area if area and geometry.has_volume else None

    def amounts(scale: np.ndarray | float) -> dict[str, Amount]:
        return {kind: Amount(*(v * scale).sum(1).tolist()) for kind, v in by_bscan.items()}

    def bscan_figures(index: int) -> BscanFigures:
        pixels = {kind: int(bounds[0, index]) for kind, bounds in by_bscan.items()}
        _, low, high = by_bscan[TOTAL][:, index]
        mm2 = {kind: number * area for kind, number in pixels.items()} if area else None
        return BscanFigures(pixels, mm2, int(high - low))

    fluid_height = np.where(result.readable[:, None], heights[TOTAL][0], np.float32(np.nan))
    scale = np.float32(depth or 1)
    maps = Maps(fluid_height * scale, (result.rpe - result.ilm) * scale, "µm" if depth else "px")
    grid = scanned_mm = scanned_mm2 = None
    if geometry.has_volume and geometry.spacing.ascan:
        grid = _grid(result, heights, maps, slabs, fovea)
        lateral_mm = geometry.spacing.ascan / 1000
        scanned_mm = (float(np.ptp(slabs.edges)) / 1000, columns * lateral_mm)
        bscans, _, widths, near = slabs.slices(geometry.spacing.bscan or 0)
        seen = np.isfinite(maps.thickness).sum(1)[bscans]
        scanned_mm2 = float((seen * widths * near).sum() / 1000 * lateral_mm)
    return Measurements(
        pixels=amounts(1),
        mm2=amounts(area) if area else None,
        nl=None if voxel_nl is None else amounts(voxel_nl),
        bscans=[bscan_figures(i) if result.readable[i] else None for i in range(count)],
        pockets=_pockets(result, voxel_nl),
        grid=grid,
        scanned_mm=scanned_mm,
        scanned_mm2=scanned_mm2,
        maps=maps,
        warnings=_warnings(geometry, count, grid, fovea),
    )


def fluid_bounds(result: Segmentation, index: int) -> tuple[np.ndarray, np.ndarray]:
    """One B-scan's fluid without its doubtful pixels, and with them. An edit is not in doubt."""
    labels = result.labels[index]
    doubtful = result.doubt[index] >= DOUBTFUL
    if result.automatic_labels is not None:
        doubtful &= labels == result.automatic_labels[index]
    fluid = is_fluid(labels)
    return fluid & ~doubtful, fluid | doubtful


def _heights(result: Segmentation) -> dict[str, np.ndarray]:
    """For each kind, the pixels in each A-scan as (value low high, B-scan, A-scan)."""
    count, _, columns = result.scan.shape
    kinds = [TOTAL] + [name.lower() for name in result.legend.values() if result.typed]
    heights = {kind: np.zeros((3, count, columns), np.int32) for kind in kinds}
    for index in np.flatnonzero(result.readable).tolist():
        sure, possible = fluid_bounds(result, index)
        rows, ascans = np.divmod(np.flatnonzero(possible), columns)
        labels = result.labels[index][rows, ascans]
        bounds = (is_fluid(labels), sure[rows, ascans], np.ones(len(rows), bool))
        members = {TOTAL: bounds[2]}
        if result.typed:
            # A doubtful dry pixel has no type, so its depth says which range it widens.
            ilm, rpe = result.ilm[index], result.rpe[index]
            line = ilm + SUBRETINAL_DEPTH * (rpe - ilm)
            np.fmin.at(line, ascans[labels == SRF], rows[labels == SRF] - np.float32(6))
            members["srf"] = np.where(bounds[0], labels == SRF, rows >= line[ascans])
            members["irf"] = ~members["srf"]
        for kind, member in members.items():
            heights[kind][:, index] = [
                np.bincount(ascans[member & b], None, columns) for b in bounds
            ]
        if "ped" in heights:
            heights["ped"][:, index] = (result.labels[index] == PED).sum(0)
    return heights


def _pockets(result: Segmentation, voxel_nl: np.ndarray | None) -> Pockets:
    """Pockets of one type, joined from B-scan to B-scan in a volume."""
    geometry = result.scan.geometry
    sizes: list[int] = []
    volumes: list[float] = []
    readable = result.labels if result.readable.all() else result.labels[result.readable]
    for stack in [readable] if geometry.pattern == "volume" else readable[:, None]:
        for label in set(result.legend) - {PED}:
            mask = stack == label
            pockets = label_pockets(mask)
            sizes += np.bincount(pockets).tolist()
            if voxel_nl is not None:
                each = np.repeat(voxel_nl[result.readable], [np.count_nonzero(m) for m in mask])
                volumes += np.bincount(pockets, each).tolist()
    largest, area = max(sizes, default=0), geometry.pixel_area_mm2
    return Pockets(
        len(sizes),
        largest,
        largest * area if area and geometry.pattern != "volume" else None,
        None if voxel_nl is None else max(volumes, default=0.0),
    )


def _grid(
    result: Segmentation,
    heights: dict[str, np.ndarray],
    maps: Maps,
    slabs: Slabs,
    fovea: Sequence[float] | None,
) -> Grid:
    count, _, columns = result.scan.shape
    found = find_fovea(result) if fovea is None else (float(fovea[0]), float(fovea[1]))
    centre = found or ((count - 1) / 2, (columns - 1) / 2)
    zones, circles = measure_zones(heights, maps.thickness, result.scan.geometry, slabs, centre)
    if fovea is not None:
        return Grid(centre, "user", zones, circles)
    return Grid(centre, "fovea" if found else "scan centre", zones, circles)


def _warnings(
    geometry: Geometry, count: int, grid: Grid | None, fovea: Sequence[float] | None
) -> list[str]:
    warnings = []
    needed = slice(0 if geometry.pattern == "volume" else 1, 3)
    origins = dict(zip(AXES[needed], geometry.spacing.origins[needed], strict=True))
    if unknown := [axis for axis, origin in origins.items() if origin == "unknown"]:
        warnings.append(
            f"The spacing is unknown ({', '.join(unknown)}), so figures that need it are left "
            "empty. Give --spacing B,D,A in µm."
        )
    if estimated := [axis for axis, origin in origins.items() if origin == "estimated"]:
        warnings.append(
            f"The {' and '.join(estimated)} spacing is estimated, not measured for this eye. "
            "--spacing replaces it."
        )
    if geometry.pattern != "volume" and count > 1:
        warnings.append(f"A {geometry.pattern} scan is not a volume: it gives areas only.")
    if geometry.positions is not None:
        warnings.append("The B-scans are unevenly spaced; volumes follow their true positions.")
    if fovea is not None and not grid:
        warnings.append("The fovea was not used: a grid needs a volume with a spacing.")
    if grid and grid.centred_on == "scan centre":
        warnings.append("No fovea was found, so the grid is centred on the scan. See --fovea.")
    return warnings
