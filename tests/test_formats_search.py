"""Finding scans among files, and accounting for the rest."""

import pytest
import writers
from conftest import run
from writers import SMALL, STEPS, name_of

from octfluid import OctfluidError, UnreadableError
from octfluid.formats.discovery import discover, search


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
    assert "notes.txt" in listing
    assert "reference.mhd" in listing


@pytest.mark.parametrize("name", ["a.OCT", "a.sdb", "a.avi", "a.MP4", "a.img", "a.fda", "a.FDS"])
def test_an_export_that_is_not_read_is_named_with_what_to_export(name, tmp_path):
    (tmp_path / name).write_bytes(bytes(100))
    writers.vol(tmp_path, SMALL, STEPS)
    refused, _ = discover([tmp_path])
    assert refused.path.name == name
    with pytest.raises(UnreadableError, match=r"Export .* instead"):
        refused.read()


def test_a_folder_without_scans_says_what_it_holds(tmp_path):
    for number in range(8):
        (tmp_path / f"export{number}.zip").write_text("x")
    with pytest.raises(OctfluidError, match=r"(?s)no scans.*unpacked.*export0.zip.*and 3 more"):
        search([tmp_path])


def test_a_scan_is_known_by_its_content(tmp_path):
    def ids(path):
        return [(s.sha256(s.describe()), s.series) for s in discover([path], stack=True)]

    folder = writers.dicom_files(tmp_path, SMALL, STEPS)
    before = ids(folder)
    assert ids(folder.rename(tmp_path / "moved")) == before

    assert len(set(ids(writers.e2e(tmp_path, {"R": SMALL, "L": SMALL}, STEPS)))) == 2
    forwards, backwards = (writers.stack(tmp_path / f"{n}", SMALL[::n]) for n in (1, -1))
    assert ids(forwards) != ids(backwards)
