"""How quick `octfluid review` is in Chromium: stepping, the next scan, and a very long list.

python benchmarks/review.py
python benchmarks/review.py --scans 1000 --only list

The cubes are phantoms of 128 × 1024 × 512 with their true masks, so no network runs. The list is
of one 49-B-scan record, copied with other names and ranges: the list reads nothing else. Times are
taken inside the page, from the key to the frame that shows its result.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from playwright.sync_api import sync_playwright
from speed import COMMAND

from octfluid import segment_study
from octfluid.methods.model import SHIPPED_MODEL, model_hash
from octfluid.phantom import Disease, make_phantom

CUBE, LISTED_SHAPE = (128, 1024, 512), (49, 120, 128)
DIFFERENT_BSCANS = 8  # each is repeated, since drawing 128 takes minutes
CUBES = 3
READING_S = 8  # a grader looks at a cube for at least this long, while the next is read ahead
LAPTOP = {"width": 1366, "height": 768}

# Does `act`, and gives the ms until `isDone` holds in a frame that has been drawn.
TIMER = """
window.timed = async (act, isDone) => {
  const start = performance.now();
  act();
  do await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  while (!isDone());
  return performance.now() - start;
};
window.press = (key) =>
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
window.shown = () => document.querySelector("#bscan .pane")?.dataset.shown;
"""
STEP = "(index) => timed(() => press('ArrowRight'), () => shown() === String(index))"
OPEN = """(key) => {
  const before = document.body.dataset.scan;
  return timed(() => press(key), () => document.body.dataset.scan !== before && shown());
}"""
LIST_ACTIONS = {
    "Search": "search.value = 'P0' + turn; search.dispatchEvent(new Event('input'))",
    "Clear the search": "search.value = ''; search.dispatchEvent(new Event('input'))",
    "Sort by name": "document.querySelector('#headings .name').click()",
    "Scroll": "rows.scrollTop = (rows.scrollHeight * (turn + 1)) / 7",
}


def make_study(folder, shape, count):
    """Segment phantoms with a method that gives their truth, and doubts every lesion's top."""
    bscans = min(DIFFERENT_BSCANS, shape[0])
    truth = make_phantom((bscans, *shape[1:]), Disease(detachment=150)).as_segmentation()
    repeated = np.arange(shape[0]) * bscans // shape[0]
    arrays = {name: getattr(truth, name)[repeated] for name in ("labels", "ilm", "rpe", "bruch")}
    edges = arrays["labels"] != np.roll(arrays["labels"], 3, axis=1)
    arrays |= {"doubt": edges * np.uint8(200), "readable": np.ones(shape[0], bool)}
    algorithm = replace(truth.algorithm, method="net", model_sha256=model_hash(SHIPPED_MODEL))
    (folder / "scans").mkdir(parents=True)
    for number in range(count):
        pixels = truth.scan.pixels[repeated]
        pixels[0, 0, 0] = number  # files of equal content are one scan
        np.save(folder / f"scans/{number}.npy", pixels)
    spacing = (6000 / shape[0], *truth.scan.spacing.steps[1:])

    def method(scan, *options):
        return type(truth)(scan, algorithm, **arrays)

    with patch("octfluid.study.job.segment_scan", method):
        segment_study(folder / "scans", folder / "out", spacing=spacing)
    return folder / "out"


def make_long_list(folder, count):
    study = make_study(folder, LISTED_SHAPE, 1)
    record = json.loads((study / "0/result.json").read_bytes())
    random = np.random.default_rng(0)
    for number in range(1, count):
        patient = f"P{number // 10:04}"
        record["scan"] = f"{patient}_OD_2024-{number % 10 + 1:02}-01"
        record["subject"] |= {"patient": patient, "eye": "OD"}
        record["date"] = record["scan"][-10:]
        fluid = record["measurements"]["nl"]["fluid"]
        fluid["high"] = fluid["low"] + random.exponential(60)
        (study / record["scan"]).mkdir()
        (study / record["scan"] / "result.json").write_text(json.dumps(record, indent=1))
    (study / "summary.csv").touch()  # or the server would write it again for these hollow folders
    return study


@contextmanager
def reviewing(study, browser):
    """A page on the work list, and the seconds until the command printed its link."""
    started = time.perf_counter()
    command = [*COMMAND, "review", study, "--grader", "Benchmark", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().split()[-1]
            start_s = time.perf_counter() - started
            page = browser.new_page(viewport=LAPTOP)
            page.set_default_timeout(300_000)
            page.add_init_script(TIMER)
            page.goto(link)
            page.wait_for_selector("a.row")
            yield page, start_s
            page.close()
        finally:
            server.kill()


def report(what, times_ms):
    median, load = statistics.median(times_ms), os.getloadavg()[0]
    print(f"| {what} | {median:,.0f} ms | {max(times_ms):,.0f} ms | {load:.1f} |", flush=True)


def time_cubes(folder, browser):
    with reviewing(make_study(folder, CUBE, CUBES), browser) as (page, _):
        report("Open a cube that was not read ahead", [page.evaluate(OPEN, "Enter")])
        time.sleep(READING_S)
        page.evaluate("timed(() => press('Home'), () => shown() === '0')")
        report("Step one B-scan", [page.evaluate(STEP, index) for index in range(1, CUBE[0])])
        opened = []
        for _ in range(CUBES - 1):
            time.sleep(READING_S)
            opened.append(page.evaluate(OPEN, "a"))
        report("Approve, and open the next cube", opened)


def time_list(folder, browser, count):
    with reviewing(make_long_list(folder, count), browser) as (page, start_s):
        report(f"Start the command on {count:,} scans", [1000 * start_s])
        page.reload()
        page.wait_for_selector("a.row")
        report("Load the list", [page.evaluate("performance.now()")])
        for what, act in LIST_ACTIONS.items():
            script = f"(turn) => timed(() => {{ {act} }}, () => true)"
            report(what, [page.evaluate(script, turn) for turn in range(6)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scans", type=int, default=10_000)
    parser.add_argument("--only", choices=["cubes", "list"])
    given = parser.parse_args()
    print(f"| Action | Median | Slowest | Load, on {os.cpu_count()} cores |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu"],  # without a screen it would imitate a graphics card, slowly
        )
        if given.only != "list":
            time_cubes(Path(name, "cubes"), browser)
        if given.only != "cubes":
            time_list(Path(name, "list"), browser, given.scans)


if __name__ == "__main__":
    main()
