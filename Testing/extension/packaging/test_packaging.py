"""The three ways to get the extension: built with CMake, the archive, and a clone dropped on Slicer."""

import ast
import json
import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
MODULES = sorted(path.stem for path in ROOT.glob("*/*.py") if path.stem == path.parent.name)
LIB = "lib/Slicer-5.12/qt-scripted-modules"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A copy of the project, with files that no list can know of yet, and with litter."""
    folder = tmp_path_factory.mktemp("packaging") / "My clone (2)"
    for name in ("src", "tools", "Resources", *MODULES):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info", ".*"))
    for name in ("CMakeLists.txt", "LICENSE", "README.md"):
        shutil.copy(ROOT / name, folder)
    for name in ("new/deep/file.py", "new/deep/form.ui", "new/table.csv", ".DS_Store", "__pycache__/old.pyc"):
        for base in ("src/surfaceseg", "SurfaceSegCRF/SurfaceSegCRFLib"):
            (folder / base / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / base / name).write_text("")
    return folder


@pytest.fixture(scope="module")
def expected(clone):
    files = {}
    for name in ("src", *MODULES):
        found = contents(clone / name)
        found = {name: data for name, data in found.items() if not name.endswith(("CMakeLists.txt", ".DS_Store"))}
        assert not found.keys() & files.keys(), "all modules share one folder"
        files |= found
    assert {"SurfaceSegCRF.py", "PriorNetSeg.py", "surfaceseg/bundled/prostate.safetensors"} <= files.keys()
    return files


@pytest.fixture(scope="module")
def installed(clone):
    cmake = Path(pytest.importorskip("cmake").CMAKE_BIN_DIR) / "cmake"
    # Only `cmake --install` runs, so neither a compiler nor a build tool is needed: `project()` gets no languages.
    lists = clone / "CMakeLists.txt"
    assert "\nproject(SurfaceSeg)\n" in lists.read_text()
    lists.write_text(lists.read_text().replace("project(SurfaceSeg)", "project(SurfaceSeg NONE)"))
    build, prefix = clone.parent / "build", clone.parent / "installed"
    run(cmake, "-S", clone, "-B", build, f"-DSlicer_DIR={HERE}", f"-DCMAKE_MAKE_PROGRAM={cmake}", "-GUnix Makefiles")
    run(cmake, "--install", build, "--prefix", prefix)
    return prefix / LIB


def test_cmake_installs_every_file(installed, expected):
    assert contents(installed).keys() == expected.keys()
    assert sorted(path.stem for path in installed.glob("*.py")) == MODULES, "Slicer takes each of these for a module"


@pytest.mark.parametrize("macos", [False, True])
def test_the_archive_holds_every_file_where_slicer_looks(clone, expected, tmp_path, macos):
    options = ["--macos-revision", "34045"] if macos else []
    archive = run(sys.executable, "-S", clone / "tools" / "build_archive.py", "-o", tmp_path, *options).strip()
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(tmp_path / "out")
    (top,) = (tmp_path / "out").iterdir()
    top = top / "Slicer.app/Contents/Extensions-34045/SurfaceSeg" if macos else top
    for version in ("5.10", "5.12"):
        assert contents(top / LIB.replace("5.12", version)) == expected
        lines = (top / f"share/Slicer-{version}/SurfaceSeg.s4ext").read_text().splitlines()
        fields = dict(line.split(" ", 1) for line in lines)
        assert fields["category"] == "Segmentation" and fields["iconurl"].endswith("/SurfaceSeg.png")


@pytest.mark.parametrize("module", MODULES)
@pytest.mark.parametrize("layout", ["installed", "clone"])
def test_the_module_passes_its_self_test(clone, installed, tmp_path, module, layout):
    folder, packages = (installed, installed) if layout == "installed" else (clone / module, clone / "src")
    environment = os.environ | {"SURFACESEG_HOME": str(tmp_path)}
    # The modules start the worker alike, so in a clone it is enough that the second opens.
    task = "open" if (module, layout) == ("PriorNetSeg", "clone") else "test"
    output = run(sys.executable, HERE / "run_installed.py", folder / f"{module}.py", tmp_path, task, env=environment)
    assert output.splitlines()[-2:] == [str(packages.resolve())] * 2


def test_dropping_the_clone_on_slicer_finds_the_modules_and_nothing_else():
    """Slicer looks one level down, outside packages, for a class with the file's name and this bare base."""
    found = [
        path.stem
        for path in sorted([*ROOT.glob("*.py"), *ROOT.glob("*/*.py")])
        if not path.with_name("__init__.py").exists()
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef)
        and node.name == path.stem
        and "ScriptedLoadableModule" in map(ast.unparse, node.bases)
    ]
    assert found == MODULES != []


def test_the_index_entry_and_the_addresses_agree_with_the_project():
    tool = runpy.run_path(str(ROOT / "tools" / "build_archive.py"))
    entry = json.loads((ROOT / "Resources" / "SurfaceSeg.json").read_bytes())
    assert entry == tool["index_entry"](), "run tools/build_archive.py --update-index-entry"
    assert entry["build_dependencies"] == ["PyTorch"] and entry["scm_url"].rsplit("/", 1)[1].startswith("Slicer")
    for address in (tool["cmake_setting"]("ICONURL"), *tool["cmake_setting"]("SCREENSHOTURLS").split()):
        with Image.open(ROOT / address.split("/main/")[1]) as picture:
            assert picture.format == "PNG"
