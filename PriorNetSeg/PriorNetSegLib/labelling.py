"""The module's record in the scene."""

from __future__ import annotations

from collections.abc import Sequence

from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.parameters import Parameter, Reference
from surfaceseg_slicer.records import Record

Pair = tuple[Node, Node]  # a template: a volume and its segmentation
_PAIR_ROLES = "TemplateVolume{}", "TemplateSegmentation{}"  # numbered, because a list closes up over a deleted node


class Labelling(Record):
    """One model's structures in one volume, or in one region of it."""

    MARK, OURS = "PriorNetSeg.Labelling", "PriorNetSeg.Region"

    region = Reference("Region")
    table = Reference("Table")
    disagreement = Reference("Disagreement")  # a segmentation, by how many templates alone gave another label
    disputed = Parameter[list[tuple[int, float]]]("Disputed", [])  # by label value, the share of such voxels
    _template_count = Parameter("TemplateCount", 0)
    _segments = Parameter[list[tuple[int, str]]]("Segments", [])
    _meshed = Parameter[list[list[int]]]("Meshed", [])

    @property
    def templates(self) -> list[Pair]:
        """Empty for the model's own. A node that has been deleted is None."""
        volumes, segmentations = (
            [self.node.GetNodeReference(role.format(index)) for index in range(self._template_count)]
            for role in _PAIR_ROLES
        )
        return list(zip(volumes, segmentations, strict=True))

    @templates.setter
    def templates(self, pairs: Sequence[Pair]) -> None:
        for index, pair in enumerate([*pairs, *[(None, None)] * (self._template_count - len(pairs))]):
            for role, node in zip(_PAIR_ROLES, pair, strict=True):
                self.node.SetNodeReferenceID(role.format(index), node and node.GetID())
        self._template_count = len(pairs)

    @property
    def segments(self) -> dict[int, str]:
        """The IDs by label value, but for those that the user has deleted."""
        node = self.segmentation
        return {value: each for value, each in self._segments if node and node.GetSegmentation().GetSegment(each)}

    @segments.setter
    def segments(self, ids: dict[int, str]) -> None:
        self._segments = list(ids.items())

    @property
    def surfaces(self) -> dict[int, Node]:
        """The smooth models by label value."""
        found = {value: self.node.GetNodeReference(f"Surface{value}") for value, _id in self._segments}
        return {value: node for value, node in found.items() if node}

    def set_surface(self, value: int, node: Node) -> None:
        self.node.SetNodeReferenceID(f"Surface{value}", node.GetID())

    @property
    def quad_meshes(self) -> dict[tuple[int, ...], Node]:
        """The models by the label values that each merges, in rising order."""
        found = {tuple(values): self.node.GetNodeReference(f"Mesh{index}") for index, values in enumerate(self._meshed)}
        return {values: node for values, node in found.items() if node}

    def set_quad_mesh(self, values: tuple[int, ...], node: Node) -> None:
        if list(values) not in self._meshed:
            self._meshed = [*self._meshed, list(values)]
        self.node.SetNodeReferenceID(f"Mesh{self._meshed.index(list(values))}", node.GetID())

    @property
    def aids(self) -> list[Node]:
        return [self.region, self.disagreement]

    @property
    def results(self) -> list[Node]:
        return [self.segmentation, *self.surfaces.values(), *self.quad_meshes.values()]

    @property
    def segment_ids(self) -> list[str]:
        return list(self.segments.values())

    @property
    def has_result(self) -> bool:
        """Whether one was made, even if the user has deleted parts of it since."""
        return bool(self._segments)

    @property
    def is_blank(self) -> bool:
        return not (self.has_result or self.region)

    def segment(self, value: int) -> Node:
        return self.segmentation.GetSegmentation().GetSegment(dict(self._segments)[value])

    def set_segmentation(self, node: Node) -> None:
        super().set_segmentation(node)
        self._segments = [(value, "") for value, _id in self._segments]  # the surfaces are still ours

    def set_region(self, node: Node, placed_here: bool = False) -> None:
        """Search only this ROI from now on, or for None the whole image."""
        earlier, self.region = self.region, node
        if placed_here:
            self._adopt(node)
        self._drop_if_unused(earlier)
