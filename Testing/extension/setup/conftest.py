"""A Python of the tests' own to install into, and tiny wheels. No index is ever asked."""

import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from surfaceseg_slicer import setup


class Site:
    """A bare Python that has pip and, like Slicer, a numpy of its own."""

    def __init__(self, folder):
        self.prefix, self.wheels = folder / "Slicer 5.12 (x)", folder / "my wheels"
        self.wheels.mkdir()
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.prefix], check=True)
        self.python = next(self.prefix.glob("*/python.exe"), self.prefix / "bin" / "python")
        self.packages = next(self.prefix.rglob("site-packages"))
        pip = Path(find_spec("pip").origin).parent
        (self.packages / "pip").mkdir()
        (self.packages / "pip" / "__init__.py").write_text(
            f"__path__ = [{str(pip)!r}]\n{(pip / '__init__.py').read_text()}"
        )
        self.unpack(self.wheel("numpy", "2.0"))

    def wheel(self, name, version, requires=(), code=""):
        path, record = self.wheels / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
        files = {
            f"{name}/__init__.py": f"__version__ = {version!r}\n{code}",
            f"{record}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{record}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{record}/RECORD"])
        with zipfile.ZipFile(path, "w") as wheel:
            for file, text in files.items():
                wheel.writestr(file, text)
        return path

    def unpack(self, wheel):
        """Put the files in place as pip does first, without the finishing touches."""
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.packages)

    def versions(self):
        return dict(record.stem.split("-") for record in self.packages.glob("*.dist-info"))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Makes this process take the bare Python for its own, and need only the package `alpha`."""
    made = Site(tmp_path)
    monkeypatch.setattr(sys, "executable", str(made.python))
    monkeypatch.setattr(sys, "prefix", str(made.prefix))
    monkeypatch.setattr(sys, "path", [*sys.path, str(made.packages)])
    monkeypatch.setattr(setup, "REQUIREMENTS", {"alpha": ("alpha", "1.0")})
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return made
