"""The tables on poor scans in docs/accuracy.md: what is withheld, and how wrong the rest is.

python benchmarks/quality.py [bscans] [volumes] [collections] [-v]

Each degraded scan is set against the same scan as it is. The samples are fixed by a hash of the
files' names. -v also lists each figure that is given and wrong, and each clean scan that loses one.
"""

import hashlib
import sys
from dataclasses import dataclass, field

import numpy as np
from corpus import DATA, items
from degradations import OF_BSCANS, OF_VOLUMES, degrade
from PIL import Image

from octfluid import NoRetinaError, Scan, measure, segment

VERBOSE = "-v" in sys.argv
TOLERANCE, THICKNESS_TOLERANCE = 0.15, 0.1
# Below these, a few pixels are 15%. Smaller figures are held to 15% of these instead.
SMALL_SHARE_OF_BSCAN, SMALL_NL = 0.003, 20
COLLECTIONS = {"duke": 15, "cirrus": 35, "kermany_masks": 45, "kermany": 105, "mexico": 20}
COLLECTIONS["octid"] = 65  # each about a sixth of its collection
THINNED, THINNED_SPACING = slice(6, 55, 2), (244, 3.87, 11.3)
FOR_VOLUMES = (
    "Shadow, 40% left",
    "Shadow at the side, 15% left",
    "Dark band, 15% left",
    "Signal 50%, noise 15",
    "Signal 40%, noise 20",
    "Blur of 1 px",
    "Blur of 3 px",
    "Greys to the power 3",
    *OF_VOLUMES,
)


@dataclass
class Tally:
    """The figures of one degradation."""

    scans: int = 0
    refused: int = 0
    withheld: int = 0
    errors: list[float] = field(default_factory=list)
    wrong: int = 0

    def add(self, name, clean, spoilt, small):
        """Both are figures by name. `spoilt` is None for a scan that was refused."""
        self.scans += 1
        self.refused += spoilt is None
        for key, truth in clean.items():
            given = (spoilt or {}).get(key)
            if given is None:
                self.withheld += 1
                continue
            is_thickness = "thickness" in key
            error = (given - truth) / (truth if is_thickness else max(truth, small))
            if truth:
                self.errors.append(abs(error))
            if abs(error) > (THICKNESS_TOLERANCE if is_thickness else TOLERANCE):
                self.wrong += 1
                if VERBOSE:
                    print(f"  {name}, {key}: {given:.0f} for {truth:.0f}")


def sample(collection, count, kind=None, suits=lambda item: True):
    """The first scans that suit, in the order of a hash."""
    ordered = sorted(
        items(collection, kind), key=lambda i: hashlib.sha256(i.name.encode()).digest()
    )
    return (item for item, _ in zip(filter(suits, ordered), range(count), strict=False))


def wet_bscans():
    """Eyes with IRF, SRF and PED, from two makers."""

    def holds(label, pixels):
        return lambda item: (item.mask("labels") == label).sum() > pixels

    found = [item for item in items("duke") if item.name in ("S01_31", "S02_31", "S04_27")]
    found += [*sample("kermany_masks", 3, suits=holds(2, 600))]
    found += [*sample("kermany_masks", 2, suits=holds(1, 2500)), *sample("kermany", 3, "CNV")]
    found += [*sample("cirrus", 3, "complete"), *sample("octid", 2, "CSR")]
    return {item.name: Scan(item.image()) for item in found}


def volumes():
    def read(eye):
        paths = sorted(DATA.glob(f"duke/volumes/{eye}/*"))[THINNED]
        return Scan([np.asarray(Image.open(path).convert("L")) for path in paths], THINNED_SPACING)

    return {eye: read(eye) for eye in ("S01", "S03")}


def figures(result):
    """By name, those that are given: each class in the scan and the circles, and the thickness."""
    found = measure(result)
    regions = {"scan": found.headline[1]}
    values = {}
    if found.grid:
        regions |= {name: circle.nl for name, circle in found.grid.circles.items()}
        values["thickness"] = found.central_subfield_thickness_um
        values["thickness to Bruch's"] = found.central_subfield_thickness_bruch_um
    for region, amounts in regions.items():
        values |= {f"{key} in {region}": amount and amount.value for key, amount in amounts.items()}
    return {key: value for key, value in values.items() if value is not None}


def print_degraded(title, scans, degradations):
    tallies = {name: Tally() for name in degradations}
    count = 0
    for name, scan in scans.items():
        clean = segment(scan, threads=1)
        truth = figures(clean)
        count += len(truth)
        small = SMALL_NL if len(scan.pixels) > 1 else SMALL_SHARE_OF_BSCAN * scan.pixels.size
        for degradation, tally in tallies.items():
            try:
                spoilt = Scan(degrade(degradation, clean), geometry=scan.geometry)
                given = figures(segment(spoilt, threads=1))
            except NoRetinaError:
                given = None
            tally.add(f"{degradation}: {name}", truth, given, small)
    print(f"\n{title}: {len(scans)} scans with {count} figures\n")
    print("| Degradation | Scans refused | Figures withheld | Given and wrong | Median error |")
    print("|---|---|---|---|---|")
    for name, tally in tallies.items():
        error = f"{np.median(tally.errors):.0%}" if tally.errors else "–"
        print(f"| {name} | {tally.refused} | {tally.withheld} | {tally.wrong} | {error} |")
    given = sum(count - tally.withheld for tally in tallies.values())
    print(f"\n{sum(tally.wrong for tally in tallies.values())} of {given} given figures are wrong.")


def print_collections():
    rows = {}
    for collection, count in COLLECTIONS.items():
        rows[collection] = [count, 0]
        for item in sample(collection, count):
            try:
                reasons = measure(segment(item.image(), threads=1)).quality_reasons
            except NoRetinaError as error:
                reasons = (str(error),)
            rows[collection][1] += not reasons
            if reasons and VERBOSE:
                print(f"  {collection} {item.name}:", *reasons)
    rows["All"] = np.sum(list(rows.values()), axis=0).tolist()
    print("\n| Collection | Scans | Keep every figure |\n|---|---|---|")
    for collection, (count, kept) in rows.items():
        print(f"| {collection} | {count} | {kept} ({kept / count:.1%}) |")


def main():
    parts = set(sys.argv[1:]) - {"-v"} or {"bscans", "volumes", "collections"}
    if "bscans" in parts:
        print_degraded("Single B-scans", wet_bscans(), OF_BSCANS)
    if "volumes" in parts:
        print_degraded("Volumes", volumes(), FOR_VOLUMES)
    if "collections" in parts:
        print_collections()


if __name__ == "__main__":
    main()
