"""The offline pages in a real browser."""

import csv
import json
import re

import numpy as np
import writers
from browsers import HOSTILE, browser, expect_bscan, new_page, page, shown  # noqa: F401
from PIL import Image
from studies import save_scan

from octfluid import correct_result, segment_study
from octfluid.phantom import make_phantom
from octfluid.report.comparisons import compare_results
from octfluid.store.names import legal_name

NAME = legal_name(HOSTILE)


def open_report(page, folder):
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("body[data-ready]")


def test_moving_about_a_report(page, phantom, tmp_path):
    segment_study(
        writers.dicom(tmp_path, phantom.scan.pixels, phantom.scan.spacing.steps), tmp_path / "out"
    )
    folder = tmp_path / "out/IM0001"
    open_report(page, folder)
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    page.hover("#bscan")
    page.mouse.wheel(0, 100)
    expect_bscan(page, 2)
    box = page.locator("#enface image").first.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 14)
    expect_bscan(page, 6)  # superior is up
    page.locator("[data-bscan]").first.click()
    bscans = json.loads((folder / "result.json").read_text())["measurements"]["bscans"]
    expect_bscan(page, np.argmax([bscan["doubtful_pixels"] if bscan else 0 for bscan in bscans]))

    pictures = {page.locator("#bscan").screenshot()}
    for control in ("[data-layer='1']", "[data-layer=doubt]", "[data-layer=surfaces]", "#zoom-in"):
        page.click(control)
        pictures.add(page.locator("#bscan").screenshot())
    for slider in ("#brightness", "#contrast"):
        page.fill(slider, "1")
        pictures.add(page.locator("#bscan").screenshot())
    assert len(pictures) == 7


def test_a_report_cannot_be_edited_and_stores_nothing(page, grey_method, tmp_path):
    segment_study(save_scan(tmp_path / "v.npy", 1, bscans=3), tmp_path / "out")
    open_report(page, tmp_path / "out/v")
    caption = page.inner_text("#bscan output")
    page.keyboard.press("b")
    page.click("#bscan")
    assert (shown(page), page.inner_text("#bscan output")) == (1, caption)
    assert page.evaluate("localStorage.length") == 0
    assert "octfluid review" in page.inner_text(".details")


def test_a_noisy_volume_stays_under_10_mb_and_prints_on_one_page(page, tmp_path):
    pixels = np.tile(make_phantom((7, 1024, 512)).scan.pixels, (7, 1, 1))
    noisy = (pixels + np.random.default_rng(0).integers(-25, 25, pixels.shape, np.int16)).clip(
        0, 255
    )
    segment_study(
        writers.itk(tmp_path, noisy.astype(np.uint8), (122, 1.9, 11.3), "v.nii"), tmp_path / "out"
    )
    assert (tmp_path / "out/v/report.html").stat().st_size < 10_000_000
    open_report(page, tmp_path / "out/v")
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1


def test_a_patient_a_grader_and_a_comment_stay_text(page, grey_method, tmp_path):
    save_scan(tmp_path / "a.png", 1)
    with (tmp_path / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path", "patient"], ["a.png", HOSTILE]])
    (row,) = segment_study([], tmp_path / "out", scan_list=tmp_path / "list.csv")
    correct_result(tmp_path / "out" / row["scan"], grader=HOSTILE, comment=HOSTILE)
    open_report(page, tmp_path / "out" / row["scan"])
    assert page.inner_text("body").count(HOSTILE) == 3
    page.goto((tmp_path / "out/index.html").as_uri())
    assert HOSTILE in page.inner_text("tbody")


def test_names_stay_text_and_the_index_sorts(page, wet, dry, tmp_path):
    Image.fromarray(wet.scan.pixels[0]).save(tmp_path / f"{HOSTILE}.png")
    Image.fromarray(dry.scan.pixels[0]).save(tmp_path / "dry.png")
    (tmp_path / f"broken {HOSTILE}.png").touch()
    segment_study(tmp_path, tmp_path / "out")
    page.goto((tmp_path / "out/index.html").as_uri())
    names = page.locator("td.scan > a")
    for heading, order in (
        ("Fluid", [NAME, "dry"]),
        ("Fluid", ["dry", NAME]),
        ("Indeterminacy", [NAME, "dry"]),
    ):
        page.click(f"th >> text={heading}")
        assert names.all_inner_texts() == [*order, f"broken {NAME}"]
    page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth > 0)")

    names.first.click()
    page.wait_for_selector("body[data-ready]")
    assert page.inner_text("h1") == NAME
    assert "nL" not in page.inner_text(".figures")
    assert not page.locator("#enface").count()
    compare_results([tmp_path / "out" / NAME, tmp_path / "out/dry"], tmp_path / "comparison")
    page.goto((tmp_path / "comparison/compare.html").as_uri())
    assert NAME in page.inner_text(".visits")
