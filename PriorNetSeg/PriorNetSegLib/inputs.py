"""What a result is made from, in enough detail to tell whether it is out of date."""

from __future__ import annotations

import json
from dataclasses import dataclass

import numpy as np
from slicer.i18n import tr as _

from PriorNetSegLib.labelling import Labelling
from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.nodes.label_maps import voxel_segments
from surfaceseg_slicer.nodes.prompts import prompt_from_node
from surfaceseg_slicer.nodes.segments import measure
from surfaceseg_slicer.nodes.signatures import close, volume_signature
from surfaceseg_slicer.nodes.transforms import move_points


@dataclass(frozen=True)
class Inputs:
    model: str
    content: list[str]  # checksums of the image, and of each template's image and segments, with their names
    places: list[float]  # world mm: a few voxels of each of those, and the region's corners

    @classmethod
    def of(cls, labelling: Labelling) -> Inputs:
        checksum, marks = volume_signature(labelling.volume)
        content, places = [checksum], [marks]
        if labelling.region:
            places.append(prompt_from_node(labelling.region).corners)  # type: ignore[union-attr]
        for number, (volume, segmentation) in enumerate(labelling.templates, 1):
            if not (volume and segmentation):
                raise SurfaceSegError(
                    _("Template {number} has been deleted from the scene: remove it from the list.").format(
                        number=number
                    )
                )
            (checksum, marks), segments = volume_signature(volume), voxel_segments(segmentation)
            content += [checksum, *(each.fingerprint for each in measure(segments, quickly=True))]
            content += [each.GetName() for each in segments]
            places += [marks, move_points(np.eye(4, 3) * 100, segmentation, None)]
        return cls(labelling.model, content, np.concatenate(places).ravel().tolist())

    def write(self) -> str:
        return json.dumps(vars(self))

    def made(self, labelling: Labelling) -> bool:
        """Whether the results are those of these inputs."""
        if not labelling.made_from:
            return False
        other = Inputs(**json.loads(labelling.made_from))
        return (self.model, self.content) == (other.model, other.content) and close(self.places, other.places)
