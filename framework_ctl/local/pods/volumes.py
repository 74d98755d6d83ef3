"""A pod's volumes, as folders on the host."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from framework_ctl.api.resources import CONFIG_MAP, JSON, SECRET, Resource
from framework_ctl.local.admission import escapes
from framework_ctl.local.errors import Unsupported
from framework_ctl.local.folder import Run
from framework_ctl.local.pods.references import References, expand
from framework_ctl.local.runtimes.protocol import Mount

CLAIM = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", status_subresource=True)
_PROJECTED = ("configMap", "secret", "downwardAPI", "projected")


class _File(NamedTuple):
    content: bytes
    mode: int


class Volumes:
    def __init__(self, references: References, run: Run, folder: Path) -> None:
        self._references, self._run, self._folder = references, run, folder
        # By name: the folder, and whether it is read-only.
        self._folders: dict[str, tuple[Path, bool]] = {}
        self._written: dict[Path, dict[str, _File]] = {}

    def uses(self, folder: Path) -> bool:
        return any(folder == own for own, _ in self._folders.values())

    def set_up(self) -> None:
        """Makes each volume, or brings its files up to date."""
        for index, volume in enumerate(self._references.pod["spec"].get("volumes") or ()):
            name, field = volume["name"], f"spec.volumes[{index}]"
            kind = next((kind for kind in _PROJECTED if volume.get(kind) is not None), None)
            if name not in self._folders:
                folder, read_only = self._folder / f"volume.{name}", bool(kind)
                if source := volume.get("persistentVolumeClaim"):
                    at = f"{field}.persistentVolumeClaim"
                    if claim := self._references.find(CLAIM, source["claimName"], at):
                        folder, read_only = self._run.claim_folder(claim), source.get("readOnly", False)
                elif source := volume.get("hostPath"):
                    folder = Path(source["path"])
                folder.mkdir(parents=True, exist_ok=True)
                self._folders[name] = folder, read_only
            if kind:
                files = dict(self._files(kind, volume[kind], 0o644, f"{field}.{kind}"))
                self._write(self._folders[name][0], files, field)

    def _files(self, kind: str, source: JSON, mode: int, field: str) -> Iterator[tuple[str, _File]]:
        references, items = self._references, source.get("items") or ()
        mode = source.get("defaultMode", mode)
        if kind == "projected":
            for index, part in enumerate(source.get("sources") or ()):
                for inner, value in part.items():
                    yield from self._files(inner, value, mode, f"{field}.sources[{index}].{inner}")
        elif kind == "downwardAPI":
            for item in items:
                yield item["path"], _File(references.downward(item, field).encode(), item.get("mode", mode))
        else:
            data = references.data(SECRET if kind == "secret" else CONFIG_MAP, source, field)
            for item in items or [{"key": key, "path": key} for key in data]:
                if (content := references.key(data, source, item["key"], field)) is not None:
                    yield item["path"], _File(content, item.get("mode", mode))

    def _write(self, folder: Path, files: dict[str, _File], field: str) -> None:
        before = self._written.get(folder, {})
        for name, file in files.items():
            if escapes(name):
                raise Unsupported(f"{field}: the path {name!r} leads out of the volume")
            if file != before.get(name):
                draft = self._folder / "volume..draft"
                draft.write_bytes(file.content)
                draft.chmod(file.mode & 0o777)
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(folder / name)
        for name in before.keys() - files.keys():
            (folder / name).unlink(missing_ok=True)
        self._written[folder] = files

    def mounts(self, container: JSON, env: Mapping[str, str], field: str) -> Iterator[Mount]:
        for index, mount in enumerate(container.get("volumeMounts") or ()):
            source, read_only = self._folders[mount["name"]]
            if inner := mount.get("subPath") or expand(mount.get("subPathExpr") or "", env):
                folder, source = source, (source / inner).resolve()
                if not source.is_relative_to(folder.resolve()):
                    raise Unsupported(f"{field}.volumeMounts[{index}].subPath leads out of the volume")
                if not source.exists():
                    source.mkdir(parents=True)
            yield Mount(source, mount["mountPath"], read_only or mount.get("readOnly", False))
