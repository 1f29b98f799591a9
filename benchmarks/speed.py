"""Speed and memory, as ratios to a peer in the same run. Run it on an idle machine.

python benchmarks/speed.py            # all
python benchmarks/speed.py clustering segment
"""

import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import corpus
import numpy as np
import psutil
import skfuzzy
from peer import unet_seconds
from PIL import Image
from scipy import ndimage

import octfluid
from octfluid.formats.nifti import encode_nifti
from octfluid.phantom import make_phantom

COMMAND = [sys.executable, "-m", "octfluid"]


def best_of(runs, work):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def watch(*command):
    """Seconds, and the peak of the resident MB summed over a command's processes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        try:
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        except psutil.Error:
            pass  # one ended while it was being counted
        time.sleep(0.03)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak / 1e6


@cache
def volume():
    """A real swollen eye if the collections are at hand."""
    folder = corpus.DATA / "duke/volumes/S01"
    if folder.exists():
        return np.ascontiguousarray(octfluid.read(folder).pixels[6:55, :, 128:640])
    return make_phantom().scan.pixels


@cache
def peer_seconds():
    return unet_seconds(volume())


def save(folder, pixels, spacing=(122, 3.87, 11.3)):
    path = folder / "volume.nii.gz"
    path.write_bytes(encode_nifti(pixels, octfluid.Scan(pixels, spacing).geometry, ""))
    return path


def segment_command(folder, path):
    shutil.rmtree(folder / "out", ignore_errors=True)
    return [*COMMAND, "segment", path, "-o", folder / "out"]


def clustering(folder):
    means = ndimage.uniform_filter(volume()[24].astype(float), 5).reshape(-1, 1)
    cases = {"5 × 5 means": means, "250,000 × 3": np.random.default_rng(0).random((250_000, 3))}
    for name, points in cases.items():
        model = octfluid.NeutrosophicCMeans(12, tol=0, max_iter=50)
        ours = best_of(5, lambda: model.fit(points))  # noqa: B023
        theirs = best_of(1, lambda: skfuzzy.cmeans(points.T, 12, 2, 0, 50, seed=0))  # noqa: B023
        print(f"fit, {name}: {ours:.3f} s, {theirs / ours:.0f}× faster than scikit-fuzzy")


def segment(folder):
    np.save(folder / "v.npy", volume())
    print(f"plain U-Net: {peer_seconds():.1f} s")
    for method in ("net", "ncm"):
        seconds = best_of(5, lambda: octfluid.segment(volume(), method))  # noqa: B023
        code = "import octfluid, sys; octfluid.segment(*sys.argv[1:]).indeterminacy"
        megabytes = watch(sys.executable, "-c", code, folder / "v.npy", method)[1]
        print(
            f"{method}: {seconds:.2f} s, {peer_seconds() / seconds:.0f}× faster, {megabytes:.0f} MB"
        )


def command(folder):
    def run(*arguments):
        return best_of(5, lambda: subprocess.run(arguments, check=True, capture_output=True))

    path = save(folder, volume())
    seconds = best_of(
        5, lambda: subprocess.run(segment_command(folder, path), check=True, capture_output=True)
    )
    print(f"whole command: {seconds:.2f} s, {peer_seconds() / seconds:.1f}× faster than the U-Net")
    help_seconds, numpy_seconds = run(*COMMAND, "--help"), run(sys.executable, "-c", "import numpy")
    print(f"--help: {help_seconds:.2f} s, {help_seconds / numpy_seconds:.1f}× `import numpy`")


def single(folder):
    bscan, path = volume()[24], folder / "bscan.png"
    Image.fromarray(bscan).save(path)
    peer = peer_seconds() / len(volume())
    seconds = best_of(20, lambda: octfluid.segment(bscan))
    print(f"one B-scan: {1000 * seconds:.0f} ms, {peer / seconds:.0f}× faster than the U-Net")
    seconds, megabytes = min(watch(*segment_command(folder, path)) for _ in range(3))
    print(f"whole command, one B-scan: {seconds:.2f} s, {megabytes:.0f} MB")


def scaling(folder):
    for repeats in (1, 10):
        path = save(folder, volume().repeat(repeats, 0), (122 / repeats, 3.87, 11.3))
        print(
            "{} B-scans: {:.1f} s, {:.0f} MB".format(
                49 * repeats, *watch(*segment_command(folder, path))
            )
        )
    cube = ndimage.zoom(volume(), (128 / 49, 1024 / 496, 1), order=0)
    path = save(folder, cube, (47, 1.87, 11.3))
    print("128 × 1024 × 512: {:.1f} s, {:.0f} MB".format(*watch(*segment_command(folder, path))))


if __name__ == "__main__":
    benchmarks = {work.__name__: work for work in (clustering, segment, command, single, scaling)}
    with tempfile.TemporaryDirectory() as scratch:
        for wanted in sys.argv[1:] or benchmarks:
            benchmarks[wanted](Path(scratch))
