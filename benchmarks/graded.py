"""What each collection graded, as sets of classes that a pixel may be."""

import numpy as np
from corpus import DUKE_COLUMNS, Item
from scipy import ndimage

from octfluid.retina.field import find_field
from octfluid.retina.surfaces import find_surfaces
from octfluid.training.targets import ANYTHING, FLUID, IRF, NO_LESION, PED, SRF, VITREOUS

# The Cirrus `other` masks mix kinds of fluid. These groups are model-labelled from overlays.
CIRRUS_SUBRETINAL = {"g01", "g05", "g11", "g20", "g32", "g37", "g44", "g49", "g56", "g58"}
CIRRUS_ATROPHIC = {"g08", "g10", "g16", "g35", "g38", "g53"}
CIRRUS_UNCLEAR = {"g22", "g56", "g62"}
# In these, the spaces under an epiretinal membrane were marked as IRF.
MEMBRANE_MARKED_AS_IRF = {"DME-3064922-53", "DME-3064922-206"}
UNDER_MEMBRANE = 14  # pixels from the membrane's top, within which such a space begins
SWELLING_MARKED_AS_SRF = "DME-778975-30"
# Diagnoses in which a PED may lie unmarked. In the others none is assumed.
WITH_PED = ("CNV", "DRUSEN", "AMD", "CSR")
CIRRUS_DEPTH_UM = 2000


def depth_um(item: Item, rows: int) -> float | None:
    if item.collection == "mexico":
        return None
    return 3.87 if item.is_spectralis else CIRRUS_DEPTH_UM / rows


def class_sets(item: Item) -> list[np.ndarray]:
    """One map of class bits for each grader."""
    if item.collection == "duke":
        return [_duke(item.mask(grader)) for grader in ("grader1", "grader2")]
    if item.collection == "cirrus":
        return [_cirrus(item)]
    if item.collection == "kermany_masks":
        return [_kermany(item)]
    allowed = NO_LESION if item.kind in ("NORMAL", "NO_DME") else _unmarked(item) | FLUID
    return [np.full(item.image().shape, allowed, np.uint8)]


def _unmarked(item):
    """What a pixel may be that is not fluid, in a collection that did not grade PED."""
    may_hold_ped = item.kind in WITH_PED or "amd" in item.diagnosis
    return NO_LESION | (PED if may_hold_ped else 0)


def _duke(mask):
    sets = np.full(mask.shape, NO_LESION | FLUID, np.uint8)
    sets[:, DUKE_COLUMNS] = np.where(mask[:, DUKE_COLUMNS], FLUID, NO_LESION)
    return sets


def _kermany(item):
    labels = item.mask("labels")
    sets = np.array([NO_LESION, IRF, SRF], np.uint8)[labels]
    sets[graded_ped(item) & (labels == 0)] = PED
    if item.name == SWELLING_MARKED_AS_SRF:
        sets[labels == 2] = FLUID
    if item.name in MEMBRANE_MARKED_AS_IRF:
        membrane, _ = _surfaces(item)
        spaces, _ = ndimage.label(labels)
        near = np.arange(len(labels))[:, None] < membrane + UNDER_MEMBRANE
        sets[np.isin(spaces, spaces[near]) & (labels > 0)] = VITREOUS
    return sets


def graded_ped(item):
    return (item.mask("rpe_elevation") > 0) | (item.mask("material") > 0)


def _cirrus(item):
    cyst, other = item.mask("cyst"), item.mask("other")
    ungraded = IRF if cyst is None else FLUID if other is None else 0
    sets = np.full(item.image().shape, _unmarked(item) | ungraded, np.uint8)
    if other is not None and other.any():
        _, rpe = _surfaces(item)
        pockets, count = ndimage.label(other)
        for pocket in (pockets == number for number in range(1, count + 1)):
            bottom = len(pocket) - pocket[::-1].argmax(0)
            gap = np.percentile((rpe - bottom)[pocket.any(0)], 35)
            if item.case in CIRRUS_ATROPHIC or (item.case in CIRRUS_UNCLEAR and gap < 3):
                sets[pocket] = ANYTHING
            elif gap < 15 and item.case in CIRRUS_SUBRETINAL:
                sets[pocket] = SRF
            else:
                sets[pocket] = FLUID if item.case in CIRRUS_UNCLEAR else IRF
    if cyst is not None:
        sets[cyst > 0] = IRF
    return sets


def _surfaces(item):
    image = item.image()
    field = find_field(image)
    margins = (field.columns.start, image.shape[1] - field.columns.stop)
    return [
        np.pad(surface + field.rows.start, margins, "edge")
        for surface in find_surfaces(field.image, field)
    ]
