"""The volumes of a result's structures, as a spreadsheet."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from surfaceseg.files.score_table import as_text, spreadsheet
from surfaceseg.files.segments import Segment
from surfaceseg.provenance import Provenance


def write_volumes(path: Path, segments: Sequence[Segment], provenance: Provenance) -> None:
    record = asdict(provenance)
    with spreadsheet(path) as table:
        table.writerow(["label", "name", "volume_ml", "note", *record])
        for segment in segments:
            name, note = as_text(segment.structure.name), "not found" if segment.empty else as_text(segment.note)
            table.writerow([segment.value, name, f"{segment.volume_ml:.4f}", note, *map(as_text, record.values())])
