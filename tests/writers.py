"""One volume in each container, written by other libraries, with an identity that must not leak."""

import struct

import construct
import numpy as np
import pydicom
import scipy.io
import SimpleITK
import tifffile
from eyepy.io.he.vol_reader import vol_format
from PIL import Image
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, OphthalmicTomographyImageStorage, generate_uid

IDENTITY = ("Müller", "ller^", "ID-4711", "19470305", "1947-03-05")


def linear(pixels):
    return ((pixels / 255) ** 4).astype(np.float32)


def float16_codes(values):
    """Heidelberg's floats are the bits of a 32-bit float, less the sign and with another bias."""
    bits = values.astype(np.float32).view(np.int32)
    return (((bits + 2**12) >> 13) - ((127 - 63) << 10)).clip(0).astype("<u2")


def rows_mm(pixels, spacing, positions=None):
    """Where each B-scan lies on the fundus picture: the first is the lowest."""
    return 8 - np.array(positions or np.arange(len(pixels)) * spacing[0]) / 1000


def stack(folder, pixels, spacing=None, suffix=".png"):
    (folder / "stack").mkdir(parents=True)
    for number, bscan in enumerate(pixels, 8):
        Image.fromarray(bscan).save(folder / "stack" / f"scan{number}{suffix}")
    return folder / "stack"


def tiff(folder, pixels, spacing=None):
    pages = pixels.astype(np.uint16) * 257
    tifffile.imwrite(folder / "v.tif", pages, photometric="minisblack", compression="lzw")
    return folder / "v.tif"


def npy(folder, pixels, spacing=None):
    np.save(folder / "v.npy", pixels / 255)
    return folder / "v.npy"


def itk(folder, pixels, spacing, name="v.nii.gz", compress=False):
    image = SimpleITK.GetImageFromArray(pixels)
    image.SetSpacing([step / 1000 for step in spacing[::-1]])
    image.SetOrigin((3, -2, 7))
    folder.mkdir(parents=True, exist_ok=True)
    SimpleITK.WriteImage(image, str(folder / name), compress)
    return folder / name


def mhd(folder, pixels, spacing):
    return itk(folder, pixels.astype(np.uint16) * 257, spacing, "oct.mhd")


def mha(folder, pixels, spacing):
    return itk(folder, pixels, spacing, "v.mha", compress=True)


def mat(folder, pixels, spacing=None, name="v.mat", **graders):
    arrays = {
        key: np.moveaxis(array, 0, 2) for key, array in (graders | {"images": pixels}).items()
    }
    scipy.io.savemat(folder / name, arrays, do_compression=True)
    return folder / name


def vol(folder, pixels, spacing, positions=None, pattern=3, values=None):
    count, rows, columns = pixels.shape
    bscans = [
        {"bscan_hdr_size": 256 + 4 * columns, "num_seg": 1, "quality": 30, "shift": 0}
        | {"start_x": 1, "start_y": y, "end_x": 1 + columns * spacing[2] / 1000, "end_y": y}
        | {"iv_transformation": [0] * 6, "data": bscan}
        | {"layer_segmentations": np.zeros((1, columns), np.float32)}
        for bscan, y in zip(
            linear(pixels) if values is None else values,
            rows_mm(pixels, spacing, positions),
            strict=True,
        )
    ]
    header = {"size_x": columns, "n_bscans": count, "size_y": rows, "scan_pattern": pattern}
    header |= dict(zip(("distance", "scale_y", "scale_x"), np.array(spacing) / 1000, strict=True))
    header |= {"size_x_slo": 8, "size_y_slo": 8, "scale_x_slo": 1, "scale_y_slo": 1}
    header |= {"scan_position": "OS", "id": "1", "reference_id": "1", "patient_id": "ID-4711"}
    header |= {"dob": "1947-03-05", "visit_date": "2024-05-06"}
    header |= dict.fromkeys(("grid_type", "grid_offset", "grid_type1", "grid_offset1"), 0)
    header |= {"prog_id": "", "localizer": np.zeros((8, 8), np.uint8), "bscans": bscans}
    ticks = (
        (np.datetime64("2024-05-06T10") - np.datetime64("1601-01-01T00")).astype(int) * 36 * 10**9
    )
    (folder / "v.vol").write_bytes(_build_vol(header, int(ticks)))
    return folder / "v.vol"


def _build_vol(header, ticks):
    """eyepy's own encoder for the time is broken, so that one field is given as a number."""
    fields = [
        construct.Renamed(construct.Int64ul, s.name) if s.name == "exam_time" else s
        for s in vol_format.subcons
    ]
    return construct.Struct(*fields).build(header | {"exam_time": ticks})


def xml(folder, pixels, spacing, positions=None, eye="L"):
    images = []
    for index, (bscan, y) in enumerate(
        zip(pixels, rows_mm(pixels, spacing, positions), strict=True)
    ):
        name = f"{(index * 5 + 3) % 17:X}.tif"
        Image.fromarray(bscan).convert("RGB").save(folder / name)
        images.append(
            f"<Image><ImageType><Type>OCT</Type></ImageType><OphthalmicAcquisitionContext>"
            f"<Width>{bscan.shape[1]}</Width><Height>{len(bscan)}</Height>"
            f"<ScaleX>{spacing[2] / 1000}</ScaleX><ScaleY>{spacing[1] / 1000}</ScaleY>"
            f"<Start><Coord><X>1</X><Y>{y}</Y></Coord></Start>"
            f"<End><Coord><X>7</X><Y>{y}</Y></Coord></End></OphthalmicAcquisitionContext>"
            rf"<ImageData><ExamURL>file:///C:\Müller\{name}</ExamURL></ImageData></Image>"
        )
    (folder / "v.xml").write_text(
        "<HEDX><BODY><Patient><LastName>Müller</LastName><PatientID>ID-4711</PatientID><Study>"
        "<StudyDate><Date><Year>2024</Year><Month>5</Month><Day>6</Day></Date></StudyDate><Series>"
        f"<Type>Volume</Type><Laterality>{eye}</Laterality>{''.join(images)}"
        "</Series></Study></Patient></BODY></HEDX>",
        encoding="latin-1",
    )
    return folder / "v.xml"


def e2e(folder, series, spacing):
    """`series` maps an eye's letter to pixels. A B-scan of zeros is left out of the file."""
    records = [(-1, -1, 9, "Müller".encode("latin-1").ljust(127, b"\0"))]
    for number, (eye, pixels) in enumerate(series.items(), 1):
        count, rows, columns = pixels.shape
        records.append((number, -1, 11, bytes(14) + eye.encode() + bytes(12)))
        for index in np.flatnonzero(pixels.any((1, 2))):
            y, half = -index * spacing[0] / 289.6, columns * spacing[2] / 289.6 / 2
            facts = struct.pack(
                "<3I4fI2f", 0, rows, columns, -half, y, half, y, 0, 0, spacing[1] / 1000
            )
            facts += bytes(20) + struct.pack(
                "<4I12xQ", columns, count, index, 3, 133594632000000000
            )
            codes = float16_codes(linear(pixels[index]))
            image = struct.pack("<5I", codes.nbytes, 35652097, codes.size, rows, columns)
            records += [(number, 2 * index, 10004, facts.ljust(428, b"\0"))]
            records += [(number, 2 * index, 2**30, image + codes.tobytes())]
    entries, body, start = b"", b"", 140 + 44 * len(records)
    for place, (number, bscan, kind, content) in enumerate(records):
        ids = struct.pack("<4i2H2I", 1, 1 if number > 0 else -1, number, bscan, 1, 0, kind, 0)
        at = start + len(body)
        entries += struct.pack("<4I", 140 + 44 * place, at, len(content), 0) + ids
        body += struct.pack("<12s5I", b"MDbData", 0, 0, at, len(content), 0) + ids + content
    head = struct.pack("<12sI20x", b"CMDb", 100)
    head += struct.pack("<12sI20x4I", b"MDbMDir", 100, 512, 88, 0, 0)
    head += struct.pack("<12sI20x4I", b"MDbDir", 100, len(records), 88, 0, 0)
    (folder / "v.e2e").write_bytes(head + entries + body)
    return folder / "v.e2e"


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def dicom_dataset(pixels, spacing, positions=None, planes=True, **attributes):
    count, _, columns = pixels.shape
    measures = item(
        PixelSpacing=[f"{s / 1000:g}" for s in spacing[1:]], SliceThickness=f"{spacing[0] / 1000:g}"
    )
    shared = item(PixelMeasuresSequence=[measures])
    frames = []
    for at in positions or np.arange(count) * spacing[0]:
        y = 700 - at / spacing[2]
        line = item(ReferenceCoordinates=[y, 0, y, columns], OphthalmicImageOrientation="LINEAR")
        frames.append(item(OphthalmicFrameLocationSequence=[line]))
        if planes:
            frames[-1].PlanePositionSequence = [item(ImagePositionPatient=[0, 0, f"{at / 1000:g}"])]
            shared.PlaneOrientationSequence = [item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])]
    dataset = item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=OphthalmicTomographyImageStorage,
        SOPInstanceUID=generate_uid(),
        StudyInstanceUID="1.2.3",
        SeriesInstanceUID="1.2.3.4",
        FrameOfReferenceUID="1.2.3.5",
        Modality="OPT",
        PatientName="Müller^Anna",
        PatientID="ID-4711",
        PatientBirthDate="19470305",
        StudyDate="20240506",
        ImageLaterality="L",
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )
    dataset.update(attributes)
    dataset.set_pixel_data(pixels if count > 1 else pixels[0], "MONOCHROME2", 8)
    dataset.NumberOfFrames = count
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def dicom(folder, pixels, spacing, syntax=None, **options):
    dataset = dicom_dataset(pixels, spacing, **options)
    if syntax:
        dataset.compress(syntax)
    dataset.save_as(folder / "IM0001", enforce_file_format=True)
    return folder / "IM0001"


def dicom_jpeg2000(folder, pixels, spacing):
    return dicom(folder, pixels, spacing, pydicom.uid.JPEG2000Lossless, planes=False)


def dicom_files(folder, pixels, spacing, planes=True):
    (folder / "series").mkdir()
    for index, bscan in enumerate(pixels):
        dataset = dicom_dataset(
            bscan[None], spacing, [index * spacing[0]], planes, InstanceNumber=index + 1
        )
        dataset.save_as(folder / "series" / f"{(index * 5 + 3) % 17}.dcm", enforce_file_format=True)
    return folder / "series"


WITH_SPACING = [itk, mhd, mha, vol, xml, dicom, dicom_jpeg2000, dicom_files]
WITHOUT_SPACING = [stack, tiff, npy, mat]
