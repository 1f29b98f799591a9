"""The fovea's figures in docs/method.md: five Duke eyes, whole and cut about.

python benchmarks/fovea.py

Two eyes are whole volumes, and three have only their eleven graded B-scans. The true centres are
model-labelled. The finder's constants were set on these same eyes.
"""

from dataclasses import replace

import numpy as np
from corpus import DATA
from PIL import Image

from octfluid import Geometry, Scan, Spacing, segment
from octfluid.retina.fovea import find_fovea

STEP_UM, DEPTH_UM, LATERAL_UM = 122, 3.87, 11.3
# The B-scan's number, as in its file name, and the A-scan.
CENTRES = {"S01": (31, 384), "S02": (31, 368), "S03": (31, 360), "S04": (27, 360), "S05": (29, 385)}
ASCANS = np.arange(768)


def load(eye):
    paths = sorted(DATA.glob(f"duke/volumes/{eye}/*")) or sorted(DATA.glob(f"duke/images/{eye}*"))
    pixels = np.stack([np.asarray(Image.open(path).convert("L")) for path in paths])
    return segment(pixels), np.array([int(path.stem[-2:]) for path in paths])


def error_um(result, numbers, centre, keep=None, ascans=ASCANS, missing=None):
    """Of the fovea that is found in a part of a result, or NaN if none is."""
    keep = np.ones(len(numbers), bool) if keep is None else keep
    readable = result.readable if missing is None else result.readable & ~missing
    numbers = numbers[keep]
    spacing = Spacing(STEP_UM * np.median(np.diff(numbers)), DEPTH_UM, LATERAL_UM)
    geometry = Geometry(spacing, positions=tuple(STEP_UM * numbers))
    names = ("labels", "doubt", "ilm", "rpe", "bruch", "flaws")
    part = replace(
        result,
        scan=Scan(result.scan.pixels[keep][..., ascans], geometry=geometry),
        readable=readable[keep],
        **{name: getattr(result, name)[keep][..., ascans] for name in names},
    )
    fovea = find_fovea(part)
    if fovea is None:
        return np.nan
    bscan = np.interp(fovea.centre[0], np.arange(len(numbers)), numbers)
    ascan = np.interp(fovea.centre[1], np.arange(len(ascans)), ascans)
    return np.hypot((bscan - centre[0]) * STEP_UM, (ascan - centre[1]) * LATERAL_UM)


def variants(numbers, centre):
    """For each row of the table, the arguments of `error_um`."""
    bscans, ascan = numbers - centre[0], centre[1]
    return {
        "Whole, and mirrored": [{}, {"ascans": ASCANS[::-1]}],
        "Cut to 3 mm, or to 1 mm from the fovea on one side": [
            {"keep": abs(bscans) <= 12, "ascans": ASCANS[ascan - 130 : ascan + 130]},
            {"ascans": ASCANS[ascan - 90 :]},
            {"ascans": ASCANS[: ascan + 90]},
            {"keep": bscans >= -9},
        ],
        "Every second B-scan, or 0.4 mm missing at the fovea": [
            {"keep": np.arange(len(numbers)) % 2 == 1},
            {"missing": abs(bscans) <= 1},
        ],
        "The fovea cut off, or 1.6 mm missing at it": [
            {"ascans": ASCANS[ascan + 70 :]},
            {"ascans": ASCANS[: ascan - 70]},
            {"keep": bscans < -6},
            {"keep": bscans > 6},
            {"missing": abs(bscans) <= 6},
        ],
    }


def main():
    errors = {}
    for eye, centre in CENTRES.items():
        result, numbers = load(eye)
        for name, cases in variants(numbers, centre).items():
            errors.setdefault(name, []).extend(
                error_um(result, numbers, centre, **c) for c in cases
            )
    print("| Scans | Cases | Within 0.2 mm | Further off | None found |")
    for name, each in errors.items():
        each = np.array(each)
        counts = len(each), (each <= 200).sum(), (each > 200).sum(), np.isnan(each).sum()
        print(f"| {name} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main()
