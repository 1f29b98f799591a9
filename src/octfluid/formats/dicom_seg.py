"""A DICOM Segmentation that refers to its source. It inherits the patient's identity."""

import copy
import io
from collections.abc import Sequence
from pathlib import Path

import highdicom
from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.sr.codedict import codes

from octfluid.core.errors import OctfluidError, UnreadableError
from octfluid.core.segmentation import Segmentation
from octfluid.formats.dicom import Frame, ordered_frames
from octfluid.formats.table import guarded
from octfluid.version import __version__

SCHEME = "99OCTFLUID"  # DICOM's own tables have no codes for these
MEANINGS = {
    "fluid": "Retinal fluid",
    "IRF": "Intraretinal fluid",
    "SRF": "Subretinal fluid",
    "PED": "Pigment epithelial detachment",
}
# highdicom copies these, and anonymisers remove them.
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def encode_seg(result: Segmentation, source_files: Sequence[Path]) -> bytes:
    try:
        with guarded("DICOM"):
            buffer = io.BytesIO()
            _segmentation(result, source_files).save_as(buffer)
            return buffer.getvalue()
    except UnreadableError:
        raise OctfluidError("its DICOM header lacks what a SEG needs to refer to it") from None


def _segmentation(result: Segmentation, source_files: Sequence[Path]) -> Dataset:
    frames, _, _ = ordered_frames(source_files)
    seg = highdicom.seg.Segmentation(
        source_images=[_as_one_image(frames, result)],
        pixel_array=result.labels,
        segmentation_type="BINARY",
        segment_descriptions=[_description(result, label) for label in result.legend],
        series_instance_uid=highdicom.UID(),
        series_number=900,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer="octfluid",
        manufacturer_model_name="octfluid",
        software_versions=__version__,
        device_serial_number="none",
        series_description="octfluid, for research only",
        omit_empty_frames=False,
    )
    _refer_to(frames, seg)
    return seg


def _as_one_image(frames: list[Frame], result: Segmentation) -> Dataset:
    """highdicom takes one multi-frame source with plane positions, which few devices write.

    Where the source has none, the SEG gets a frame of reference of its own.
    """
    image = copy.deepcopy(frames[0].header)
    for keyword in MAY_BE_EMPTY:
        image.setdefault(keyword, "")
    geometry = result.scan.geometry
    corners = [frame.get("PlanePositionSequence", "ImagePositionPatient") for frame in frames]
    axes = frames[0].get("PlaneOrientationSequence", "ImageOrientationPatient")
    placed = geometry.affine is not None or (len(frames) == 1 and corners[0] and axes)
    if not (placed and image.get("FrameOfReferenceUID")):
        offsets_mm = geometry.bscan_positions(len(frames)) / (1000 if geometry.spacing.bscan else 1)
        corners, axes = [(0, 0, offset) for offset in offsets_mm], (1, 0, 0, 0, 1, 0)
        image.FrameOfReferenceUID = highdicom.UID()
    step, depth, ascan = geometry.spacing.steps
    if not (depth and ascan):
        raise OctfluidError("a DICOM SEG needs the spacing: give --spacing")

    shared = Dataset()
    shared.PlaneOrientationSequence = highdicom.PlaneOrientationSequence("PATIENT", axes)
    shared.PixelMeasuresSequence = highdicom.PixelMeasuresSequence(
        (depth / 1000, ascan / 1000), (step or ascan) / 1000
    )
    image.SharedFunctionalGroupsSequence = [shared]
    image.PerFrameFunctionalGroupsSequence = [Dataset() for _ in frames]
    for groups, corner in zip(image.PerFrameFunctionalGroupsSequence, corners, strict=True):
        groups.PlanePositionSequence = highdicom.PlanePositionSequence("PATIENT", corner)
    image.NumberOfFrames = len(frames)
    return image


def _refer_to(frames: list[Frame], seg: Dataset) -> None:
    """From the stand-in's frames back to the real files and frames."""
    references = [
        groups.DerivationImageSequence[0].SourceImageSequence[0]
        for groups in seg.PerFrameFunctionalGroupsSequence
    ]
    # All are looked up first, since the segments of a frame share one reference.
    sources = [frames[int(each.get("ReferencedFrameNumber", 1)) - 1] for each in references]
    for reference, frame in zip(references, sources, strict=True):
        reference.ReferencedSOPInstanceUID = frame.header.SOPInstanceUID
        reference.ReferencedFrameNumber = frame.index + 1
    instances = []
    for header in {frame.path: frame.header for frame in frames}.values():
        instances.append(Dataset())
        instances[-1].ReferencedSOPClassUID = header.SOPClassUID
        instances[-1].ReferencedSOPInstanceUID = header.SOPInstanceUID
    seg.SourceImageSequence = instances
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = copy.deepcopy(instances)


def _description(result: Segmentation, label: int) -> highdicom.seg.SegmentDescription:
    name, algorithm = result.legend[label], result.algorithm
    family = codes.DCM.ArtificialIntelligence if algorithm.model else codes.DCM.HistogramAnalysis
    return highdicom.seg.SegmentDescription(
        segment_number=label,
        segment_label=name,
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=CodedConcept(name.upper(), SCHEME, MEANINGS[name]),
        algorithm_type="SEMIAUTOMATIC" if result.corrected else "AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            f"octfluid {algorithm.method}", family, __version__
        ),
    )
