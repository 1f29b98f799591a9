"""report.html: one offline file with the figures, the viewer and the editor."""

import base64
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
from PIL import Image

from octfluid.core.lesions import COLOURS
from octfluid.core.segmentation import Segmentation
from octfluid.measurement.etdrs import Slabs
from octfluid.measurement.figures import TOTAL, Measurements
from octfluid.measurement.ranges import DOUBTFUL
from octfluid.report.enface import RAMPS, EnFace, scale_top
from octfluid.report.pictures import by_fluid, encode_image, retina_rows
from octfluid.report.render import data_uri, render
from octfluid.retina.grid import usual_zoom
from octfluid.store.edit_files import CORRECTION_VERSION
from octfluid.store.reading import SURFACES
from octfluid.store.record import Result

JPEG_BYTES = 110_000  # for each B-scan, which keeps 49 of them and their masks under 10 MB
JPEG_QUALITIES = (85, 60, 40)  # tried in turn, before the picture is made smaller
DOUBT_LEVELS = (DOUBTFUL, 150, 205)  # of 255: where the viewer's three shades of doubt begin
MOST_IN_DOUBT = 6  # B-scans that the page lists
SCALE_STEPS = {"µm": 100.0, "px": 25.0}  # a map's colour scale ends at a multiple of this
THICKNESS_SCALE = (1.5, 5.0)  # the least range of a thickness map, in those steps
USUAL_ASPECT = 11.3 / 3.87  # B-scans are shown stretched in depth, as on the devices


def scan_page(result: Segmentation, found: Measurements, record: Result) -> str:
    """The page of a measured scan."""
    geometry = result.scan.geometry
    enface = EnFace.of(geometry, found) if geometry.pattern == "volume" else None
    doubts = [(b.doubtful_pixels, index) for index, b in enumerate(found.bscans) if b]
    unit, amounts = found.headline
    return render(
        "scan.html",
        title=record.scan,
        record=record,
        found=found,
        geometry=geometry,
        unit=unit,
        amounts=amounts,
        enface=enface,
        maps=_maps(enface, found) if enface else [],
        doubts=sorted((d for d in doubts if d[0]), key=lambda d: -d[0])[:MOST_IN_DOUBT],
        data=_viewer_data(result, found, record, enface),
    )


def _maps(enface: EnFace, found: Measurements) -> list[dict[str, Any]]:
    """A map of each thing that was assessed."""
    maps, step = found.maps, SCALE_STEPS[found.maps.unit]
    thinnest, thickest = (share * step for share in THICKNESS_SCALE)
    scales = [
        ("Fluid", "Height of fluid", "fluid", maps.fluid_height, 0.0, step),
        ("PED", "Height of PED", "ped", maps.ped_height, 0.0, step),
        ("Thickness", "ILM to RPE", "thickness", maps.thickness, thinnest, thickest),
    ]
    shown = []
    for name, title, ramp, values, low, least_high in scales:
        if values is not None:
            high = max(scale_top(values, step), least_high)
            picture = {"uri": enface.picture(values, ramp, low, high), "ramp": RAMPS[ramp]}
            shown.append({"name": name, "title": title, "low": low, "high": high} | picture)
    return shown


def _viewer_data(
    result: Segmentation, found: Measurements, record: Result, enface: EnFace | None
) -> dict[str, Any]:
    geometry, (count, rows, columns) = result.scan.geometry, result.scan.shape
    _, depth, ascan = geometry.spacing.steps
    zoom, focus, area = usual_zoom(rows, columns), retina_rows(result), geometry.pixel_area_mm2
    per_pixel = np.full(count, area or 1.0)
    surfaces = [getattr(result, name) for name in SURFACES]
    if found.nl:
        per_pixel *= Slabs.of(geometry, result.readable).widths(count)
    return {
        "formatVersion": CORRECTION_VERSION,
        "scan": record.scan,
        "scanHash": record.scan_sha256,
        "labelsHash": record.labels_sha256,
        "basedOn": {"revision": record.revision, "reading": record.grading.final},
        "shape": [count, rows, columns],
        "depthUm": depth,
        "ascanUm": ascan,
        "aspect": USUAL_ASPECT * depth / ascan if depth and ascan else zoom.depth / zoom.lateral,
        "focus": [focus.start, focus.stop],
        "start": by_fluid(result)[0],
        "classes": [asdict(lesion) for lesion in record.classes],
        "colours": dict(COLOURS),
        "unit": found.headline[0],
        "perPixel": per_pixel.tolist(),
        "fluidPixels": [bscan and bscan.pixels[TOTAL] for bscan in found.bscans],
        "enface": enface
        and {"width": enface.width, "height": enface.height, "lines": enface.lines},
        "centre": found.grid and found.grid.centre,
        "images": [_jpeg(bscan) for bscan in result.scan.display],
        "planes": [_packed(_plane(result, index)) for index in range(count)],
        "surfaces": _packed(np.nan_to_num(surfaces, nan=-1).round().astype("<i2")),
    }


def _plane(result: Segmentation, index: int) -> np.ndarray:
    """A pixel's label in its two low bits, and its level of doubt in the next two."""
    plane = result.labels[index].copy()
    for level in DOUBT_LEVELS:
        plane += (result.doubt[index] >= level).view(np.uint8) * np.uint8(4)
    return plane


def _packed(array: np.ndarray) -> str:
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return base64.b64encode(packer.compress(array.tobytes()) + packer.flush()).decode()


def _jpeg(bscan: np.ndarray) -> str:
    image = Image.fromarray(bscan)
    while True:
        for quality in JPEG_QUALITIES:
            content = encode_image(image, "JPEG", quality=quality)
            if len(content) <= JPEG_BYTES:
                return data_uri(content, "jpeg")
        image = image.resize((max(image.width * 3 // 4, 1), max(image.height * 3 // 4, 1)))
