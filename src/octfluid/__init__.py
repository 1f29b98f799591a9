"""Finds fluid in retinal OCT scans and measures it. For research, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from octfluid.core.errors import NoRetinaError, OctfluidError, UnreadableError
from octfluid.version import __version__

if TYPE_CHECKING:
    from octfluid.api import segment
    from octfluid.cohort.run import segment_study
    from octfluid.core.geometry import Geometry, Spacing
    from octfluid.core.scan import Scan
    from octfluid.core.segmentation import Segmentation
    from octfluid.formats import read, read_all
    from octfluid.measurement.fluid import measure
    from octfluid.neutrosophic.estimator import NeutrosophicCMeans
    from octfluid.results.store import open_result

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "Geometry": "core.geometry",
    "NeutrosophicCMeans": "neutrosophic.estimator",
    "Scan": "core.scan",
    "Segmentation": "core.segmentation",
    "Spacing": "core.geometry",
    "measure": "measurement.fluid",
    "open_result": "results.store",
    "read": "formats",
    "read_all": "formats",
    "segment": "api",
    "segment_study": "cohort.run",
}
__all__ = [
    "Geometry",
    "NeutrosophicCMeans",
    "NoRetinaError",
    "OctfluidError",
    "Scan",
    "Segmentation",
    "Spacing",
    "UnreadableError",
    "__version__",
    "measure",
    "open_result",
    "read",
    "read_all",
    "segment",
    "segment_study",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'octfluid' has no attribute {name!r}")
    return getattr(import_module(f"octfluid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
