import errno
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import slicer
from grids import box_mesh, ellipsoid_mesh, random_affine, voxel_centers
from PIL import Image
from slicer_files import as_volume, load, load_segmentation, load_volume
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import reference

from surfaceseg import SurfaceSegError, Volume, read_volume
from surfaceseg.files import outputs
from surfaceseg.files.outputs import DICOM_SUFFIXES, OUTPUT_SUFFIXES, Segment, check_output, save_segments
from surfaceseg.files.picture import GAP, PANEL, TITLE, draw_slices
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.provenance import Provenance
from surfaceseg.structure import Structure, known_structure, terminology_entry

IMAGE = Volume(np.random.default_rng(0).normal(size=(50, 44, 40)), random_affine(3))
CENTER, RADII = IMAGE.to_world(np.array([20, 25, 17])), np.array([11, 7, 9])
MESH = ellipsoid_mesh(CENTER, RADII)
KIDNEY = known_structure("Left kidney")


def save_surface(paths, mesh, image, structure, uncertainty_mm=None, note=""):
    save_segments(
        paths, image, [Segment(1, structure, rasterize(mesh, image), mesh, uncertainty_mm, note)], Provenance()
    )


def saved(path, structure=KIDNEY):
    save_surface([path], MESH, IMAGE, structure)
    return path


def assert_is_the_organ(mask):
    radius = np.linalg.norm((voxel_centers(mask) - CENTER) / RADII, axis=-1)
    np.testing.assert_array_equal(mask.array[abs(radius - 1) > 0.01], (radius < 1)[abs(radius - 1) > 0.01])
    assert mask.array.sum() * mask.voxel_ml == pytest.approx(MESH.volume_ml, rel=0.02)


@pytest.mark.parametrize("suffix", [".vtp", ".vtk", ".obj", ".ply", ".stl"])
def test_slicer_puts_a_mesh_on_the_organ_even_if_told_to_assume_ras(tmp_path, suffix):
    storage = slicer.vtkMRMLModelStorageNode()
    storage.SetCoordinateSystem(slicer.vtkMRMLStorageNode.CoordinateSystemRAS)  # the header must overrule this
    surface = load(saved(tmp_path / f"a{suffix}"), "vtkMRMLModelNode", storage).GetPolyData()
    points = vtk_to_numpy(surface.GetPoints().GetData())
    faces = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(surface.GetNumberOfPolys(), -1)
    expected = MESH.triangles if suffix in (".ply", ".stl") else MESH.quads
    np.testing.assert_allclose(points[faces], MESH.points[expected], atol=1e-4)
    if suffix != ".stl":
        np.testing.assert_array_equal(faces, expected)


@pytest.mark.parametrize("numbering", ["radial", "conformal", ""])
def test_every_mesh_file_says_which_numbering_it_follows(tmp_path, numbering):
    paths = [tmp_path / f"a{suffix}" for suffix in (".vtp", ".stl", ".vtk", ".obj", ".ply")]
    save_surface(paths, replace(MESH, numbering=numbering), IMAGE, KIDNEY)
    fields = load(paths[0], "vtkMRMLModelNode", slicer.vtkMRMLModelStorageNode()).GetPolyData().GetFieldData()
    assert fields.GetAbstractArray("NUMBERING").GetValue(0) == (numbering or "none")
    assert b"NUMBERING=none" in paths[1].read_bytes()[:80]
    for path in paths[2:]:
        assert f"NUMBERING={numbering or 'none'}\n" in path.read_text()[:120]


@pytest.mark.parametrize("suffix", [".vtp", ".vtk"])
def test_slicer_reads_each_vertex_with_its_uncertainty(tmp_path, suffix):
    uncertainty = np.linspace(0.2, 3, len(MESH.points))
    save_surface([tmp_path / f"a{suffix}"], MESH, IMAGE, KIDNEY, uncertainty)
    surface = load(tmp_path / f"a{suffix}", "vtkMRMLModelNode", slicer.vtkMRMLModelStorageNode()).GetPolyData()
    np.testing.assert_allclose(vtk_to_numpy(surface.GetPointData().GetArray("Uncertainty_mm")), uncertainty, atol=1e-4)


def test_a_note_follows_the_title_of_the_picture(tmp_path):
    save_surface([tmp_path / "noted.png"], MESH, IMAGE, KIDNEY, note="cut by the image's edge")
    plain, noted = (np.asarray(Image.open(path)) for path in (saved(tmp_path / "a.png"), tmp_path / "noted.png"))
    rows, columns = np.nonzero((plain != noted).any(axis=2))
    assert rows.max() < TITLE
    assert 200 < columns.min() < columns.max() - 200


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".seg.nrrd"])
def test_slicer_puts_a_label_map_on_the_organ_and_the_whole_grid(tmp_path, suffix):
    mask = load_volume(saved(tmp_path / f"a{suffix}"))
    assert mask.array.dtype == np.uint8
    assert_is_the_organ(mask)
    assert mask.array.shape == IMAGE.array.shape
    # Slicer reverses the slices of a left-handed grid as it loads them, so the file's own matrix is checked apart.
    np.testing.assert_allclose(read_volume(tmp_path / f"a{suffix}").affine, IMAGE.affine, atol=1e-4)
    np.testing.assert_allclose(mask.bounds.corners, IMAGE.bounds.corners, atol=1e-3)


def test_slicer_reads_the_segment_with_its_name_colour_and_terminology(tmp_path):
    segmentation = load_segmentation(saved(tmp_path / "a.seg.nrrd"))
    assert segmentation.GetNumberOfSegments() == 1
    segment, tag = segmentation.GetNthSegment(0), reference("")
    segment.GetTag("TerminologyEntry", tag)
    assert (segment.GetName(), str(tag)) == ("Left kidney", terminology_entry(KIDNEY))
    assert segment.GetColor() == pytest.approx(KIDNEY.color, abs=1e-5)
    labelmap = segment.GetRepresentation("Binary labelmap")
    assert_is_the_organ(as_volume(labelmap, labelmap.GetImageToWorldMatrix))


def test_a_name_stays_text_in_the_header(tmp_path):
    path = saved(tmp_path / "a.seg.nrrd", Structure("Drüse\\n #1\n\nsizes: 1 1 1"))
    assert load_segmentation(path).GetNthSegment(0).GetName() == "Drüse\\n #1  sizes: 1 1 1"


def test_every_format_in_upper_case_under_an_unusual_name(tmp_path):
    suffixes = [suffix for suffix in OUTPUT_SUFFIXES if suffix not in DICOM_SUFFIXES]
    plain = [tmp_path / f"a{suffix}" for suffix in suffixes]
    unusual = [tmp_path / "new földer" / f"前 (1){suffix.upper()}" for suffix in suffixes]
    save_surface(plain + unusual, MESH, IMAGE, KIDNEY)
    assert set(unusual[0].parent.iterdir()) == set(unusual)
    for a, b in zip(plain, unusual, strict=True):
        assert a.read_bytes() == b.read_bytes()


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd"])
def test_a_label_map_keeps_a_sheared_grid(tmp_path, name):
    image = Volume(IMAGE.array, IMAGE.affine @ [[1, 0, 0, 0], [0, 1, 0.3, -5], [0, 0, 1, 0], [0, 0, 0, 1]])
    save_surface([tmp_path / name], MESH, image, KIDNEY)
    assert_is_the_organ(read_volume(tmp_path / name))


def test_a_full_disk_leaves_every_earlier_file(tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    paths = [tmp_path / "a.vtp", tmp_path / "a.nrrd"]
    for path in paths:
        path.write_text("earlier")
    monkeypatch.setattr(outputs, "write_nrrd", no_space)
    with pytest.raises(SurfaceSegError, match=r"the disk is full \(No space left"):
        save_surface(paths, MESH, IMAGE, KIDNEY)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2


@pytest.mark.parametrize("suffix", [suffix for suffix in OUTPUT_SUFFIXES if suffix not in DICOM_SUFFIXES])
def test_no_writer_misses_that_the_system_cut_its_file_short(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    (path := tmp_path / f"a{suffix}").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, limits[1]))
    try:
        with pytest.raises(SurfaceSegError, match="File too large"):
            saved(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("name", "cause"), [("a.jpg", "must end in"), ("a", "must end in"), ("d.vtp", "a folder"), ("f/a.vtp", "is a file")]
)
def test_unusable_names_are_refused(tmp_path, name, cause):
    (tmp_path / "d.vtp").mkdir()
    (tmp_path / "f").touch()
    with pytest.raises(SurfaceSegError, match=cause):
        check_output(tmp_path / name)


def test_checking_a_name_loads_no_heavy_library():
    script = "import sys, surfaceseg.files.outputs as o; o.check_output('a.vtp'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "vtkmodules", "SimpleITK", "nibabel", "PIL", "scipy"} & set(loaded)


def panels(picture):
    pixels = np.asarray(picture).astype(int)[TITLE:]
    return [pixels[:, index * (PANEL + GAP) :][:, :PANEL] for index in range(3)]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 0, 2)])
def test_the_picture_is_radiological_and_in_true_proportions(order):
    affine = np.diag([1.0, -0.5, 2, 1])
    affine[:3, 3] = (-40, 40, -40)
    grid = Volume(np.zeros((81, 161, 41)), affine)
    ramp = voxel_centers(grid) @ (1, 1, 1)  # brighter to the patient's right, front and top
    image = Volume(ramp.transpose(order), affine[:, [*order, 3]])
    box = box_mesh((-15, -10, -5), (15, 10, 5))
    picture = draw_slices([Segment(1, Structure("Box", (1, 0, 0)), rasterize(box, image), box)], image)
    for panel, size_mm in zip(panels(picture), [(20, 30), (10, 30), (10, 20)], strict=True):
        assert panel[200, 60, 1] > panel[200, 420, 1] + 50
        assert panel[60, 200, 1] > panel[420, 200, 1] + 50
        outline = np.argwhere(panel[..., 0] - panel[..., 1] > 100)
        np.testing.assert_allclose(np.ptp(outline, axis=0), np.array(size_mm) * PANEL / (1.8 * 30), atol=3)
        np.testing.assert_allclose(outline.mean(axis=0), PANEL / 2, atol=4)


def test_ct_gets_a_soft_tissue_window(tmp_path):
    array = np.full((60, 60, 60), -50.0)
    array[20:40, 20:40, 20:40], array[:15], array[45:], array[30, 22, 30] = 50, -1000, 1200, np.nan
    save_surface([tmp_path / "a.png"], box_mesh((20,) * 3, (40,) * 3), Volume(array, np.eye(4)), KIDNEY)
    axial = panels(Image.open(tmp_path / "a.png"))[0]
    assert axial[240, 240, 0] - axial[60, 200, 0] == pytest.approx(255 * 100 / 400, abs=1)
