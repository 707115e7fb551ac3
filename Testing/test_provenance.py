import re

import numpy as np
from grids import box_mesh
from scipy.spatial.transform import Rotation

import surfaceseg as ss
from surfaceseg.files.records import read_provenance
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.phantom import make_phantom
from surfaceseg.provenance import Provenance, prompt_in_words


def test_prompts_in_words():
    assert prompt_in_words(ss.Point((1.23456, -1e-9, 1200))) == "point at RAS (1.235, 0, 1200)"
    assert prompt_in_words(box_mesh((0, 0, 0), (10, 20, 30))) == (
        "presegmentation of 6 mL within the box at RAS (5, 10, 15) of size (10, 20, 30)"
    )
    box = ss.Box((1, 2, 3), (4, 5, 6), Rotation.from_rotvec((0.1, 0.2, 0.3)).as_matrix())
    numbers = np.array(re.findall(r"-?[\d.]+", prompt_in_words(box)), float).reshape(5, 3)
    np.testing.assert_allclose(ss.Box(numbers[0], numbers[1], numbers[2:].T).corners, box.corners, atol=1e-4)


def test_a_saved_surface_tells_its_model_prompt_and_present_pins(tmp_path):
    (image, label), model = make_phantom(1), ss.load_model("prostate", "cpu")
    result = model.segment(image, box := label_bounds(label))
    first, second = result.mesh.points[[0, 3000]].round(1).tolist()
    pinned = result.pin(first).pin(second)
    pinned.save(tmp_path / "a.vtp")
    record = read_provenance(tmp_path / "a.vtp")
    assert (record.model, record.version) == (model.info.identity, ss.__version__)
    prompt, pins = record.prompt.split("; pins at RAS ")
    assert prompt == prompt_in_words(box)
    assert list(map(float, re.findall(r"-?[\d.]+", pins))) == first + second
    assert pinned.with_pins([]).provenance == result.provenance == Provenance(record.model, prompt)
