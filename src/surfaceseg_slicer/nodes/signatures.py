"""Telling cheaply whether a node has changed. Saving and loading it is no change."""

import zlib
from typing import Any

import numpy as np

from surfaceseg.geometry.volume import transform
from surfaceseg_slicer.nodes.transforms import Node, move_points
from surfaceseg_slicer.nodes.volumes import local_volume


def volume_signature(node: Node) -> tuple[str, np.ndarray]:
    """A checksum of a sample of the voxels, and the (5, 3) world positions of a few."""
    volume = local_volume(node)
    marks = transform(volume.affine, np.r_[np.full((1, 3), 0.5), np.eye(3), np.zeros((1, 3))] * volume.array.shape)
    sample = volume.array[tuple(slice(None, None, count // 16 + 1) for count in volume.array.shape)]
    return str(zlib.crc32(sample.astype("<f4").tobytes())), move_points(marks, node, None)


def close(first: Any, second: Any) -> bool:
    """For two lists of mm."""
    return len(first) == len(second) and np.allclose(first, second, rtol=0, atol=0.005)  # files round coordinates
