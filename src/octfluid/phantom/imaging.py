"""A synthetic macula as an OCT device would show it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from octfluid.core.geometry import Geometry, Spacing
from octfluid.core.lesions import IRF, PED, SRF
from octfluid.core.scan import Scan
from octfluid.phantom import anatomy
from octfluid.phantom.anatomy import GREYS, LAYER, Disease
from octfluid.retina.grid import resize

FIELD_UM = (5856.0, 1920.0, 5786.0)


@dataclass(frozen=True)
class Phantom:
    scan: Scan
    labels: np.ndarray
    ilm: np.ndarray
    rpe: np.ndarray
    fovea: tuple[float, float]  # (B-scan, A-scan), from 0


def make_phantom(
    shape: tuple[int, int, int] = (49, 496, 512),
    disease: Disease = Disease(),  # noqa: B008 (frozen)
    *,
    seed: int = 0,
    fovea_offset_um: tuple[float, float] = (0.0, 0.0),
    bscan_spacing_um: float | None = None,
) -> Phantom:
    """A right eye over about 6 × 6 mm. One seed always gives the same volume."""
    random = np.random.default_rng(seed)
    count, rows, columns = shape
    steps = (
        bscan_spacing_um or min(FIELD_UM[0] / max(count - 1, 1), 250.0),
        round(FIELD_UM[1] / rows, 2),
        round(FIELD_UM[2] / columns, 2),
    )
    fovea = (
        (count - 1) / 2 + fovea_offset_um[0] / steps[0],
        (columns - 1) / 2 + fovea_offset_um[1] / steps[2],
    )
    y = (np.arange(count)[:, None] - fovea[0]) * steps[0]
    x = (np.arange(columns)[None, :] - fovea[1]) * steps[2]
    bruch = 1080 + random.uniform(-0.03, 0.03) * x - (x**2 + y**2) / random.uniform(7e4, 2e5)
    tops = (bruch + anatomy.layer_tops(x, y, disease, random)) / steps[1]
    cysts = anatomy.scatter_cysts(disease, random)
    vessels = anatomy.vessel_cover(x, y, random)

    pixels, labels = np.empty(shape, np.uint8), np.empty(shape, np.uint8)
    depth = np.arange(rows)[:, None] + 0.5
    for index in range(count):
        layers = sum((depth >= top).view(np.uint8) for top in tops[:, index])
        labels[index] = (layers == LAYER["subretinal fluid"]) * SRF
        labels[index][layers == LAYER["detachment"]] = PED
        for cyst in cysts:
            _carve(labels[index], cyst, x[0], y[index, 0], tops[:, index])
        below = (depth - tops[[0, -1], index][:, None]).astype(np.float32) * steps[1]
        pixels[index] = _render(np.asarray(layers), labels[index], below, vessels[index], random)

    geometry = Geometry(
        Spacing(*steps), eye="OD", bscan_direction="superior", ascan_direction="left"
    )
    rpe = tops[LAYER["detachment"] - 1]
    return Phantom(Scan(pixels, geometry=geometry), labels, tops[0], rpe, fovea)


def _carve(
    labels: np.ndarray, cyst: anatomy.Cyst, x: np.ndarray, y: float, tops: np.ndarray
) -> None:
    inside = 1 - ((x - cyst.x) ** 2 + (y - cyst.y) ** 2) / cyst.radius**2
    columns = np.flatnonzero(inside > 0)
    top, bottom = tops[cyst.layer - 1, columns], tops[cyst.layer, columns]
    half = cyst.height * (bottom - top) / 2 * inside[columns] ** 0.4
    middle = 0.54 * top + 0.46 * bottom
    hollow = np.abs(np.arange(len(labels))[:, None] + 0.5 - middle) < half
    labels[:, columns] = np.where(hollow, IRF, labels[:, columns])


def _render(
    layers: np.ndarray,
    labels: np.ndarray,
    below: np.ndarray,
    vessels: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    under_ilm, under_bruch = below

    def noise(rows: int, columns: int) -> np.ndarray:
        return resize(random.standard_normal((rows, columns), np.float32), layers.shape)

    grey = np.array(list(GREYS.values()), np.float32)[layers] * (1 + 0.06 * noise(90, 70))
    lumina = np.clip(1.5 * noise(44, 48), 0, 1) * np.clip(under_bruch / 70 - 0.3, 0, 1)
    grey *= np.exp(-((under_bruch.clip(0) / 370) ** 1.5)) * (1 - 0.6 * lumina)
    grey[labels == IRF] = 0.06
    grey += 0.3 * vessels * anatomy.bell(under_ilm - 45, 22)
    grey *= 1 - 0.55 * vessels * np.clip(under_ilm / 40 - 1.6, 0, 1)
    grey = ndimage.gaussian_filter(grey, (1.1, 0.8), truncate=3)
    speckle = noise(int(0.7 * len(grey)), grey.shape[1]) * (0.055 + 0.04 * grey)
    return (24 + 195 * (grey + speckle)).clip(0, 255).astype(np.uint8)
