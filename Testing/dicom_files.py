"""DICOM scans as scanners and archives write them."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset


def item(**tags):
    data = Dataset()
    for name, value in tags.items():
        setattr(data, name, value)
    return data


def numbers(values):
    return [f"{value:.8g}" for value in values]


def placement(affine, k):
    lps, spacing = affine[:3] * [[-1], [-1], [1]], np.linalg.norm(affine[:3, :2], axis=0)
    return {
        "ImagePositionPatient": numbers(lps @ (0, 0, k, 1)),
        "ImageOrientationPatient": numbers((lps[:, :2] / spacing).T.ravel()),
        "PixelSpacing": numbers(spacing[::-1]),
    }


def write_file(path, pixels=None, syntax=uid.ExplicitVRLittleEndian, **tags):
    """One file with (I, J) or (I, J, F) 16-bit pixels, or with none. A tag set to None is left out."""
    usual = {"SOPClassUID": uid.CTImageStorage, "SOPInstanceUID": uid.generate_uid(), "Modality": "CT"}
    usual |= {"StudyInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4", "SpecificCharacterSet": "ISO_IR 192"}
    if pixels is not None:
        usual |= {"Columns": pixels.shape[0], "Rows": pixels.shape[1], "PixelData": pixels.tobytes("F")}
        usual |= {
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": int(pixels.dtype == "i2"),
        }
        usual |= {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
    data = item(**{name: value for name, value in (usual | tags).items() if value is not None})
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax.is_compressed else syntax
    if syntax.is_compressed:
        data.compress(syntax)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, volume, series=1, description="T2 axial", prefix="IM", each=lambda k: {}, **tags):
    """The paths in slice order, which is not that of their names. `each` gives one slice's own tags."""
    named = {"SeriesInstanceUID": f"1.2.3.{series}", "SeriesNumber": series, "SeriesDescription": description}
    return [
        write_file(
            folder / f"{prefix}{series}_{k * 377 % 1009}",
            volume.array[:, :, k],
            **named | placement(volume.affine, k) | tags | each(k),
        )
        for k in range(volume.array.shape[2])
    ]


def write_enhanced(path, array, affine, frames):
    """A multi-frame MR file. For each of the array's frames: its slice index, time point and rescale slope."""
    place = placement(affine, 0)
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=place["ImageOrientationPatient"])],
        PixelMeasuresSequence=[item(PixelSpacing=place["PixelSpacing"])],
    )
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=placement(affine, k)["ImagePositionPatient"])],
            FrameContentSequence=[item(TemporalPositionIndex=time)],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=-7, RescaleType="US")],
        )
        for k, time, slope in frames
    ]
    return write_file(
        path,
        array,
        SOPClassUID=uid.EnhancedMRImageStorage,
        Modality="MR",
        SeriesInstanceUID=uid.generate_uid(),
        NumberOfFrames=len(groups),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=groups,
    )
