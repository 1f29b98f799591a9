"""Open a result in 3D Slicer's own libraries, edit it, and save it in each way that Slicer does.

    pip install slicer-core numpy
    python save_in_slicer.py RESULT_FOLDER OUTPUT_FOLDER

The files beside this one were made so with slicer-core 5.13, from the results that
tests/test_editors.py makes. Each edit but "emptied" paints `PAINTED` as SRF.
slicer-core reads no PNG, so a scan.png is first turned into scan.nrrd with SimpleITK.
"""

import sys
from pathlib import Path

import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy

PAINTED = (40, 47, 20, 25, 0, 0)  # the first and last A-scan, row and B-scan
OVER_IRF = (4, 7, 12, 13, 0, 0)


class Editor:
    def __init__(self, folder):
        self.scene = slicer.vtkMRMLScene()
        self.scan = self._load("ScalarVolume", min(folder.glob("scan.n*")))
        self.mask = self._load("Segmentation", folder / "mask.seg.nrrd")
        self.segments = self.mask.GetSegmentation()
        self.settings = self.scene.AddNode(slicer.vtkMRMLSegmentEditorNode())
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLScene(self.scene)
        self.logic.SetSegmentEditorNode(self.settings)
        self.logic.SetSegmentationNode(self.mask)
        self.logic.SetSourceVolumeNode(self.scan)
        self.mask.SetReferenceImageGeometryParameterFromVolumeNode(self.scan)

    def _load(self, kind, path):
        node = self.scene.AddNewNodeByClass(f"vtkMRML{kind}Node")
        node.CreateDefaultDisplayNodes()
        node.AddDefaultStorageNode(str(path))
        if kind == "ScalarVolume":
            node.GetStorageNode().SetSingleFile(True)
        assert node.GetStorageNode().ReadData(node)
        return node

    def paint(self, segment, extent, overlap=False):
        """The extent counts the voxels of the scan as Slicer has loaded it."""
        self.settings.SetOverwriteMode(
            self.settings.OverwriteNone if overlap else self.settings.OverwriteAllSegments
        )
        self.logic.SetCurrentSegmentID(segment)
        self.logic.ResetModifierLabelmapToDefault()
        brush = self.logic.GetModifierLabelmap()
        slicer.vtkOrientedImageDataResample.FillImage(brush, 1, extent)
        mode = self.logic.ModificationModeAdd
        self.logic.ModifySegmentByLabelmap(self.mask, segment, brush, mode, extent, False, False)

    def grey_under(self, segment):
        """The scan's grey levels that lie under a segment in space."""
        scan = slicer.vtkSlicerSegmentationsModuleLogic.CreateOrientedImageDataFromVolumeNode(
            self.scan
        )
        marks, placed = slicer.vtkOrientedImageData(), slicer.vtkOrientedImageData()
        self.mask.GetBinaryLabelmapRepresentation(segment, marks)
        resample = slicer.vtkOrientedImageDataResample
        resample.ResampleOrientedImageToReferenceOrientedImage(marks, scan, placed)
        grey, marked = (vtk_to_numpy(each.GetPointData().GetScalars()) for each in (scan, placed))
        return grey[marked > 0]

    def save(self, path, crop=False):
        storage = self.mask.GetStorageNode()
        storage.SetFileName(str(path))
        storage.SetCropToMinimumExtent(crop)
        assert storage.WriteData(self.mask)


def main(folder, output):
    output.mkdir(parents=True, exist_ok=True)
    editor = Editor(folder)
    for name in editor.segments.GetSegmentIDs():
        segment, grey = editor.segments.GetSegment(name), editor.grey_under(name)
        colour = "#" + "".join(f"{round(255 * part):02x}" for part in segment.GetColor())
        print(segment.GetName(), colour, len(grey), "pixels of grey", sorted(set(grey.tolist())))
    editor.save(output / "unchanged.seg.nrrd")
    editor.paint("SRF", PAINTED)
    editor.save(output / "painted.seg.nrrd")
    editor.save(output / "cropped.seg.nrrd", crop=True)

    # With a second segment of SRF over the first, Slicer needs two layers.
    editor.paint(editor.segments.AddEmptySegment("", "SRF 2"), PAINTED, overlap=True)
    editor.save(output / "layered.seg.nrrd", crop=True)
    editor.paint("PED", OVER_IRF, overlap=True)
    editor.save(output / "overlapping.seg.nrrd")

    editor = Editor(folder)
    editor.paint(editor.segments.AddEmptySegment("", "Subretinal fluid"), PAINTED)
    editor.segments.SeparateSegmentLabelmap("IRF")
    editor.save(output / "renumbered.seg.nrrd")

    editor = Editor(folder)
    editor.paint(editor.segments.AddEmptySegment(), PAINTED)
    editor.save(output / "unnamed.seg.nrrd")
    for name in editor.segments.GetSegmentIDs():
        editor.segments.ClearSegment(name)
    editor.save(output / "emptied.seg.nrrd", crop=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
