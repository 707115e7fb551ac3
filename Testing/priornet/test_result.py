import csv
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import slicer
from grids import random_affine
from PIL import Image
from slicer_files import as_volume, load, load_segmentation, load_volume
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import reference

from surfaceseg import SurfaceSegError, Volume, read_volume
from surfaceseg.files.outputs import Segment, save_segments
from surfaceseg.files.picture import PANEL, TITLE
from surfaceseg.files.records import read_provenance
from surfaceseg.geometry.labels import paste, window
from surfaceseg.geometry.validity import is_valid
from surfaceseg.priornet.result import LabelResult
from surfaceseg.provenance import Provenance
from surfaceseg.structure import Structure, known_structure, terminology_entry

IMAGE = Volume(np.random.default_rng(0).normal(size=(36, 30, 26)), random_affine(1))
INDEX = np.moveaxis(np.indices(IMAGE.array.shape), 0, -1)
HOSTILE = '=1+1 SPACE=RAS "Drüse", \\\nend_header\nv 1 2 3'
STRUCTURES = {2: known_structure("Left kidney"), 5: Structure("Absent", (0, 0, 1)), 300: Structure(HOSTILE, (0, 1, 0))}
RECORD = Provenance(f"{HOSTILE} (priornet) 12ab", "-no prompt").with_pins(np.arange(900).reshape(-1, 3) / 7)


def ball(center, radius):
    return np.linalg.norm(INDEX - center, axis=-1) < radius


def result_of(labels, structures=STRUCTURES):
    crop = window(Volume(labels.astype(np.int16), IMAGE.affine), np.array([1, 2, 1]), np.array([35, 29, 25]))
    return LabelResult(crop, IMAGE, structures, provenance=RECORD)


BALL = ball((12, 14, 12), 8.5)
RING = np.hypot(np.hypot(INDEX[..., 1] - 15, INDEX[..., 2] - 12) - 7, INDEX[..., 0] - 28) < 2.2
LABELS = 2 * BALL + 300 * RING
RESULT = result_of(LABELS)


def model_of(path):
    return load(path, "vtkMRMLModelNode", slicer.vtkMRMLModelStorageNode()).GetPolyData()


def test_labels_masks_and_volumes():
    np.testing.assert_array_equal(RESULT.labels.array, LABELS)
    assert RESULT.volumes_ml == pytest.approx({2: BALL.sum() * IMAGE.voxel_ml, 5: 0, 300: RING.sum() * IMAGE.voxel_ml})
    assert RESULT.mask(2).array.shape == (17, 17, 17)
    for labels, expected in ((" left KIDNEY",), BALL), ((np.int16(300), "5"), RING), ((), BALL | RING), ((5,), 0):
        np.testing.assert_array_equal(paste(RESULT.mask(*labels), IMAGE).array, expected)
    assert RESULT.disagreement is None
    np.testing.assert_array_equal(replace(RESULT, disagreement_crop=RESULT.crop).disagreement.array, LABELS)
    assert RESULT.mask("kidney_left").array.shape == (17, 17, 17)
    with pytest.raises(SurfaceSegError, match=r"no label 'Liver', only 2 \('Left kidney'\), 5 \('Absent'\)"):
        RESULT.mask("Liver")
    with pytest.raises(SurfaceSegError, match="'Absent' was not found"):
        RESULT.surface(5)


def test_a_speck_a_pinhole_and_a_tiny_cavity_are_mended():
    flawed = BALL.copy()
    flawed[12, 14, :], flawed[9, 11, 12], flawed[30, 5, 5] = False, False, True
    mesh = result_of(2 * flawed).quad_mesh("Left kidney")
    assert is_valid(mesh) and mesh.numbering == "conformal"
    assert mesh.volume_ml == pytest.approx(BALL.sum() * IMAGE.voxel_ml, rel=0.03)


@pytest.mark.parametrize(
    ("inside", "cause"),
    [
        (RING, "a ring"),
        (BALL & (np.hypot(INDEX[..., 0] - 12, INDEX[..., 1] - 14) > 2.3), "a tunnel"),
        (BALL & ~ball((12, 14, 12), 3), "hollow"),
        (BALL | ball((28, 14, 12), 4.5), "several pieces"),
    ],
)
def test_no_other_topology_is_forced_into_a_sphere(inside, cause):
    result = result_of(2 * inside)
    with pytest.raises(SurfaceSegError, match=rf"'Left kidney' has no quad mesh.*\.surface.*{cause}"):
        result.quad_mesh(2)
    assert result.surface(2).volume_ml == pytest.approx(result.volumes_ml[2], rel=0.002)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    suffixes = ".vtp .vtk .obj .ply .stl .nii .nii.gz .nrrd .seg.nrrd .png .csv .NII.GZ"
    RESULT.save(*(folder / f"{'b' if suffix.isupper() else 'a'}{suffix}" for suffix in suffixes.split()))
    return folder


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd"])
def test_slicer_reads_the_label_values_in_place(folder, suffix):
    labels = load_volume(folder / f"a{suffix}")
    np.testing.assert_array_equal(labels.array, LABELS)
    np.testing.assert_allclose(labels.affine, IMAGE.affine, atol=1e-4)


def segment_masks(segmentation):
    for index in range(segmentation.GetNumberOfSegments()):
        segment = segmentation.GetNthSegment(index)
        image = segment.GetRepresentation("Binary labelmap")
        if image.IsEmpty():
            yield segment, 0
        else:
            yield segment, paste(as_volume(image, image.GetImageToWorldMatrix), IMAGE).array == segment.GetLabelValue()


def test_slicer_reads_every_segment_with_its_name_colour_and_code(folder):
    segments = segment_masks(load_segmentation(folder / "a.seg.nrrd"))
    for (segment, inside), (value, structure) in zip(segments, STRUCTURES.items(), strict=True):
        segment.GetTag("TerminologyEntry", tag := reference(""))
        assert (segment.GetName(), str(tag)) == (structure.name.replace("\n", " "), terminology_entry(structure))
        assert segment.GetColor() == pytest.approx(structure.color, abs=1e-5)
        np.testing.assert_array_equal(inside, value == LABELS)


@pytest.mark.parametrize("value", [255, -1, 70_000])
def test_any_label_value_is_kept_but_that_of_the_background(tmp_path, value):
    segment = Segment(value, STRUCTURES[2], Volume(BALL, IMAGE.affine))
    save_segments([tmp_path / "a.nii"], IMAGE, [segment], RECORD)
    np.testing.assert_array_equal(load_volume(tmp_path / "a.nii").array, value * BALL)
    with pytest.raises(SurfaceSegError, match="cannot have the value 0"):
        save_segments([tmp_path / "a.nii"], IMAGE, [replace(segment, value=0)], RECORD)


def test_overlapping_segments_are_layered_or_refused(tmp_path):
    masks = BALL, ball((18, 14, 12), 5), RING
    segments = [Segment(n + 1, Structure(f"S{n}"), Volume(mask, IMAGE.affine)) for n, mask in enumerate(masks)]
    with pytest.raises(SurfaceSegError, match=r"a.nii': the segment 'S1' shares voxels.*\.seg\.nrrd"):
        save_segments([tmp_path / "a.seg.nrrd", tmp_path / "a.nii"], IMAGE, segments, RECORD)
    assert not list(tmp_path.iterdir())
    save_segments([tmp_path / "a.seg.nrrd"], IMAGE, segments, RECORD)
    for (_, inside), mask in zip(segment_masks(load_segmentation(tmp_path / "a.seg.nrrd")), masks, strict=True):
        np.testing.assert_array_equal(inside, mask)


@pytest.mark.parametrize("suffix", [".vtp", ".vtk", ".obj", ".ply", ".stl"])
def test_slicer_puts_the_surfaces_of_one_file_on_their_structures(folder, suffix):
    surface, meshes = model_of(folder / f"a{suffix}"), [RESULT.surface(2), RESULT.surface(300)]
    faces = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    expected = np.vstack([mesh.points[mesh.triangles] for mesh in meshes])
    np.testing.assert_allclose(vtk_to_numpy(surface.GetPoints().GetData())[faces], expected, atol=1e-4)
    values = np.repeat([2, 300], [len(mesh.points) for mesh in meshes])
    if suffix in (".vtp", ".vtk"):
        np.testing.assert_array_equal(vtk_to_numpy(surface.GetPointData().GetArray("Label")), values)
        assert '"2": "Left kidney"' in surface.GetFieldData().GetAbstractArray("LabelNames").GetValue(0)
    elif suffix == ".ply":
        colors = vtk_to_numpy(surface.GetPointData().GetScalars())
        np.testing.assert_array_equal(colors, np.where(values[:, None] == 2, (185, 102, 83), (0, 255, 0)))
    elif suffix == ".obj":
        assert "\no 2_Left_kidney\n" in (folder / "a.obj").read_text(encoding="utf-8")


def test_one_file_for_each_structure_that_was_found(tmp_path):
    structures = {2: Structure("../Left kidney"), 5: Structure("Absent"), 300: Structure("left/kidney")}
    result_of(LABELS, structures).save(tmp_path / "{structure}.stl", tmp_path / "a {structure}.nrrd")
    names = ["Left_kidney.stl", "left_kidney_300.stl", "a Left_kidney.nrrd", "a left_kidney_300.nrrd"]
    assert {path.name for path in tmp_path.iterdir()} == set(names)
    assert model_of(tmp_path / names[1]).GetNumberOfPolys() == len(RESULT.surface(300).triangles)
    np.testing.assert_array_equal(read_volume(tmp_path / names[3]).array, 300 * RING)


def test_the_table_has_every_structure_and_no_formula(folder):
    with (folder / "a.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["Left kidney", "Absent", f"'{HOSTILE}"]
    assert {int(row["label"]): float(row["volume_ml"]) for row in rows} == pytest.approx(RESULT.volumes_ml, abs=1e-4)
    assert rows[1]["note"] == "not found"
    assert not any(cell.startswith(("=", "-")) for row in rows for cell in row.values())


def test_the_picture_outlines_each_structure_and_lists_them_all(folder):
    pixels = np.asarray(Image.open(folder / "a.png"))
    slices, legend = pixels[TITLE : TITLE + PANEL], pixels[TITLE + PANEL :]
    for color, found in ((255, 141, 114), True), ((0, 255, 0), True), ((0, 0, 255), False):
        assert ((slices == color).all(axis=2).sum() > 100) == found
        assert (legend == color).all(axis=2).any()


def test_every_format_with_room_gives_back_the_record(folder):
    paths = set(folder.iterdir()) - {folder / "a.stl"}
    assert {path.name: read_provenance(path) for path in paths} == {path.name: RECORD for path in paths}
    with pytest.raises(SurfaceSegError, match="no record"):
        read_provenance(folder / "a.stl")


def test_a_result_with_nothing_in_it_has_no_mesh_but_everything_else(tmp_path):
    result = result_of(0 * LABELS)
    with pytest.raises(SurfaceSegError, match="every structure is empty"):
        result.save(tmp_path / "a.nrrd", tmp_path / "a.vtp")
    result.save(tmp_path / "a.seg.nrrd", tmp_path / "a.png", tmp_path / "a.csv")
    assert load_segmentation(tmp_path / "a.seg.nrrd").GetNumberOfSegments() == 3
    assert len(list(tmp_path.iterdir())) == 3


def test_importing_it_loads_neither_torch_nor_a_file_library():
    script = "import sys, surfaceseg.priornet.result; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "vtkmodules", "SimpleITK", "nibabel", "PIL", "pydicom", "surfaceseg.surface"} & set(loaded)
