"""Read a scan's figures back from its record, in any version."""

from collections.abc import Mapping
from typing import Any

from octfluid.measurement.figures import (
    Amount,
    Amounts,
    BscanFigures,
    Grid,
    Maps,
    Measurements,
    PedFigures,
    Pockets,
    Zone,
)


def read_figures(record: Mapping[str, Any], maps: Maps) -> Measurements:
    """Undo `Measurements.to_json`.

    Parameters
    ----------
    record : mapping
        The "measurements" of a result.json.
    maps : Maps
        Which are stored apart, in arrays.npz.

    Returns
    -------
    Measurements
        Figures that a record of version 1 lacks are None.
    """
    return Measurements(
        pixels=_read_amounts(record["pixels"]),
        mm2=record["mm2"] and _read_amounts(record["mm2"]),
        nl=record["nl"] and _read_amounts(record["nl"]),
        bscans=tuple(bscan and BscanFigures(**bscan) for bscan in record["bscans"]),
        pockets=record["pockets"] and Pockets(**record["pockets"]),
        grid=record["grid"] and _read_grid(record["grid"]),
        scanned_mm=record["scanned_mm"],
        scanned_mm2=record["scanned_mm2"],
        maps=maps,
        warnings=record["warnings"],
        ped=_read_ped(record["ped"]) if record.get("ped") else None,
        withheld=record.get("withheld", {}),
        quality=record.get("quality"),
        quality_reasons=record.get("quality_reasons", ()),
    )


def _read_amounts(record: Mapping[str, Any]) -> Amounts:
    return {key: amount and Amount(**amount) for key, amount in record.items()}


def _read_zones(record: Mapping[str, Any]) -> dict[str, Zone]:
    return {name: Zone(**zone | {"nl": _read_amounts(zone["nl"])}) for name, zone in record.items()}


def _read_grid(record: Mapping[str, Any]) -> Grid:
    zones, circles = _read_zones(record["zones"]), _read_zones(record["circles"])
    confidence = record.get("fovea_confidence")
    return Grid(record["centre"], record["centred_on"], zones, circles, confidence)


def _read_ped(record: Mapping[str, Any]) -> PedFigures:
    return PedFigures(
        Amount(**record["greatest_height_pixels"]),
        record["greatest_height_um"] and Amount(**record["greatest_height_um"]),
        record["highest_at"],
        record["en_face_mm2"] and Amount(**record["en_face_mm2"]),
    )
