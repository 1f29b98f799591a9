"""Change in one eye from visit to visit."""

from collections.abc import Sequence
from dataclasses import dataclass

from octfluid.core.errors import OctfluidError
from octfluid.core.geometry import Geometry
from octfluid.measurement.figures import Amount, Measurements, Zone

WHOLE = "whole scan"
SAME_AREA = 0.04  # the share by which scanned areas may differ
SAME_PLACE_MM = 0.5


@dataclass(frozen=True)
class Examination:
    name: str
    date: str | None
    patient: str | None
    geometry: Geometry
    shape: tuple[int, ...]
    measurements: Measurements
    algorithm: tuple[str, str | None]  # the method, and the model's hash
    corrected: bool
    version: str = ""  # of octfluid


@dataclass(frozen=True)
class Change:
    """One figure of one visit, against the visit before."""

    region: str
    kind: str
    unit: str
    amount: Amount | None
    scanned: float | None
    difference: float | None = None
    verdict: str = ""  # increase, decrease, within range or not comparable
    reason: str = ""


def in_order(visits: Sequence[Examination]) -> list[Examination]:
    """By date where all have one, and as given otherwise."""
    if len(visits) < 2:
        raise OctfluidError("a comparison needs two or more results")
    for what, values in (
        ("eyes", [visit.geometry.eye for visit in visits]),
        ("patients", [visit.patient for visit in visits]),
    ):
        known = {value: visit.name for visit, value in zip(visits, values, strict=True) if value}
        if len({value.casefold() for value in known}) > 1:
            listed = ", ".join(f"{name} is {value}" for value, name in known.items())
            raise OctfluidError(f"these results are of different {what}: {listed}")
    dated = all(visit.date for visit in visits)
    return sorted(visits, key=lambda visit: visit.date or "") if dated else list(visits)


def follow(visits: Sequence[Examination]) -> list[list[Change]]:
    """For each visit in order, a Change for each region and kind that any visit has."""
    figures = [_figures(visit) for visit in visits]
    keys = list(dict.fromkeys(key for each in figures for key in each))
    rows = []
    for index, visit in enumerate(visits):
        changes = []
        for key in keys:
            now = figures[index].get(key, Change(*key, "", None, None))
            if index:
                now = _against(now, figures[index - 1].get(key), visit, visits[index - 1])
            changes.append(now)
        rows.append(changes)
    return rows


def _figures(visit: Examination) -> dict[tuple[str, str], Change]:
    found = visit.measurements
    unit, whole = found.headline
    changes = [Change(WHOLE, kind, unit, amount, None) for kind, amount in whole.items()]
    regions: dict[str, Zone] = {**found.grid.circles, **found.grid.zones} if found.grid else {}
    for region, zone in regions.items():
        changes += [Change(region, kind, unit, zone.nl.get(kind), zone.scanned) for kind in whole]
    return {(change.region, change.kind): change for change in changes}


def _against(
    now: Change, before: Change | None, visit: Examination, earlier: Examination
) -> Change:
    facts = (now.region, now.kind, now.unit, now.amount, now.scanned)
    reason = _obstacle(visit, earlier)
    if before is None or before.amount is None or now.amount is None:
        return Change(*facts, None, "not comparable", reason or "not measured at both visits")
    if now.unit != before.unit:
        reason = "only one visit has a spacing"
    reason = reason or _area_obstacle(now, before, visit, earlier)
    if reason:
        return Change(*facts, None, "not comparable", reason)
    verdict = "within range"
    if now.amount.low > before.amount.high:
        verdict = "increase"
    elif now.amount.high < before.amount.low:
        verdict = "decrease"
    return Change(*facts, now.amount.value - before.amount.value, verdict)


def _obstacle(visit: Examination, earlier: Examination) -> str:
    if visit.algorithm[0] != earlier.algorithm[0]:
        return "the method differs"
    if visit.algorithm != earlier.algorithm:
        return "the model differs"
    if visit.version != earlier.version:
        return "the version of octfluid differs"
    if visit.corrected != earlier.corrected:
        return "only one visit was corrected"
    if visit.geometry.pattern != earlier.geometry.pattern:
        return "the scan pattern differs"
    return ""


def _area_obstacle(now: Change, before: Change, visit: Examination, earlier: Examination) -> str:
    pair, differs = (visit, earlier), "the scanned area differs"
    grids = [each.measurements.grid for each in pair]
    if now.scanned is not None and before.scanned is not None:
        if len({grid.centred_on == "scan centre" for grid in grids if grid}) > 1:
            return "only one grid is centred on the fovea"
        return differs if abs(now.scanned - before.scanned) > SAME_AREA else ""
    if not all(grids):
        read = [[bscan is None for bscan in each.measurements.bscans] for each in pair]
        widths = [each.shape[2] * (each.geometry.spacing.ascan or 1) for each in pair]
        same_pixels = now.unit != "px" or visit.shape == earlier.shape
        return "" if read[0] == read[1] and _alike(*widths) and same_pixels else differs
    sizes = [(*(m.scanned_mm or ()), m.scanned_mm2 or 0) for m in (e.measurements for e in pair)]
    moved = max(abs(a - b) for a, b in zip(*map(_fovea_offset_mm, pair), strict=True))
    return "" if all(map(_alike, *sizes)) and moved < SAME_PLACE_MM else differs


def _alike(first: float, second: float) -> bool:
    return abs(first - second) <= SAME_AREA * max(first, second)


def _fovea_offset_mm(visit: Examination) -> list[float]:
    grid, size = visit.measurements.grid, visit.measurements.scanned_mm
    assert grid and size
    counts = (visit.shape[0], visit.shape[2])
    return [
        ((at + 0.5) / n - 0.5) * mm for at, n, mm in zip(grid.centre, counts, size, strict=True)
    ]
