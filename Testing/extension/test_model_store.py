import numpy as np
import pytest

from surfaceseg import SurfaceSegError
from surfaceseg.files import model_file
from surfaceseg.structure import Structure
from surfaceseg_slicer import model_store
from surfaceseg_slicer.model_store import ModelStore


def write(path, name="Liver", sequence="CT", weight=0.0, method="surface"):
    info = model_file.ModelInfo(
        method, Structure(name), sequence, (1,), {}, structures=(Structure("Part"),) * (method == "priornet")
    )
    model_file.write_model(path, info, {"weight": np.array([weight])})
    return path


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "BUNDLED", tmp_path / "bundled")
    write(tmp_path / "bundled" / "prostate.safetensors", "Prostate", "T2 MRI")
    return ModelStore(tmp_path / "My models (2)")


def test_the_folder_is_the_users_own_unless_redirected(tmp_path, monkeypatch):
    monkeypatch.delenv("SURFACESEG_HOME", raising=False)
    assert ModelStore().folder == tmp_path.home() / ".surfaceseg" / "models"
    monkeypatch.setenv("SURFACESEG_HOME", str(tmp_path))
    assert ModelStore().folder == tmp_path / "models"


def test_models_are_listed_by_organ_and_sequence_and_told_apart(store, tmp_path):
    store.import_model(write(tmp_path / "a.safetensors"))
    store.import_model(write(tmp_path / "b.safetensors", "Prostate", "T2 MRI", weight=1))
    store.import_model(write(tmp_path / "c.safetensors", "Brain", "", method="priornet"))
    (store.folder / "broken.safetensors").write_bytes(b"cut")
    assert {entry.key: entry.label for entry in store.entries("surface")} == {
        "prostate": "Prostate, T2 MRI (bundled)",
        "user/liver-ct": "Liver, CT",
        "user/prostate-t2-mri": "Prostate, T2 MRI (prostate-t2-mri)",
    }
    assert len(store.entries()) == 4


def test_import_and_export_never_overwrite(store, tmp_path):
    first, second = write(tmp_path / "a.safetensors"), write(tmp_path / "b.safetensors", weight=1)
    assert [store.import_model(path) for path in (first, second, first)] == [
        "user/liver-ct",
        "user/liver-ct-2",
        "user/liver-ct",
    ]
    assert store.resolve("user/liver-ct-2").read_bytes() == second.read_bytes()
    taken = write(tmp_path / "out" / "liver-ct.safetensors", weight=2)
    before = taken.read_bytes()
    assert store.export_model("user/liver-ct", taken.parent).read_bytes() == first.read_bytes()
    assert taken.read_bytes() == before


def with_template(model, text):
    for file in model_file.template_files(model):
        file.write_text(text)
    return model


def template_of(model):
    return [file.read_text() for file in model_file.template_files(model) if file.exists()]


def test_a_template_follows_its_own_model_and_leaves_only_on_request(store, tmp_path):
    anna = write(tmp_path / "a.safetensors", method="priornet")
    key = store.import_model(anna)
    assert store.import_model(with_template(anna, "Anna")) == key and template_of(store.resolve(key)) == ["Anna"] * 2
    assert template_of(store.export_model(key, tmp_path / "out")) == []
    assert template_of(store.export_model(key, tmp_path / "out", with_template=True)) == ["Anna"] * 2
    store.rename_model(key, " Lobes ")
    (entry,) = store.entries("priornet")
    assert (entry.key, entry.label, entry.has_template_files) == (key, "Lobes, CT", True)

    entry.path.unlink()  # by hand, which leaves the template
    other = store.import_model(write(tmp_path / "b.safetensors", weight=1, method="priornet"))
    assert template_of(store.resolve(other)) == []
    before = set(store.folder.iterdir())
    store.delete_model(store.import_model(with_template(write(tmp_path / "c.safetensors", weight=2), "Carl")))
    assert set(store.folder.iterdir()) == before
    with pytest.raises(SurfaceSegError, match="not one of your own"):
        store.delete_model("prostate")


def test_an_organs_name_cannot_steer_the_file_elsewhere(store, tmp_path):
    key = store.import_model(write(tmp_path / "a.safetensors", "../../Fígado: <b>", ""))
    assert store.resolve(key) == store.folder / "fígado-b.safetensors"


def test_bad_input_names_its_cause_and_leaves_nothing(store, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(write(tmp_path / "a.safetensors").read_bytes()[:-3])
    with pytest.raises(SurfaceSegError, match="truncated"):
        store.import_model(tmp_path / "cut.safetensors")
    with pytest.raises(SurfaceSegError, match=r"'user/gone' is neither a file nor .*prostate"):
        store.resolve("user/gone")
    with pytest.raises(SurfaceSegError, match="Cannot write"):
        store.export_model("prostate", tmp_path / "cut.safetensors")
    assert not store.folder.exists()
    assert store.resolve(tmp_path / "a.safetensors") == tmp_path / "a.safetensors"


def test_there_are_no_models_before_the_first_run_install(store, monkeypatch):
    monkeypatch.setattr(model_store, "missing_packages", lambda: ["safetensors"])
    assert store.entries() == []
