"""Two savings at start-up, for the command and its workers.

Both change the whole process, so neither is for a program that only imports octfluid.
"""

import atexit
import gc
import importlib
import sys

NEW_OBJECTS_PER_COLLECTION = 50_000  # Python's own limit is 700 or 2,000, by version


def collect_less_often() -> None:
    """Make Python search for garbage less often, and not at all as it exits.

    The libraries make many objects that live to the end. Searching them over and over would take a
    tenth of the time for a volume.
    """
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)


def import_nibabel_alone() -> None:
    """Import nibabel without its optional pydicom. Call this while no other thread imports.

    nibabel would load pydicom to parse DICOM tags inside a NIfTI header, which we never look at.
    That too would take a tenth of the time for a volume. Afterwards pydicom imports as usual.
    """
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]  # Python's mark for "missing"
        try:
            importlib.import_module("nibabel")
        finally:
            del sys.modules["pydicom"]
