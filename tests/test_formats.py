import struct
import tracemalloc

import eyepy
import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
import writers
from conftest import SHARED, dice, needs_shared, run
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import octfluid
from octfluid import OctfluidError, UnreadableError, measure, read
from octfluid.formats.discovery import discover
from octfluid.formats.eyepy_volume import from_eyepy

SMALL = np.random.default_rng(0).integers(1, 255, (5, 40, 50), np.uint8)
STEPS = (120, 3.9, 11.5)


def name_of(writer):
    return writer.__name__


@pytest.mark.parametrize("write", writers.WITH_SPACING + writers.WITHOUT_SPACING, ids=name_of)
def test_one_volume_in_any_container(write, phantom, result, tmp_path):
    steps = phantom.scan.spacing.steps
    scan = read(write(tmp_path, phantom.scan.pixels, steps))
    if write in writers.WITHOUT_SPACING:
        assert scan.spacing.origins == ("unknown",) * 3
        scan = scan.with_(steps)
    else:
        assert scan.spacing.origins == ("file",) * 3
    found = octfluid.segment(scan)
    assert np.array_equal(found.labels, result.labels)
    assert measure(found).fluid_nl == pytest.approx(measure(result).fluid_nl, rel=1e-6)


@pytest.mark.parametrize(
    "write", [writers.vol, writers.xml, writers.dicom, writers.dicom_jpeg2000], ids=name_of
)
def test_eye_date_and_sides(write, tmp_path):
    scan = read(write(tmp_path, SMALL, STEPS))
    geometry = scan.geometry
    assert (geometry.eye, scan.date) == ("OS", "2024-05-06")
    assert (geometry.bscan_direction, geometry.ascan_direction) == ("superior", "left")


@pytest.mark.parametrize("write", [writers.vol, writers.xml, writers.dicom], ids=name_of)
def test_uneven_and_shuffled_bscans_keep_their_places(write, tmp_path):
    scan = read(write(tmp_path, SMALL, STEPS, positions=[120, 0, 240, 600, 360]))
    assert scan.geometry.positions == pytest.approx((0, 120, 240, 360, 600), abs=0.01)
    assert np.corrcoef(scan.pixels.ravel(), SMALL[[1, 0, 2, 4, 3]].ravel())[0, 1] > 0.9999


def test_e2e_gives_every_series_and_keeps_a_gap(phantom, result, tmp_path):
    pixels, steps = phantom.scan.pixels, phantom.scan.spacing.steps
    gapped = pixels.copy()
    gapped[2] = 0
    path = writers.e2e(tmp_path, {"R": pixels, "L": gapped}, steps)
    with pytest.raises(OctfluidError, match="2 scans"):
        read(path)
    right, left = octfluid.read_all(path).values()
    assert (right.geometry.eye, left.geometry.eye, right.date) == ("OD", "OS", "2024-05-06")
    assert right.spacing.origins == ("estimated", "file", "estimated")
    assert right.spacing.steps == pytest.approx(steps, rel=1e-4)
    assert np.diff(left.geometry.positions) / steps[0] == pytest.approx([1, 2, 1, 1, 1], rel=1e-4)
    assert dice(octfluid.segment(right).fluid, result.fluid) > 0.999


def test_vol_matches_eyepy_and_survives_an_umlaut_and_invalid_pixels(tmp_path):
    values = writers.linear(SMALL)
    values[:, :, :3] = np.finfo(np.float32).max
    path = writers.vol(tmp_path, SMALL, STEPS, values=values)
    theirs = from_eyepy(eyepy.import_heyex_vol(path))
    path.write_bytes(path.read_bytes().replace(b"ID-4711", "Müller!".encode("latin-1")))
    ours = read(path)
    assert np.isnan(ours.pixels[:, :, :3]).all()
    assert np.array_equal(ours.pixels, theirs.pixels, equal_nan=True)
    assert ours.geometry == theirs.geometry


def test_an_eyepy_volume_is_segmented_and_its_default_scale_is_unknown(phantom, result):
    found = octfluid.segment(eyepy.EyeVolume(phantom.scan.pixels.copy()))
    assert np.array_equal(found.labels, result.labels)
    assert measure(found).fluid_nl is None


@needs_shared
@pytest.mark.parametrize("name", ["heyex_vol", "heyex_xml"])
def test_eyepys_fixtures(name):
    scan = read(SHARED / "formats" / name)
    assert (scan.shape, scan.geometry.eye, scan.geometry.positions) == ((10, 40, 50), "OD", None)
    assert scan.spacing.steps == pytest.approx((31.444, 3.872, 11.819), abs=1e-3)


@pytest.mark.parametrize(("code", "pattern"), [(1, "line"), (2, "circle"), (5, "radial")])
def test_other_patterns_are_not_volumes(code, pattern, tmp_path):
    geometry = read(writers.vol(tmp_path, SMALL, STEPS, pattern=code)).geometry
    assert (geometry.pattern, geometry.has_volume) == (pattern, False)


def test_an_unknown_eye_is_not_a_left_one(tmp_path):
    assert read(writers.xml(tmp_path, SMALL, STEPS, eye="")).geometry.eye is None


def test_dicom_positions_overrule_the_slice_thickness(tmp_path):
    scan = read(writers.dicom(tmp_path, SMALL, (7, *STEPS[1:]), positions=[0, 120, 240, 360, 480]))
    assert scan.spacing.bscan == 120
    assert "positions were used" in scan.warnings[0]


def test_an_invented_spacing_is_dropped(tmp_path):
    scan = read(writers.dicom(tmp_path, SMALL, (1000, 1000, 1000)))
    assert scan.spacing.steps == (None,) * 3
    assert "--spacing" in scan.warnings[-1]
    assert not any("--spacing" in note for note in scan.with_(STEPS).warnings)


@pytest.mark.parametrize("order", [(2, 1, 0), (0, 1, 2), (1, 2, 0), (2, 0, 1)])
@pytest.mark.parametrize(("unit", "per_um"), [("mm", 1e-3), ("micron", 1), ("unknown", 0)])
def test_nifti_axes_and_units(order, unit, per_um, phantom, tmp_path):
    steps = np.array(phantom.scan.spacing.steps)
    zooms = steps[list(order)] * per_um if per_um else np.ones(3)
    image = nibabel.Nifti1Image(phantom.scan.pixels.transpose(order), np.diag([*zooms, 1]))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, tmp_path / "v.nii")
    scan = read(tmp_path / "v.nii")
    assert np.array_equal(scan.pixels, phantom.scan.pixels)
    assert scan.spacing.steps == (pytest.approx(steps) if per_um else (None,) * 3)


@pytest.mark.parametrize("write", [writers.itk, writers.mhd], ids=name_of)
def test_nifti_output_overlays_its_source_in_itk(write, phantom, result, tmp_path):
    path = write(tmp_path, phantom.scan.pixels, phantom.scan.spacing.steps)
    (row,) = octfluid.segment_study(path, tmp_path / "out")
    source = SimpleITK.ReadImage(str(path))
    for name, expected in (("mask", result.labels), ("indeterminacy", result.indeterminacy)):
        image = SimpleITK.ReadImage(str(tmp_path / "out" / row["scan"] / f"{name}.nii.gz"))
        np.testing.assert_allclose(SimpleITK.GetArrayFromImage(image), expected, atol=1e-6)
        for fact in ("GetOrigin", "GetSpacing", "GetDirection"):
            assert getattr(image, fact)() == pytest.approx(getattr(source, fact)(), abs=1e-5)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P"])
def test_picture_modes(mode, tmp_path):
    image = Image.fromarray(SMALL[0])
    (image.convert("RGB").quantize() if mode == "P" else image.convert(mode)).save(
        tmp_path / "a.PNG"
    )
    assert np.array_equal(read(tmp_path / "a.PNG").pixels, SMALL[:1])


def test_three_bscans_in_a_tiff_are_not_one_colour_picture(tmp_path):
    tifffile.imwrite(tmp_path / "v.tif", SMALL[:3], photometric="rgb", planarconfig="separate")
    assert np.array_equal(read(tmp_path / "v.tif").pixels, SMALL[:3])


def test_false_colour_is_refused(tmp_path):
    Image.fromarray(np.dstack([SMALL[0], ~SMALL[0], SMALL[1]])).save(tmp_path / "a.png")
    with pytest.raises(UnreadableError, match="false-colour"):
        read(tmp_path / "a.png")


def test_a_stack_leaves_out_its_localizer_and_notices_a_missing_file(tmp_path):
    folder = writers.stack(tmp_path, SMALL)
    Image.new("L", (64, 64)).save(folder / "scan0.png")
    (folder / "._scan9.png").write_bytes(b"resource fork")
    (folder / "scan11.png").unlink()
    scan = read(folder, STEPS)
    assert np.array_equal(scan.pixels, SMALL[[0, 1, 2, 4]])
    assert scan.geometry.positions == (0, 120, 240, 480)
    assert "scan0.png" in scan.warnings[0]


@pytest.mark.parametrize(
    "names", [["OD_1", "OD_2", "OS_1", "OS_2"], ["S1_1", "S1_2", "S2_1", "S2_2"], ["1", "3", "6"]]
)
def test_files_that_are_not_one_volume_are_not_stacked(names, tmp_path):
    for name in names:
        Image.fromarray(SMALL[0]).save(tmp_path / f"{name}.png")
    with pytest.raises(UnreadableError, match=r"names|irregular gaps"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "maker"), [("a_OS.img", "Zeiss"), ("a.fda", "Topcon"), ("a.FDS", "Topcon")]
)
def test_closed_formats_say_what_to_export(name, maker, tmp_path):
    (tmp_path / name).write_bytes(bytes(100))
    with pytest.raises(UnreadableError, match=f"{maker}.*Export"):
        read(tmp_path / name)


def test_private_zeiss_dicom_says_what_to_export(tmp_path):
    facts = {
        "Manufacturer": "Carl Zeiss Meditec",
        "SOPClassUID": "1.2.276.0.75.2.2.40.6",
        "Modality": "OT",
    }
    with pytest.raises(UnreadableError, match=r"Zeiss.*Export"):
        read(writers.dicom(tmp_path, SMALL, STEPS, **facts))


def one_e2e(folder, pixels, spacing):
    return writers.e2e(folder, {"R": pixels}, spacing)


ONE_FILE = [
    *(writers.vol, one_e2e, writers.xml, writers.mha, writers.mhd, writers.itk),
    *(writers.dicom, writers.dicom_jpeg2000, writers.tiff, writers.npy, writers.mat),
]


@pytest.mark.parametrize("write", ONE_FILE, ids=name_of)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_a_truncated_file_is_refused(write, share, tmp_path):
    path = write(tmp_path, SMALL, STEPS)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UnreadableError):
        read(path)


@pytest.mark.parametrize("write", [w for w in ONE_FILE if w is not writers.mat], ids=name_of)
def test_fuzzed_headers_give_a_scan_or_a_clean_error(write, tmp_path):
    path = write(tmp_path, SMALL, STEPS)
    clean = path.read_bytes()
    places = st.integers(0, 160) | st.integers(0, min(len(clean), 2400) - 1)
    patches = st.binary(min_size=1, max_size=4) | st.sampled_from([b"\xff" * 4, bytes(4), b"9999"])

    @settings(max_examples=120)
    @given(st.lists(st.tuples(places, patches), min_size=1, max_size=4))
    def check(changes):
        content = bytearray(clean)
        for at, patch in changes:
            content[at : at + len(patch)] = patch
        path.write_bytes(content)
        try:
            scan = read(path)
        except OctfluidError as error:
            assert not any(secret in str(error) for secret in writers.IDENTITY)
        else:
            assert scan.pixels.size <= 4 * SMALL.size

    check()


def lying_vol(folder):
    path = writers.vol(folder, SMALL, STEPS)
    content = path.read_bytes()
    path.write_bytes(content[:12] + struct.pack("<3I", 1000, 900, 1000) + content[24:])
    return path


def lying_mhd(folder, size="1000 1000 900"):
    path = writers.mhd(folder, SMALL, STEPS)
    path.write_text(path.read_text().replace("50 40 5", size))
    return path


def lying_nifti(folder):
    path = writers.itk(folder, SMALL, STEPS, "v.nii")
    content = path.read_bytes()
    path.write_bytes(content[:42] + struct.pack("<3h", 1000, 1000, 900) + content[48:])
    return path


def lying_dicom(folder):
    dataset = writers.dicom_dataset(SMALL, STEPS)
    dataset.Rows = dataset.Columns = 5000
    dataset.save_as(folder / "a.dcm", enforce_file_format=True)
    return folder / "a.dcm"


@pytest.mark.parametrize(
    "write",
    [lying_vol, lying_mhd, lying_nifti, lying_dicom, lambda f: lying_mhd(f, "99999 99999 99999")],
)
def test_a_header_that_promises_too_much_takes_no_memory(write, tmp_path):
    path = write(tmp_path)
    tracemalloc.start()
    with pytest.raises(UnreadableError, match=r"promises|limit"):
        read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("pointer", ["../oct.raw", "{outside}", "link.raw"])
def test_a_header_cannot_point_outside_its_folder(pointer, tmp_path):
    header = writers.mhd(tmp_path, SMALL, STEPS).read_text()
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "link.raw").symlink_to(tmp_path / "oct.raw")
    (tmp_path / "in" / "a.mhd").write_text(
        header.replace("oct.raw", pointer.format(outside=tmp_path / "oct.raw"))
    )
    with pytest.raises(UnreadableError, match="outside"):
        read(tmp_path / "in" / "a.mhd")


def test_a_search_finds_each_scan_once_and_info_lists_it(tmp_path):
    for write in (writers.xml, writers.mhd, writers.dicom_files, writers.vol):
        (tmp_path / name_of(write)).mkdir()
        write(tmp_path / name_of(write), SMALL, STEPS)
    writers.itk(tmp_path / "mhd", SMALL, STEPS, "reference.mhd")
    fundus = writers.dicom_dataset(
        SMALL[:1], STEPS, Modality="OP", SOPClassUID="1.2.840.10008.5.1.4.1.1.77.1.5.1"
    )
    fundus.save_as(tmp_path / "dicom_files/series/fundus.dcm", enforce_file_format=True)
    (tmp_path / "notes.txt").write_text("x")
    assert [s.name for s in discover([tmp_path])] == ["dicom_files_series", "mhd", "vol_v", "xml_v"]
    listing = run("info", tmp_path)
    assert listing.count("5 × 40 × 50") == listing.count("120, 3.9, 11.5") == 4
    assert listing.count("2024-05-06") == listing.count("OS") == 3
    assert not any(secret in listing for secret in writers.IDENTITY)
