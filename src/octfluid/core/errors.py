"""Errors whose message is written for the user and holds nothing from a patient's header.

Any other exception that leaves octfluid is a bug in octfluid.
"""


class OctfluidError(ValueError):
    """Input that octfluid cannot use. The message names the cause."""


class UnreadableError(OctfluidError):
    """A file is damaged, too large, or of a kind that is not read."""


class NoRetinaError(OctfluidError):
    """An image holds no retina, which is not the same as a dry eye."""
