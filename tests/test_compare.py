import shutil

import pytest
import writers
from conftest import read_csv, run, summary

from octfluid import OctfluidError, __version__, segment_study
from octfluid.api import correct_result
from octfluid.phantom import Disease, make_phantom
from octfluid.report.compare_page import compare_results

SHAPE = (13, 320, 384)
LISTED = ("dry", "wet", "again", "left", "narrow", "undated", "gone", "empty")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    wet, dry = make_phantom(SHAPE), make_phantom(SHAPE, Disease.none())
    volumes = dict.fromkeys(["wet", "again", "left", "undated"], wet.scan.pixels)
    volumes |= {"dry": dry.scan.pixels, "narrow": wet.scan.pixels[3:10]}
    for number, (name, pixels) in enumerate(volumes.items()):
        pixels = pixels.copy()
        pixels[0, 0, 0] = number  # files of equal content would be one scan
        writers.itk(folder, pixels, wet.scan.spacing.steps, f"{name}.nii")
    (folder / "empty").mkdir()
    (folder / "list.csv").write_text(
        "path;patient;eye;date\ndry.nii;=P1;OD;01.05.2024\nwet.nii;=P1;OD;01.01.2024\n"
        "again.nii;=p1;OD;01.02.2024\nleft.nii;=P1;OS;01.01.2024\nnarrow.nii;=P1;OS;01.02.2024\n"
        "undated.nii;P2;OD;\ngone.nii;P3;OD;01.01.2024\nempty;P4;OD;\n"
    )
    rows = segment_study([], folder / "out", scan_list=folder / "list.csv")
    for row, name in zip(rows, LISTED, strict=True):  # names that the tests can read
        (folder / "out" / row["scan"]).rename(folder / "out" / name)
    run("refresh", folder / "out")
    return folder


def verdicts(folders, tmp_path):
    (course,), _ = compare_results(folders, tmp_path / "comparison")
    return {c.region: (c.verdict, c.reason) for c in course.changes[-1] if c.kind == "fluid"}


def test_the_lists_columns_reach_the_summary(study):
    rows = summary(study / "out")
    assert [rows["dry"][name] for name in ("patient", "eye", "date")] == [
        "'=P1",
        "OD",
        "2024-05-01",
    ]
    assert [rows["gone"][name] for name in ("patient", "status")] == ["P3", "failed"]
    assert "no scans" in rows["empty"]["error"]


def test_every_eye_of_a_study_is_followed_in_date_order(study, tmp_path):
    output = run("compare", study / "out", "-o", tmp_path)
    rows = [
        r
        for r in read_csv(tmp_path / "compare.csv")
        if (r["region"], r["kind"]) == ("whole scan", "fluid")
    ]
    assert [(row["scan"], row["verdict"]) for row in rows] == [
        *(("wet", ""), ("again", "within range"), ("dry", "decrease")),
        *(("left", ""), ("narrow", "not comparable")),
    ]
    assert float(rows[2]["change"]) == pytest.approx(-float(rows[1]["value"]))
    assert "left out: undated: no date" in output
    assert "left out: gone: it failed" in output


def test_a_smaller_scan_is_compared_only_where_both_were_scanned(study, tmp_path):
    found = verdicts([study / "out/left", study / "out/narrow"], tmp_path)
    assert found["whole scan"] == found["6mm"] == ("not comparable", "the scanned area differs")
    assert found["1mm"] == ("within range", "")


def test_left_and_right_are_not_mixed(study, tmp_path):
    with pytest.raises(OctfluidError, match="different eyes"):
        verdicts([study / "out/wet", study / "out/left"], tmp_path)


@pytest.mark.parametrize(("other", "differ"), [("left", "eyes"), ("undated", "patients")])
def test_folders_that_share_a_name_are_not_mixed(study, tmp_path, other, differ):
    folders = [
        shutil.copytree(study / "out" / name, tmp_path / name / "baseline")
        for name in ("wet", other)
    ]
    with pytest.raises(OctfluidError, match=f"different {differ}"):
        verdicts(folders, tmp_path)


def test_a_visit_is_not_set_against_its_own_copy(study, tmp_path):
    shutil.copytree(study / "out", tmp_path / "copy")
    courses, left_out = compare_results([study / "out", tmp_path / "copy"], tmp_path / "c")
    assert sorted(len(course.visits) for course in courses) == [2, 3]
    assert "wet: it is the same scan as wet" in left_out


def test_another_version_of_octfluid_is_no_change_in_the_eye(study, tmp_path):
    path = shutil.copytree(study / "out/dry", tmp_path / "dry") / "result.json"
    path.write_text(path.read_text("utf-8").replace(__version__, "0.0.9", 1), "utf-8")
    found = verdicts([study / "out/wet", tmp_path / "dry"], tmp_path)
    assert set(found.values()) == {("not comparable", "the version of octfluid differs")}


def test_a_change_of_method_or_a_correction_is_no_change_in_the_eye(study, tmp_path):
    segment_study(study / "dry.nii", tmp_path / "ncm", method="ncm", eye="OD")
    found = verdicts([study / "out/wet", tmp_path / "ncm/dry"], tmp_path)
    assert set(found.values()) == {("not comparable", "the method differs")}
    shutil.copytree(study / "out/dry", tmp_path / "dry")
    correct_result(tmp_path / "dry", None)
    found = verdicts([study / "out/wet", tmp_path / "dry"], tmp_path)
    assert set(found.values()) == {("not comparable", "only one visit was corrected")}
