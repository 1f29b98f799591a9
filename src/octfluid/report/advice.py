"""What to do next about a scan that failed."""

import re

# For each kind of cause: words by which its messages are known, and the next step. The first that
# matches counts. Messages are matched because results of every release hold nothing else.
NEXT_STEPS = (
    (
        r"no such file|cannot be opened|cannot search|no scans were found|missing from its folder",
        "Check the path, and that its drive is connected. Then run the same command again.",
    ),
    (
        r"fault of octfluid",
        "The log is in the study's folder, in .octfluid/logs. It names no file or patient.",
    ),
    (
        r"memory|worker died",
        "Close other programs, and run the same command again with --workers 1.",
    ),
    (
        r"result\.json",
        "Run `octfluid segment` on its file again, with the newest version of octfluid.",
    ),
    (
        r"no retina|no ILM",
        "Look at the picture. If it is no B-scan of the macula, leave it out of the study. If it "
        "is, export it again at full size, in grey and the right way up.",
    ),
    (
        r"the file says|--eye|another row of the list|spacing must",
        "Correct what the list or the options say of this scan, and run the command again.",
    ),
    (
        r"truncated|damaged|empty",
        "Copy or export the file again, and run the same command again.",
    ),
)
OTHERWISE = "Mend this or leave the file out, and run the same command again."


def next_step(error: str) -> str:
    """A sentence that says what the user can do about a scan's error.

    Examples
    --------
    >>> next_step("the file is empty")
    'Copy or export the file again, and run the same command again.'
    """
    return next((step for words, step in NEXT_STEPS if re.search(words, error)), OTHERWISE)
