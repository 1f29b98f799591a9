"""The tables on poor scans in docs/accuracy.md: what is withheld, and how wrong the rest is.

python benchmarks/quality.py [tuning] [held-out] [collections] [-v]

Each degraded scan is set against the same scan as it is, figure by figure. The limits are tuned on
`tuning`. `held-out` has other degradations and other eyes, and is only ever reported: do not change
a limit for its sake. -v lists each figure that is given and wrong, and each clean scan that loses
one. The whole takes about ten minutes of one core; see `remembered.py` for quicker reruns.
"""

import argparse
import hashlib
from dataclasses import dataclass, field

import degradations
import held_out_degradations
import numpy as np
from corpus import DATA, items
from PIL import Image
from remembered import segment

from octfluid import Geometry, NoRetinaError, Scan, Spacing, measure

TOLERANCE, THICKNESS_TOLERANCE = 0.15, 0.1
# A difference of one small cyst is not counted, however small the amount. The pixels are those of a
# picture of `USUAL_PIXELS`, and make 0.002 mm².
ONE_CYST_NL, ONE_CYST_PIXELS, USUAL_PIXELS = 1.0, 45, 496 * 512
COLLECTIONS = ("duke", "cirrus", "kermany_masks", "kermany", "mexico", "octid")
STEP_UM, DEPTH_UM, LATERAL_UM = 122, 3.87, 11.3  # of the Duke volumes
TUNING_EYES, HELD_OUT_EYES = ("S01", "S03"), ("S02", "S04", "S05")


@dataclass
class Tally:
    """The figures of one degradation."""

    refused: int = 0
    withheld: int = 0
    given: int = 0
    errors: list[float] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)

    def add(self, name, clean, spoilt, one_cyst):
        """Both are figures by name. `spoilt` is None for a scan that was refused."""
        self.refused += spoilt is None
        for key, truth in clean.items():
            given = (spoilt or {}).get(key)
            if given is None:
                self.withheld += 1
                continue
            self.given += 1
            if truth:
                self.errors.append(abs(given / truth - 1))
            allowed = max(TOLERANCE * truth, one_cyst)
            if key[1].startswith("thickness"):
                allowed = THICKNESS_TOLERANCE * truth
            elif key[1] == "ped height":
                allowed = TOLERANCE * truth
            if abs(given - truth) > allowed:
                self.wrong.append(f"{name}, {key[1]} in {key[0]}: {given:.1f} for {truth:.1f}")


def _hash(text):
    return hashlib.sha256(text.encode()).digest()


def sample(held_out, collection, count, kind=None, suits=lambda item: True):
    """One scan each of the first patients that suit. A hash halves the patients and orders them."""
    by_patient = {}
    for item in sorted(items(collection, kind), key=lambda item: _hash(item.name)):
        if len(by_patient) < count and _hash(item.case)[0] % 2 == held_out and suits(item):
            by_patient.setdefault(item.case, item)
    return list(by_patient.values())


def wet_bscans(held_out):
    """Eyes with IRF, SRF and PED, from three makers or more."""

    def holds(label):
        return lambda item: (item.mask("labels") == label).any()

    eyes = HELD_OUT_EYES if held_out else TUNING_EYES
    found = [item for item in items("duke") if item.case in eyes][2::4]
    found += sample(held_out, "kermany_masks", 4, suits=holds(2))
    found += sample(held_out, "kermany", 7, "DME") + sample(held_out, "kermany", 7, "CNV")
    found += sample(held_out, "kermany", 2, "DRUSEN") + sample(held_out, "mexico", 3, "DME")
    found += sample(held_out, "cirrus", 6, "complete") + sample(held_out, "octid", 4, "CSR")
    return {item.name: Scan(item.image()) for item in found}


def duke_volume(eye, bscans=slice(None)):
    """The whole volume, or the eleven graded B-scans of an eye that has no more."""
    paths = sorted(DATA.glob(f"duke/volumes/{eye}/*")) or sorted(DATA.glob(f"duke/images/{eye}*"))
    positions = STEP_UM * np.array([int(path.stem[-2:]) for path in paths[bscans]], float)
    steps = np.diff(positions)
    spacing = Spacing(float(np.median(steps)), DEPTH_UM, LATERAL_UM)
    geometry = Geometry(spacing, positions=tuple(positions) if np.ptp(steps) else None)
    return Scan([np.asarray(Image.open(p).convert("L")) for p in paths[bscans]], geometry=geometry)


def figures(result):
    """Those that are given, by region and kind: every class and thickness in every zone."""
    found = measure(result)
    regions = {"scan": found.headline[1]}
    values = {}
    if found.ped and found.ped.greatest_height_pixels.value:
        values["scan", "ped height"] = found.ped.greatest_height_pixels.value
    if found.grid:
        zones = {**found.grid.circles, **found.grid.zones}
        del zones["centre"]  # it is the central 1 mm again
        for name, zone in zones.items():
            regions[name] = zone.nl
            values[name, "thickness"] = zone.thickness_um
            values[name, "thickness_bruch"] = zone.thickness_bruch_um
    for region, amounts in regions.items():
        values |= {(region, kind): amount and amount.value for kind, amount in amounts.items()}
    return {key: value for key, value in values.items() if value is not None}


def print_degraded(title, scans, family, names, verbose):
    tallies = {name: Tally() for name in names}
    for eye, scan in scans.items():
        clean = segment(scan)
        truth = figures(clean)
        is_volume = len(scan.pixels) > 1
        one_cyst = ONE_CYST_NL if is_volume else ONE_CYST_PIXELS * scan.pixels.size / USUAL_PIXELS
        for name, tally in tallies.items():
            try:
                given = figures(segment(Scan(family.degrade(name, clean), geometry=scan.geometry)))
            except NoRetinaError:
                given = None
            tally.add(eye, truth, given, one_cyst)
    print(f"\n{title}: {len(scans)} scans\n")
    print("| Degradation | Scans refused | Figures withheld | Given | Wrong | Median error |")
    print("|---|---|---|---|---|---|")
    for name, tally in tallies.items():
        share = tally.withheld / (tally.withheld + tally.given)
        error = f"{np.median(tally.errors):.0%}" if tally.errors else "–"
        cells = (name, tally.refused, f"{share:.0%}", tally.given, len(tally.wrong), error)
        print(f"| {' | '.join(map(str, cells))} |")
    withheld, given = (sum(getattr(t, n) for t in tallies.values()) for n in ("withheld", "given"))
    wrong = [f"{name}: {each}" for name, tally in tallies.items() for each in tally.wrong]
    print(f"\n{withheld} figures are withheld. {len(wrong)} of the {given} given are wrong.")
    if verbose:
        print(*wrong, sep="\n")


def print_tuning(verbose):
    family = degradations
    print_degraded("Tuning B-scans", wet_bscans(False), family, family.OF_BSCANS, verbose)
    thinned = {eye: duke_volume(eye, slice(6, 55, 2)) for eye in TUNING_EYES}
    print_degraded("Tuning volumes", thinned, family, family.OF_VOLUMES, verbose)


def print_held_out(verbose):
    family = held_out_degradations
    print_degraded("Held-out B-scans", wet_bscans(True), family, family.OF_BSCANS, verbose)
    sparse = {eye: duke_volume(eye) for eye in HELD_OUT_EYES}
    print_degraded("Held-out eyes of 11 B-scans", sparse, family, family.OF_VOLUMES, verbose)
    whole = {eye: duke_volume(eye) for eye in TUNING_EYES}
    print_degraded("The tuning eyes, whole", whole, family, family.OF_VOLUMES, verbose)


def print_collections(verbose):
    groups = {
        collection: ((item.name, Scan(item.image())) for item in items(collection))
        for collection in COLLECTIONS
    }
    groups["duke, as volumes"] = ((eye, duke_volume(eye)) for eye in TUNING_EYES + HELD_OUT_EYES)
    rows = {}
    for collection, scans in groups.items():
        kept = []
        for name, scan in scans:
            try:
                reasons = measure(segment(scan)).quality_reasons
            except NoRetinaError as error:
                reasons = (str(error),)
            kept.append(not reasons)
            if reasons and verbose:
                print(f"{collection} {name}:", *reasons)
        rows[collection] = len(kept), sum(kept)
    rows["All"] = np.sum(list(rows.values()), axis=0).tolist()
    print("\n| Collection | Scans | Keep every figure |\n|---|---|---|")
    for collection, (count, kept) in rows.items():
        print(f"| {collection} | {count} | {kept} ({kept / count:.1%}) |")


PARTS = {"tuning": print_tuning, "held-out": print_held_out, "collections": print_collections}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("-v", action="store_true", dest="verbose")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.verbose)


if __name__ == "__main__":
    main()
