"""Assembles the executor's runtime from this Python: `python -m framework_ctl.executor.runtime FOLDER`.

The folder holds its own dynamic loader and libraries, so it runs beside any image, even an empty one.
"""

import importlib.util
import py_compile
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import framework_ctl

_PACKAGE = Path(framework_ctl.__file__).parent
_UNUSED_PACKAGES = {
    *("__pycache__", "test", "unittest", "idlelib", "tkinter", "turtledemo", "ensurepip", "venv", "dbm"),
    *("pydoc_data", "xml", "xmlrpc", "sqlite3", "curses", "ctypes", "multiprocessing", "wsgiref"),
    *("_pyrepl", "profiling"),
}
_EXTENSIONS = (
    *("_json", "_socket", "_ssl", "_hashlib", "_blake2", "_sha2", "_random", "_struct", "_bisect", "_heapq"),
    *("_queue", "_posixsubprocess", "array", "binascii", "fcntl", "grp", "math", "_math_integer", "select"),
    *("unicodedata", "zlib"),
)
_OWN_MODULES = (
    "__init__.py",
    "api/__init__.py",
    "api/executor_layout.py",
    "api/resources.py",
    "executor/*.py",
)
# For artifacts. They stay in the executor's image.
_LIBRARIES = ("obstore", "typing_extensions")


def assemble(folder: Path) -> None:
    library = folder / "lib"
    for path in (folder / "bin", library / "extensions", library / "site-packages"):
        path.mkdir(parents=True)
    binaries = [Path(sys.executable).resolve()]
    shutil.copy(binaries[0], folder / "bin/python")
    # With this file beside it, Python looks for modules nowhere else.
    search = ("stdlib.zip", "extensions", "site-packages")
    (folder / "bin/python._pth").write_text("".join(f"../lib/{name}\n" for name in search))
    _zip_standard_library(library / "stdlib.zip")
    for name in _EXTENSIONS:
        # Some builds of Python have them built in.
        if (spec := importlib.util.find_spec(name)) and spec.has_location and spec.origin:
            binaries.append(Path(spec.origin))
            shutil.copy(spec.origin, library / "extensions")
    for name in _LIBRARIES:
        source = Path(str(importlib.import_module(name).__file__))
        if source.name == "__init__.py":
            shutil.copytree(source.parent, library / "site-packages" / name)
            binaries += source.parent.glob("*.so")
        else:
            shutil.copy(source, library / "site-packages")
    for name, origin in _shared_libraries(binaries).items():
        shutil.copy(origin, library / name)
    _copy_own_modules(folder / "framework_ctl")
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755 if path.is_dir() or path.name in ("python", "ld.so") else 0o644)


def _standard_modules(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.suffix == ".py":
            yield path
        elif path.is_dir() and path.name.isidentifier() and path.name not in _UNUSED_PACKAGES:
            yield from _standard_modules(path)


def _zip_standard_library(target: Path) -> None:
    root = Path(sysconfig.get_path("stdlib"))
    with zipfile.ZipFile(target, "w") as archive, tempfile.TemporaryDirectory() as scratch:
        for source in _standard_modules(root):
            name = source.relative_to(root)
            py_compile.compile(str(source), f"{scratch}/module", str(name), doraise=True, optimize=2)
            archive.write(f"{scratch}/module", name.with_suffix(".pyc"))


def own_modules() -> list[Path]:
    return [path for pattern in _OWN_MODULES for path in _PACKAGE.glob(pattern)]


def _copy_own_modules(target: Path) -> None:
    for source in own_modules():
        copy = target / source.relative_to(_PACKAGE)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
        # Image builders change files' times, which would make ordinary bytecode stale.
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        py_compile.compile(str(copy), doraise=True, invalidation_mode=unchecked)


def _shared_libraries(binaries: list[Path]) -> dict[str, str]:
    """Every library that the binaries load, by the name that it gets in the runtime."""
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=True).stdout
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"libraries not found: {', '.join(missing)}")
    found = dict(re.findall(r"^\s+([^/\s]+) => (\S+) \(0x", listing, re.MULTILINE))
    return found | {"ld.so": re.findall(r"^\s+(/\S+) (?:=> \S+ )?\(0x", listing, re.MULTILINE)[0]}


if __name__ == "__main__":
    assemble(Path(sys.argv[1]))
