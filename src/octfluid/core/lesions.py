"""The classes of lesion that a mask can hold, defined once for the whole product.

Which of them a method assesses is `Algorithm.classes`, and which of them a result has figures for
is `Segmentation.classes`. A class outside that list was not assessed, which is not the same as
being absent.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from types import MappingProxyType
from typing import Any, Final

import numpy as np
from PIL import ImageColor

# The numbers in a mask, as in the RETOUCH challenge. 0 is no lesion.
IRF: Final = 1
SRF: Final = 2
PED: Final = 3


@dataclass(frozen=True)
class LesionClass:
    """One class of lesion.

    Attributes
    ----------
    number : int
        Its label in a mask.
    key : str
        Its name in measurements, column names and style sheets, such as "irf".
    name : str
        Its short name for people, such as "IRF".
    full_name : str
        The same, spelled out.
    colour : str
        As "#rrggbb", from Okabe and Ito's set, which colour-blind readers can tell apart.
    is_fluid : bool
        Whether it counts towards the total fluid.
    """

    number: int
    key: str
    name: str
    full_name: str
    colour: str
    is_fluid: bool

    @property
    def rgb(self) -> tuple[int, ...]:
        """The colour's red, green and blue, each from 0 to 255."""
        return ImageColor.getrgb(self.colour)


IRF_CLASS = LesionClass(IRF, "irf", "IRF", "Intraretinal fluid", "#56b4e9", is_fluid=True)
SRF_CLASS = LesionClass(SRF, "srf", "SRF", "Subretinal fluid", "#e69f00", is_fluid=True)
PED_CLASS = LesionClass(
    PED, "ped", "PED", "Pigment epithelial detachment", "#009e73", is_fluid=False
)
# What label 1 means in the mask of a method that cannot tell IRF from SRF.
UNTYPED_FLUID = LesionClass(IRF, "fluid", "fluid", "Retinal fluid", "#56b4e9", is_fluid=True)

LESION_CLASSES = (IRF_CLASS, SRF_CLASS, PED_CLASS)

# By key. The last three are no class, but are drawn beside the classes and must differ from them:
# IRF and SRF together, indeterminacy, and the lines of the surfaces.
COLOURS: Mapping[str, str] = MappingProxyType(
    {lesion.key: lesion.colour for lesion in (UNTYPED_FLUID, *LESION_CLASSES)}
    | {"total": "#a48cff", "doubt": "#cc79a7", "surfaces": "#f0e442"}
)
# Red, green and blue by label, from 0.
LABEL_RGB = ((0, 0, 0), *(lesion.rgb for lesion in LESION_CLASSES))


def is_fluid(labels: np.ndarray) -> np.ndarray:
    """Mark the pixels that are fluid of any type. PED is not fluid.

    Parameters
    ----------
    labels : ndarray of int
        A mask of any shape.

    Returns
    -------
    ndarray of bool

    Examples
    --------
    >>> is_fluid(np.array([0, IRF, SRF, PED])).tolist()
    [False, True, True, False]
    """
    fluid = np.zeros(labels.shape, bool)
    for lesion in LESION_CLASSES:
        if lesion.is_fluid:
            fluid |= labels == lesion.number
    return fluid


def allowed_classes(typed: bool) -> tuple[LesionClass, ...]:
    """The classes that a mask may hold, and so that a grader may draw.

    Parameters
    ----------
    typed : bool
        Whether the mask tells IRF from SRF.

    Returns
    -------
    tuple of LesionClass

    Examples
    --------
    >>> [(lesion.number, lesion.name) for lesion in allowed_classes(typed=False)]
    [(1, 'fluid'), (3, 'PED')]
    """
    return LESION_CLASSES if typed else (UNTYPED_FLUID, PED_CLASS)


def classes_as_json(assessed: Iterable[LesionClass]) -> list[dict[str, Any]]:
    """Describe a result's classes in plain values, for a page's script or a record.

    Parameters
    ----------
    assessed : iterable of LesionClass
        The classes that were assessed, such as `result.classes`.

    Returns
    -------
    list of dict
        One for each class that the mask may hold, with the fields of `LesionClass` and `assessed`.

    Examples
    --------
    >>> [(c["key"], c["assessed"]) for c in classes_as_json([IRF_CLASS, SRF_CLASS])]
    [('irf', True), ('srf', True), ('ped', False)]
    """
    assessed = set(assessed)
    return [
        asdict(lesion) | {"assessed": lesion in assessed}
        for lesion in allowed_classes(typed=UNTYPED_FLUID not in assessed)
    ]
