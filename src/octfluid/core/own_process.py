"""A saving at start-up, for the command and its workers.

It changes the whole process, so it is not for a program that only imports octfluid.
"""

import atexit
import gc

NEW_OBJECTS_PER_COLLECTION = 50_000  # Python's own limit is 700 or 2,000, by version


def collect_less_often() -> None:
    """Make Python search for garbage less often, and not at all as it exits.

    The libraries make many objects that live to the end. Searching them over and over would take a
    tenth of the time for a volume.
    """
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
