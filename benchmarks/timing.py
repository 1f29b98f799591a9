"""Time a function or the command, for the benchmarks of speed."""

import compileall
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

import octfluid

SAMPLE_SECONDS = 0.03  # between two looks at a command's memory


@cache
def octfluid_command():
    """The command, with its code compiled as pip leaves it.

    A checkout under PYTHONDONTWRITEBYTECODE would otherwise be compiled anew in every run.
    """
    compileall.compile_dir(Path(octfluid.__file__).parent, quiet=1)
    return (sys.executable, "-m", "octfluid")


def best_of(runs, work, *arguments):
    """The seconds that the quickest of some calls takes."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def watch(*command):
    """Seconds, and the peak of the resident MB summed over a command's processes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):  # one may end while it is being counted
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(SAMPLE_SECONDS)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak / 1e6
