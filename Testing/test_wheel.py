import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_demo_runs_from_a_built_wheel(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    files = {path.relative_to(source / "src") for path in (source / "src").rglob("*") if path.is_file()}
    subprocess.run([sys.executable, "-m", "build", "-wnx", "-o", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [file for file in files if not (site / file).exists() and file.name != "CMakeLists.txt"] == []

    script = "import surfaceseg.cli as c; print(c.__file__); raise SystemExit(c.main(['demo']))"
    environment = os.environ | {"PYTHONPATH": str(site)}
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert out.startswith(str(site)) and (tmp_path / "surfaceseg-demo" / "phantom.vtp").exists()
