"""The labelled scan that Prior-Net is shown beside its target. Needs no torch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import as_path
from surfaceseg.files.model_file import ModelInfo, read_tensors, template_files
from surfaceseg.geometry.labels import trim
from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.volume import Volume
from surfaceseg.structure import structure_key

CONTEXT_MM = 100  # around the labels: wide enough to tell one side of the body from the other
_PARTS = ("image", "labels")


@dataclass(frozen=True, eq=False)
class Template:
    image: Volume
    labels: Volume  # whole numbers, on any grid
    names: dict[int, str] = field(default_factory=dict)  # by label value; where given, they count before the values

    @classmethod
    def read(cls, image: str | Path, labels: str | Path) -> "Template":
        """From an image, and a label map or a .seg.nrrd."""
        from surfaceseg.files.images import read_label_layers, read_volume
        from surfaceseg.files.label_choice import labels_in

        layers = read_label_layers(labels)
        present = labels_in(layers)  # also refuses a grey-value image
        if not present:
            raise SurfaceSegError(f"The template's label map '{labels}' is empty.")
        names = {label.value: label.name for label in present if label.name}
        array = present[0].layer.array
        if len(layers) > 1:
            array, names = np.zeros_like(array, np.int32), {}
            for value, label in enumerate(present, 1):
                inside = label.layer.array == label.value
                if taken := int(array[inside].max()):
                    raise SurfaceSegError(f"The template's segments {names[taken]!r} and {label.name!r} overlap.")
                array[inside], names[value] = value, label.name
        return cls(read_volume(image), Volume(array, layers[0].volume.affine, as_path(labels)), names)

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> "Template":
        image, labels = (Volume(tensors[f"template.{part}"], tensors[f"template.{part}_affine"]) for part in _PARTS)
        return cls(image, labels)

    def tensors(self) -> dict[str, np.ndarray]:
        """For a model file, which may hold only an average of many people."""
        return {
            f"template.{part}{suffix}": np.ascontiguousarray(array)
            for part, volume in zip(_PARTS, (self.image, self.labels), strict=True)
            for suffix, array in (("", volume.array), ("_affine", volume.affine))
        }

    @cached_property
    def bounds(self) -> Box:
        """Of the labels."""
        return trim(self.labels).bounds

    @property
    def context(self) -> Box:
        """All that alignment looks at."""
        return self.around(CONTEXT_MM)

    def around(self, margin_mm: float) -> Box:
        """The labels and a margin, as far as the image goes."""
        wanted = Box(self.bounds.center, self.bounds.size + 2 * margin_mm).corners
        return Box.around(wanted.clip(*self.image.bounds.corners[[0, -1]]))


def has_template(info: ModelInfo, model_path: Path) -> bool:
    return info.training.get("template") == "average" or all(path.is_file() for path in template_files(model_path))


def checked_templates(info: ModelInfo, model_path: Path, templates: Sequence[Template] = ()) -> list[Template]:
    """The templates with the model's own label values, or the model's template if there is none."""
    if templates:
        given = list(templates)
        return [
            _matched(each, info, f"Template {n}" if len(given) > 1 else "The template")
            for n, each in enumerate(given, 1)
        ]
    if info.training.get("template") == "average":
        return [_average_template(info, model_path)]
    files = template_files(model_path)
    if not has_template(info, model_path):
        raise SurfaceSegError(
            f"The model has no template of its own: give a labelled scan as the template, or put '{files[0].name}' "
            f"and '{files[1].name}' beside the model."
        )
    return [_matched(Template.read(*files), info, "The model's template")]


def _average_template(info: ModelInfo, model_path: Path) -> Template:
    with suppress(KeyError, SurfaceSegError):
        template = Template.from_tensors(read_tensors(model_path))
        classes, sizes = template.labels.array, np.r_[template.image.bounds.size, template.context.size]
        known = classes.dtype.kind in "iu" and classes.min() >= 0 and classes.max() <= len(info.labels)
        if known and sizes.min() > 0.01 and sizes.max() < min(5000, 300 * sizes.min()):
            values = np.array([0, *info.labels], np.min_scalar_type(info.labels[-1]))
            return Template(template.image, Volume(values[classes], template.labels.affine))
    raise SurfaceSegError(f"The model '{model_path}' is damaged: its template is missing or unsound.")


def _matched(template: Template, info: ModelInfo, title: str) -> Template:
    if not isinstance(template, Template):
        raise SurfaceSegError(f"{title} must be a Template(image, labels), not a {type(template).__name__}.")
    if not template.labels.array.any():
        raise SurfaceSegError(f"{title} has no labels.")
    labels, wanted = trim(template.labels), info.by_label
    values, index = np.unique(labels.array, return_inverse=True)
    if not np.array_equal(values, values.round()):
        raise SurfaceSegError(f"{title}'s labels are not whole numbers: are its image and its labels swapped?")
    present = {int(value): template.names.get(int(value), "") for value in values if value}
    by_name = {structure_key(structure.name): value for value, structure in wanted.items()}
    ours = {value: by_name[structure_key(name)] for value, name in present.items() if structure_key(name) in by_name}
    if not ours:
        # A value counts only where no name speaks against it.
        named_by_user = any(_is_meant(structure.name) for structure in wanted.values())
        ours = {v: v for v, name in present.items() if v in wanted and not (named_by_user and _is_meant(name))}
    missing = [value for value in wanted if value not in ours.values()]
    # Further labels are harmless only if names, or the choice made for training, say which are meant.
    strangers = [value for value in present if value not in ours and value not in info.training.get("unused", ())]
    if missing or any(not present[value] for value in strangers):
        lacks = ", ".join(f"{wanted[value].name!r} ({value})" for value in missing[:12])
        has = ", ".join(f"{present[value]!r} ({value})" if present[value] else str(value) for value in strangers[:12])
        faults = [f"it lacks {lacks}"] * bool(lacks) + [f"it has {has}, which the model does not know"] * bool(has)
        raise SurfaceSegError(f"{title}'s labels do not match the model's: {', and '.join(faults)}.")
    table = np.array([ours.get(int(value), 0) for value in values], np.int32)
    matched = Template(
        template.image, Volume(table[index].reshape(labels.array.shape), labels.affine, template.labels.source)
    )
    if not template.image.contains(matched.bounds.center):
        raise SurfaceSegError(f"{title}'s labels lie outside its image.")
    near = template.image.crop(matched.bounds).array
    if not np.nanmax(near) > np.nanmin(near):
        raise SurfaceSegError(f"{title}'s image is blank where its labels are.")
    return matched


def _is_meant(name: str) -> bool:
    """Whether a name says what a structure is, unlike "Segment_2" or "Label 2"."""
    return name.casefold().strip().rstrip("0123456789 _") not in ("", "segment", "label")
