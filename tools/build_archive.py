"""Build the archive for "Install from file" in Slicer's Extensions Manager. Needs only Python."""

import argparse
import json
import re
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "SurfaceSeg"
INDEX_ENTRY = ROOT / "Resources" / f"{NAME}.json"


def extension_files(root: Path) -> dict[str, Path]:
    """What CMake installs, by its place below qt-scripted-modules: the packages, and each module folder's contents."""
    folders = [(init.parent, root / "src") for init in root.glob("src/*/__init__.py")]
    folders += [(folder, folder) for folder in root.iterdir() if (folder / f"{folder.name}.py").is_file()]
    files = {path.relative_to(base).as_posix(): path for folder, base in folders for path in folder.rglob("*")}
    left_out = re.compile(r"(^|/)(\.|__pycache__/|CMakeLists\.txt$)")
    return {name: path for name, path in sorted(files.items()) if path.is_file() and not left_out.search(name)}


def cmake_setting(name: str) -> str:
    text = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    return re.findall(rf'^set\(EXTENSION_{name} "(.*)"\)$', text, re.MULTILINE)[0]


def version() -> str:
    return re.findall(r'__version__ = "(.*)"', (ROOT / "src/surfaceseg/__init__.py").read_text(encoding="utf-8"))[0]


def index_entry() -> dict[str, object]:
    """The ExtensionsIndex entry, with the address and the dependency that CMakeLists.txt names."""
    entry = json.loads(INDEX_ENTRY.read_bytes())
    return entry | {"build_dependencies": [cmake_setting("DEPENDS")], "scm_url": f"{cmake_setting('HOMEPAGE')}.git"}


def description() -> str:
    """The .s4ext file. It names no dependency: offline, Slicer would call the install failed. The module fetches it."""
    entry = index_entry()
    fields = {key.lower(): cmake_setting(key) for key in ("HOMEPAGE", "ICONURL", "CONTRIBUTORS", "DESCRIPTION")}
    fields |= {"screenshots": cmake_setting("SCREENSHOTURLS"), "category": str(entry["category"]), "depends": "NA"}
    fields |= {"scm": "git", "scmurl": str(entry["scm_url"]), "scmrevision": version(), "enabled": "1"}
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def build(folder: Path, slicer_versions: list[str], macos_revision: int | None) -> Path:
    """Each Slicer looks only in the folders named after its own version, so one archive can serve several."""
    stem = f"{NAME}-{version()}" + (f"-macos-{macos_revision}" if macos_revision else "")
    top = f"{stem}/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}" if macos_revision else stem
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"{stem}.zip"
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for slicer in slicer_versions:
            archive.write(ROOT / "LICENSE", f"{top}/share/Slicer-{slicer}/LICENSE")
            archive.writestr(f"{top}/share/Slicer-{slicer}/{NAME}.s4ext", description())
            for name, path in extension_files(ROOT).items():
                archive.write(path, f"{top}/lib/Slicer-{slicer}/qt-scripted-modules/{name}")
    return target


def _major_minor(text: str) -> str:
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a Slicer version such as 5.12")
    return ".".join(text.split(".")[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", help="folder to write in (default: dist)")
    parser.add_argument("--slicer", nargs="+", type=_major_minor, default=["5.10", "5.12"], help="default: 5.10 5.12")
    parser.add_argument("--macos-revision", type=int, help="build for macOS; the number is slicer.app.revision")
    parser.add_argument("--update-index-entry", action="store_true", help=f"also refresh Resources/{NAME}.json")
    arguments = parser.parse_args()
    if arguments.update_index_entry:
        INDEX_ENTRY.write_bytes(f"{json.dumps(index_entry(), indent=2)}\n".encode())
    print(build(arguments.output, sorted(set(arguments.slicer)), arguments.macos_revision))


if __name__ == "__main__":
    main()
