import gzip
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from grids import random_affine
from slicer_files import load_volume

from surfaceseg import SurfaceSegError, Volume, read_volume
from surfaceseg.files.images import read_label_layers
from surfaceseg.files.nifti import write_nifti
from surfaceseg.files.nrrd import write_nrrd

VOXELS = np.random.default_rng(0).integers(-500, 900, (14, 12, 10)).astype(np.int16)


def write_with_library(path, array=VOXELS, affine=None):
    affine = random_affine(0) if affine is None else affine
    if ".nii" in path.name.lower():
        nibabel.save(nibabel.Nifti1Image(array, affine), path)
        return path
    image = sitk.GetImageFromArray(array.T)
    lps, spacing = affine[:3] * [[-1], [-1], [1]], np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing)
    image.SetDirection((lps[:, :3] / spacing).ravel())
    image.SetOrigin(lps[:, 3])
    sitk.WriteImage(image, path, useCompression="packed" in path.name)
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_voxels_type_and_sheared_axes_are_kept(tmp_path, suffix):
    affine = random_affine(3, shear=0.27)
    volume = read_volume(str(write_with_library(tmp_path / f"scan{suffix}", affine=affine)))
    assert volume.array.dtype == np.int16
    np.testing.assert_array_equal(volume.array, VOXELS)
    np.testing.assert_allclose(volume.affine, affine, atol=1e-4)


@pytest.mark.parametrize("suffix", [".NII", ".NII.GZ", ".Nii.gz", ".NRRD", ".MHA"])
def test_any_name_and_letter_case(tmp_path, suffix):
    path = write_with_library(tmp_path / f"scan{suffix.lower()}").rename(tmp_path / f"Müller 前 (2) 5%{suffix}")
    np.testing.assert_array_equal(read_volume(path).array, VOXELS)


@pytest.mark.parametrize(("write", "name"), [(write_nifti, "a.nii.gz"), (write_nrrd, "a.nrrd")])
@pytest.mark.parametrize("dtype", ["bool", "u1", "i1", ">i2", "u4", "i8", "f4", "f8"])
def test_what_we_write_reads_back(tmp_path, write, name, dtype):
    volume = Volume((VOXELS % 100).astype(dtype), random_affine(3, shear=0.27))
    write(tmp_path / name, volume)
    back = read_volume(tmp_path / name)
    np.testing.assert_array_equal(back.array, volume.array)
    np.testing.assert_allclose(back.affine, volume.affine, atol=1e-4)


@pytest.mark.parametrize("shear", [0, 0.2])
@pytest.mark.parametrize(("qform_code", "sform_code"), [(0, 0), (1, 0), (1, 1), (1, 2), (2, 1), (2, 4)])
def test_conflicting_qform_and_sform_land_as_in_slicer(tmp_path, qform_code, sform_code, shear):
    qform, other = random_affine(1), random_affine(2, shear)
    image = nibabel.Nifti1Image(VOXELS, None)
    image.set_qform(qform, qform_code)
    other[:3, :3] *= np.linalg.norm(qform[:3, :3], axis=0) / np.linalg.norm(other[:3, :3], axis=0)
    image.set_sform(other, sform_code)
    nibabel.save(image, tmp_path / "a.nii")
    np.testing.assert_allclose(
        read_volume(tmp_path / "a.nii").affine, load_volume(tmp_path / "a.nii").affine, atol=1e-3
    )


@pytest.mark.parametrize(("unit", "mm"), [("meter", 1000), ("micron", 0.001), ("unknown", 1)])
def test_nifti_units(tmp_path, unit, mm):
    image = nibabel.Nifti1Image(VOXELS, np.diag([1 / mm] * 3 + [1]) @ random_affine(0))
    image.header.set_xyzt_units(unit, "sec")
    nibabel.save(image, tmp_path / "a.nii")
    np.testing.assert_allclose(read_volume(tmp_path / "a.nii").affine, random_affine(0), atol=1e-4)


def test_nifti_rescale(tmp_path):
    image = nibabel.Nifti1Image(VOXELS, np.eye(4))
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, tmp_path / "a.nii")
    array = read_volume(tmp_path / "a.nii").array
    assert array.dtype == np.float32
    np.testing.assert_array_equal(array, VOXELS / 2 - 1024)


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha"])
def test_a_fourth_axis_is_dropped_only_if_single(tmp_path, name):
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS.T[None], isVector=False), tmp_path / name)
    np.testing.assert_array_equal(read_volume(tmp_path / name).array, VOXELS)
    sitk.WriteImage(sitk.GetImageFromArray(np.stack([VOXELS.T] * 2), isVector=False), tmp_path / name)
    with pytest.raises(SurfaceSegError, match="2 channels or time points"):
        read_volume(tmp_path / name)
    sitk.WriteImage(sitk.GetImageFromArray(np.zeros((4, 5, 6, 3), np.uint8), isVector=True), tmp_path / name)
    with pytest.raises(SurfaceSegError, match="3 channels"):
        read_volume(tmp_path / name)
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS[0]), tmp_path / name)
    with pytest.raises(SurfaceSegError, match="2-D image"):
        read_volume(tmp_path / name)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "packed.nrrd", "a.mha", "packed.mha"])
@pytest.mark.parametrize("damage", ["header", "half", "end", "text"])
def test_a_damaged_file_gives_one_sentence_and_no_noise(tmp_path, capfd, name, damage):
    path = write_with_library(tmp_path / name)
    data = path.read_bytes()
    path.write_bytes({"header": data[:90], "half": data[:1500], "end": data[:-40], "text": b"hello\n" * 99}[damage])
    with pytest.raises(SurfaceSegError, match=rf"^Cannot read '.*{name}': the file is cut short, [^\n]*\.$"):
        read_volume(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["a.nii.gz", "packed.mha"])  # ITK does not test the checksum in a NRRD file
def test_damage_inside_compressed_voxels_is_noticed(tmp_path, name):
    path = write_with_library(tmp_path / name)
    data = bytearray(path.read_bytes())
    data[-500] ^= 1
    path.write_bytes(data)
    with pytest.raises(SurfaceSegError, match="damaged"):
        read_volume(path)


@pytest.mark.parametrize(("shear", "qform_code"), [(0.001, 1), (0.27, 0)])
def test_no_qform_is_written_that_would_misplace_the_voxels(tmp_path, shear, qform_code):
    write_nifti(tmp_path / "a.nii", Volume(VOXELS, random_affine(1, shear)))
    assert nibabel.load(tmp_path / "a.nii").header["qform_code"] == qform_code
    np.testing.assert_allclose(read_volume(tmp_path / "a.nii").affine, random_affine(1, shear), atol=1e-4)


def test_big_endian_nifti_2(tmp_path):
    header = nibabel.Nifti2Header(endianness=">")
    nibabel.save(nibabel.Nifti2Image(VOXELS, random_affine(0), header, dtype=np.int16), tmp_path / "a.nii.gz")
    volume = read_volume(tmp_path / "a.nii.gz")
    assert volume.array.dtype.isnative
    np.testing.assert_array_equal(volume.array, VOXELS)


def test_a_header_that_nibabel_repairs_makes_no_noise_and_needs_no_itk(tmp_path):
    path = write_with_library(tmp_path / "a.nii")
    path.write_bytes(b"\0" * 4 + path.read_bytes()[4:76] + b"\0" * 8 + path.read_bytes()[84:])  # size and spacing
    script = "import sys, surfaceseg; surfaceseg.read_volume(sys.argv[1]); print('SimpleITK' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (run.stdout.strip(), run.stderr) == ("False", "")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone.nii", "no such file"), ("empty.nrrd", "empty"), ("notes.txt", "not a NIfTI, NRRD"), ("", "no DICOM")],
)
def test_what_is_no_image(tmp_path, capfd, name, cause):
    (tmp_path / "empty.nrrd").touch()
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(SurfaceSegError, match=cause):
        read_volume(tmp_path / name)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("vector", [False, True])
def test_a_channel_or_time_point_is_chosen_by_number(tmp_path, name, vector):
    stack = np.stack([VOXELS.T, VOXELS.T + 1, VOXELS.T + 2], axis=-1 if vector else 0)
    image = sitk.GetImageFromArray(stack, isVector=vector)
    image.SetOrigin((5, 6, 7, 0)[: image.GetDimension()])
    sitk.WriteImage(image, tmp_path / name)
    volume = read_volume(tmp_path / name, channel=1)
    np.testing.assert_array_equal(volume.array, VOXELS + 1)
    np.testing.assert_allclose(volume.to_world(np.ones(3)), (-6, -7, 8))
    for channel in None, 3, -1:
        with pytest.raises(SurfaceSegError, match=r"--channel .* among 0 to 2"):
            read_volume(tmp_path / name, channel=channel)


def test_a_colour_is_chosen_like_a_channel(tmp_path):
    pixels = np.zeros((4, 5, 6), [("R", "u1"), ("G", "u1"), ("B", "u1")])
    pixels["G"] = 7
    path = write_with_library(tmp_path / "a.nii", pixels)
    assert (read_volume(path, channel=1).array == 7).all()
    with pytest.raises(SurfaceSegError, match=r"0 \(R\), 1 \(G\), 2 \(B\)"):
        read_volume(path)


def test_a_choice_where_there_is_none_is_refused(tmp_path):
    path = write_with_library(tmp_path / "a.nii")
    for choice, cause in ({"channel": 1}, "only one channel"), ({"series": 1}, "not DICOM"):
        with pytest.raises(SurfaceSegError, match=cause):
            read_volume(path, **choice)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_every_numeric_type_and_nan(tmp_path, suffix, dtype):
    array = (VOXELS % 100).astype(dtype)
    if array.dtype.kind == "f":
        array[1, 2, 3:6] = np.nan, np.inf, -np.inf
    if suffix == ".nii":
        nibabel.save(nibabel.Nifti1Image(array, np.eye(4), dtype=dtype), tmp_path / "a.nii")
    else:
        write_with_library(tmp_path / f"a{suffix}", array)
    np.testing.assert_array_equal(read_volume(tmp_path / f"a{suffix}").array, array, strict=True)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("a.nii", "unpacked.nii.gz"),
        ("a.nii.gz", "packed.nii"),
        ("a.nii.gz", "scan.nii (1).gz"),
        ("a.nrrd", "~old scan.nrrd"),
        ("a.mha", "-1.2.840 it's {a} #%d & [b].mha"),
    ],
)
def test_names_that_browsers_and_people_give(tmp_path, monkeypatch, written, name):
    write_with_library(tmp_path / written).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    volume = read_volume(name)
    np.testing.assert_array_equal(volume.array, VOXELS)
    assert volume.source == tmp_path / name


def header_alone(path, shape, dtype):
    if path.suffix in (".nii", ".gz"):
        header = nibabel.Nifti1Header()
        header.set_data_shape(shape)
        header.set_data_dtype(dtype)
        path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(header.binaryblock + bytes(99)))
        return path
    sizes, kind = " ".join(map(str, shape)), {"i2": "short", "f8": "double"}[dtype]
    nrrd = f"NRRD0004\ntype: {kind}\ndimension: 3\nsizes: {sizes}\nendian: little\nencoding: gzip\n"
    meta = f"NDims = 3\nDimSize = {sizes}\nElementType = MET_{kind.upper()}\nElementDataFile = "
    path.with_name("a.raw").write_bytes(b"data")
    texts = {
        ".nrrd": f"{nrrd}\n",
        ".nhdr": f"{nrrd}data file: a.raw\n",
        ".mha": f"{meta}LOCAL\n",
        ".mhd": f"{meta}a.raw\n",
    }
    path.write_text(texts[path.suffix])
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
@pytest.mark.parametrize("read", [read_volume, read_label_layers])
def test_an_image_past_the_limits_is_refused_from_its_header(tmp_path, name, read):
    with pytest.raises(SurfaceSegError, match="30,000 x 30,000 x 30,000 voxels, and the limit is 2,147,483,648"):
        read(header_alone(tmp_path / name, (30000, 30000, 30000), "i2"))
    with pytest.raises(SurfaceSegError, match="limit of 8 GiB"):
        read(header_alone(tmp_path / name, (1024, 1024, 1025), "f8"))


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_a_whole_body_ct_is_within_the_limits_in_any_type(tmp_path, name):
    with pytest.raises(SurfaceSegError, match="cut short"):  # as it has no voxels
        read_volume(header_alone(tmp_path / name, (512, 512, 2000), "f8"))


def test_255_segments_are_read_and_too_many_refused(tmp_path):
    def with_segments(count):
        image = sitk.GetImageFromArray(VOXELS.T)
        for n in range(count):
            for key, value in {"ID": n, "Layer": 0, "LabelValue": n + 1}.items():
                image.SetMetaData(f"Segment{n}_{key}", str(value))
        sitk.WriteImage(image, tmp_path / "a.seg.nrrd")
        return tmp_path / "a.seg.nrrd"

    assert len(read_label_layers(with_segments(255))[0].names) == 255
    with pytest.raises(SurfaceSegError, match="1,001 segments, and the limit is 1,000"):
        read_label_layers(with_segments(1001))
