"""The DICOM series that a result refers to, and what a SEG and an RT Structure Set both take from it.

Only pydicom is used, in ways that versions 2.4 and 3 share: Slicer 5.10 has the older one, and no release of
highdicom works with both that and its numpy 2.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.dataset import FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset, write_file_meta_info

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.dicom_headers import Header, Slice, by_place, read_header
from surfaceseg.geometry.triangles import unit
from surfaceseg.geometry.volume import Volume
from surfaceseg.provenance import RECORD_KEY, Provenance
from surfaceseg.structure import Code

RECORD_GROUP, RECORD_ELEMENT = 0x0071, 0x01  # in the private block named RECORD_KEY
_MOST_DRIFT = 0.25  # voxels between the image's grid and the series'; headers round positions
_ALWAYS_COPIED = (  # empty where the series lacks them
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime",
    "StudyID", "AccessionNumber", "ReferringPhysicianName", "FrameOfReferenceUID", "PositionReferenceIndicator",
)  # fmt: skip
_COPIED = ("IssuerOfPatientID", "PatientAge", "StudyDescription")


@dataclass(frozen=True)
class Source:
    first: Dataset  # one file's header
    headers: dict[Path, Header]
    places: list[list[Slice]]  # along the slices' normal; a multi-frame file may have several frames in one place
    grid: Volume  # only its shape and matrix count

    @property
    def axes(self) -> np.ndarray:
        """(3, 3) RAS columns: along a row, down a column, and the normal."""
        return _axes(self.places[0][0])

    def reference(self, path: Path, frames: Sequence[int] = (), **more: Any) -> Dataset:
        """An item that names a file, and in a multi-frame file perhaps some of its frames, counted from 0."""
        header = self.headers[path]
        if frames and header.frames > 1:
            more["ReferencedFrameNumber"] = [frame + 1 for frame in frames]
        return item(ReferencedSOPClassUID=header.kind, ReferencedSOPInstanceUID=header.instance[0], **more)

    def references(self, k: int, **more: Any) -> list[Dataset]:
        """The items that name the images at one place."""
        return [self.reference(each.path, [each.frame], **more) for each in self.places[k]]


def read_source(files: Sequence[Path], image: Volume) -> Source:
    """The files may be in any order. The image's voxels must be theirs, in any order of axes."""
    headers = {}
    for path in map(Path, files):
        try:
            header = read_header(path)
        except OSError as error:
            raise SurfaceSegError(f"The source slice '{path}' cannot be read: {error.strerror}.") from None
        if header is None or header.damaged or not header.slices:
            raise SurfaceSegError(f"The source file '{path.name}' is no DICOM image that says where its slices lie.")
        if not (header.series and header.kind) or header.instance[0] in ("", str(path)):
            raise SurfaceSegError(f"The source file '{path.name}' has lost the UIDs by which a result refers to it.")
        headers[path] = header
    if len({header.series for header in headers.values()}) != 1:
        raise SurfaceSegError("The source files are not one DICOM series.")

    slices = [each for header in headers.values() for each in header.slices]
    places = by_place(slices, _axes(slices[len(slices) // 2])[:, 2])
    bottom, positions = places[0][0], np.array([place[0].position for place in places])
    affine = np.eye(4)
    step = (positions[-1] - positions[0]) / (len(places) - 1) if len(places) > 1 else _axes(bottom)[:, 2]
    affine[:3] = np.column_stack([bottom.steps, step, bottom.position])
    grid = Volume(np.broadcast_to(np.uint8(0), (*bottom.shape, len(places))), affine)
    even = np.abs(grid.to_index(positions) - np.outer(range(len(places)), (0, 0, 1))).max() <= 0.5
    if not even or not _lies_on(image, grid):
        raise SurfaceSegError("The image's voxels are not those of its DICOM series: it was moved or resampled.")
    return Source(dcmread(bottom.path, stop_before_pixels=True, force=True), headers, places, grid)


def _axes(one: Slice) -> np.ndarray:
    normal = unit(np.cross(*one.steps.T))
    row = unit(one.steps[:, 0])
    return np.column_stack([row, np.cross(normal, row), normal])


def index_map(volume: Volume, grid: Volume) -> np.ndarray:
    """The (3, 4) whole numbers that take a volume's voxel indices to those of a grid that it lies on."""
    return np.rint(np.linalg.inv(grid.affine) @ volume.affine)[:3].astype(int)


def _lies_on(image: Volume, grid: Volume) -> bool:
    corners = np.array(list(product(*((0, n - 1) for n in image.array.shape))))
    matrix = index_map(image, grid)
    turn, indices = matrix[:, :3], corners @ matrix[:, :3].T + matrix[:, 3]
    return bool(
        np.array_equal(turn @ turn.T, np.eye(3))
        and np.abs(grid.to_index(image.to_world(corners)) - indices).max() <= _MOST_DRIFT
        and ((indices >= 0) & (indices < grid.array.shape)).all()
    )


def item(**tags: Any) -> Dataset:
    data = Dataset()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a series' names and UIDs are repeated as they are, even if they break a rule
        for name, value in tags.items():
            setattr(data, name, value)
    return data


def text(words: str, size: int = 64) -> str:
    """One value of at most so many bytes: a backslash would begin another."""
    printable = "".join(letter if letter.isprintable() else " " for letter in words.replace("\\", "/"))
    return " ".join(printable.split()).encode()[:size].decode(errors="ignore")


def decimals(values: Iterable[float]) -> list[str]:
    """Within the 16 letters that a decimal string may have."""
    return [f"{value + 0.0:.9g}" for value in values]


def code_sequence(code: Code | Sequence[str]) -> list[Dataset]:
    scheme, value, meaning = code
    key = "CodeValue" if len(value) <= 16 else "LongCodeValue"
    return [item(**{key: text(value, 255)}, CodingSchemeDesignator=text(scheme, 16), CodeMeaning=text(meaning))]


def new_object(source: Source, kind: str, modality: str, description: str, provenance: Provenance) -> Dataset:
    """The first object of a new series, in the source's study."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        copied = {name: str(source.first.get(name) or "") for name in (*_ALWAYS_COPIED, *_COPIED)}
    if not copied["StudyInstanceUID"]:
        raise SurfaceSegError("The source series has lost the UID of its study, which a result must refer to.")
    # The same for every result on a series that has none, so that they at least belong with each other.
    copied["FrameOfReferenceUID"] = copied["FrameOfReferenceUID"] or _derived_uid(source.first.SeriesInstanceUID)
    day, time = datetime.now().strftime("%Y%m%d %H%M%S").split()
    data = item(
        **{name: value for name, value in copied.items() if value or name in _ALWAYS_COPIED},
        SOPClassUID=kind,
        SOPInstanceUID=uid.generate_uid(None),
        InstanceCreationDate=day,
        InstanceCreationTime=time,
        InstanceNumber=1,
        Modality=modality,
        SeriesInstanceUID=uid.generate_uid(None),
        SeriesNumber=300,
        SeriesDate=day,
        SeriesTime=time,
        SeriesDescription=text(description),
        Manufacturer="SurfaceSeg",
        ManufacturerModelName="SurfaceSeg",
        DeviceSerialNumber="none",
        SoftwareVersions=text(provenance.version),
    )
    data.private_block(RECORD_GROUP, RECORD_KEY, create=True).add_new(RECORD_ELEMENT, "UT", provenance.to_json())
    return data


def _derived_uid(seed: str) -> str:
    return f"2.25.{uuid5(NAMESPACE_OID, seed).int}"


def encode(data: Dataset, implicit: bool) -> bytes:
    """A whole file, in little-endian order."""
    if not all(str(each.value).isascii() for each in data.iterall() if each.VR in ("LO", "SH", "PN", "ST", "UC")):
        data.SpecificCharacterSet = "ISO_IR 192"  # only where needed, since old planning systems know no UTF-8
    meta = FileMetaDataset()
    meta.MediaStorageSOPClassUID, meta.MediaStorageSOPInstanceUID = data.SOPClassUID, data.SOPInstanceUID
    meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    file = DicomBytesIO()
    file.write(bytes(128) + b"DICM")
    write_file_meta_info(file, meta)
    file.is_little_endian, file.is_implicit_VR = True, implicit
    write_dataset(file, data)
    return file.getvalue()
