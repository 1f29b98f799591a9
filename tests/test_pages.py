"""The pages in real Chromium. OCTFLUID_CHROMIUM names it if it is not on the PATH."""

import csv
import json
import os
import re
import shutil

import numpy as np
import pytest
import writers
from conftest import run, summary
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import ndimage
from studies import save_scan

from octfluid import correct_result, open_result, segment_study
from octfluid.phantom import make_phantom
from octfluid.report.comparisons import compare_results
from octfluid.store.names import legal_name

HOSTILE = "<img src=x onerror=alert(1)> \"&' #?% {{7}} <!--<script>"
NAME = legal_name(HOSTILE)


@pytest.fixture(scope="module")
def browser():
    names = [
        os.environ.get("OCTFLUID_CHROMIUM", ""),
        "chromium",
        "chromium-browser",
        "google-chrome",
    ]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium was not found")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Any script error, alert or request beyond the disk fails the test."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 768}), []
    page = context.new_page()
    page.asked_before_leaving = []

    def answer(dialog):
        (page.asked_before_leaving if dialog.type == "beforeunload" else faults).append(dialog.type)
        dialog.accept()

    page.on("dialog", answer)
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r.url)
    )
    yield page
    context.close()
    assert not faults


@pytest.fixture
def folder(phantom, tmp_path):
    segment_study(
        writers.dicom(tmp_path, phantom.scan.pixels, phantom.scan.spacing.steps), tmp_path / "out"
    )
    return tmp_path / "out/IM0001"


def open_report(page, folder):
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("body[data-ready]")


def shown(page):
    return int(re.match(r"B-scan (\d+)", page.inner_text("#where"))[1]) - 1


def on_screen(page, row, column):
    data, box = json.loads(page.text_content("#data")), page.locator("#bscan").bounding_box()
    (top, bottom), columns = data["focus"], data["shape"][2]
    scale = min(box["width"] / columns, box["height"] / ((bottom - top) * data["aspect"]))
    return (
        box["x"] + box["width"] / 2 + (column + 0.5 - columns / 2) * scale,
        box["y"] + box["height"] / 2 + (row + 0.5 - (top + bottom) / 2) * scale * data["aspect"],
    )


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=4)
    page.mouse.up()


def save_and_apply(page, folder):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(folder.parent / "saved.json")
    run("correct", folder, folder.parent / "saved.json")
    return open_result(folder).labels


def deepest(mask):
    return np.unravel_index(ndimage.distance_transform_edt(mask).argmax(), mask.shape)


def test_draw_save_apply_and_measure(page, folder, result):
    open_report(page, folder)
    index, row = shown(page), int(result.ilm[shown(page), 330]) + 15
    before = result.labels[index]
    cysts, _ = ndimage.label(before == 1)
    page.click("[data-tool=remove]")
    page.mouse.click(*on_screen(page, *deepest(before == 1)))
    page.click("[data-tool=retype]")
    page.mouse.click(*on_screen(page, *deepest(before == 2)))
    page.click("[data-label='2']")
    drag(page, (row, 310), (row, 360))
    page.keyboard.press("e")
    drag(page, (row, 335), (row, 335))
    drag(page, (row, 315), (row, 315))
    page.keyboard.press("Control+z")
    promised = float(re.search(r"now ([\d.]+) nL", page.inner_text("#status"))[1])

    labels = save_and_apply(page, folder)
    assert not labels[index][cysts == cysts[deepest(before == 1)]].any()
    assert labels[index][deepest(before == 2)] == 1
    assert labels[index, row, [300, 315, 335, 355, 370]].tolist() == [0, 2, 0, 2, 0]
    assert np.array_equal(np.delete(labels, index, 0), np.delete(result.labels, index, 0))
    volume = np.isin(labels, (1, 2)).sum() * np.prod(result.scan.spacing.steps) / 1e6
    assert float(summary(folder.parent)["IM0001"]["fluid_nl"]) == pytest.approx(volume)
    assert promised == pytest.approx(volume, abs=0.5)
    open_report(page, folder)
    assert "Corrected" in page.inner_text("header")
    assert not page.asked_before_leaving


def test_unsaved_edits_survive_a_reload(page, folder, result):
    open_report(page, folder)
    index, row = shown(page), int(result.ilm[shown(page), 330]) + 15
    page.keyboard.press("b")
    drag(page, (row, 320), (row, 340))
    page.reload()
    page.wait_for_selector("text=restored")
    assert page.asked_before_leaving
    assert save_and_apply(page, folder)[index, row, 330] == 1


def test_moving_about_and_moving_the_grid(page, folder):
    open_report(page, folder)
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    page.hover("#bscan")
    page.mouse.wheel(0, 100)
    page.wait_for_selector("text=B-scan 3 of 7")
    box = page.locator("#enface image").first.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 14)
    assert shown(page) == 6  # superior is up
    page.locator("[data-bscan]").first.click()
    bscans = json.loads((folder / "result.json").read_text())["measurements"]["bscans"]
    assert shown(page) == np.argmax([bscan["doubtful_pixels"] for bscan in bscans])

    pictures = {page.locator("#bscan").screenshot()}
    for control in ("[data-layer='1']", "[data-layer=doubt]", "[data-layer=surfaces]", "#zoom-in"):
        page.click(control)
        pictures.add(page.locator("#bscan").screenshot())
    assert len(pictures) == 5

    page.click("#grid-tool")
    page.mouse.click(box["x"] + box["width"] / 4, box["y"] + box["height"] / 2)
    save_and_apply(page, folder)
    grid = json.loads((folder / "result.json").read_text())["measurements"]["grid"]
    assert (grid["centred_on"], grid["centre"]) == ("user", pytest.approx([3, 96], abs=2))


def test_enabling_save_does_not_move_the_picture(page, folder):
    open_report(page, folder)
    for width in range(1330, 1400, 4):  # the toolbar is about to wrap here
        page.set_viewport_size({"width": width, "height": 768})
        boxes = []
        for disabled in ("true", "false"):
            page.evaluate(f"document.querySelector('#save').disabled = {disabled}")
            boxes.append(page.locator("#bscan").bounding_box())
        assert boxes[0] == boxes[1]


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


def test_ped_painted_in_the_page_is_measured_and_is_not_fluid(page, grey_method, tmp_path):
    (before,) = segment_study(save_scan(tmp_path / "a.png", 1), tmp_path / "out")
    open_report(page, tmp_path / "out/a")
    assert "not assessed" in page.inner_text(".figures")
    page.keyboard.press("3")
    drag(page, (38, 40), (38, 50))
    assert f"now {before['fluid_pixels']} px" in page.inner_text("#status")
    assert save_and_apply(page, tmp_path / "out/a")[0, 38, 45] == 3
    open_report(page, tmp_path / "out/a")
    assert "not assessed" not in page.inner_text(".figures")


def test_names_stay_text_and_the_index_sorts(page, wet, dry, tmp_path):
    Image.fromarray(wet.scan.pixels[0]).save(tmp_path / f"{HOSTILE}.png")
    Image.fromarray(dry.scan.pixels[0]).save(tmp_path / "dry.png")
    (tmp_path / f"broken {HOSTILE}.png").touch()
    segment_study(tmp_path, tmp_path / "out")
    page.goto((tmp_path / "out/index.html").as_uri())
    names = page.locator("tbody td:nth-child(2)")
    for heading, order in (
        ("Fluid", [NAME, "dry"]),
        ("Fluid", ["dry", NAME]),
        ("Doubt", [NAME, "dry"]),
    ):
        page.click(f"th >> text={heading}")
        assert names.all_inner_texts() == [*order, f"broken {NAME}"]
    page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth > 0)")

    names.first.locator("a").click()
    page.wait_for_selector("body[data-ready]")
    assert page.inner_text("h1") == NAME
    assert "nL" not in page.inner_text(".figures")
    assert not page.locator("#enface").count()
    compare_results([tmp_path / "out" / NAME, tmp_path / "out/dry"], tmp_path / "comparison")
    page.goto((tmp_path / "comparison/compare.html").as_uri())
    assert NAME in page.inner_text(".visits")
