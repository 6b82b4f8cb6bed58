"""Which packages a job depends on, and whether an import lets it read out of Python's sight."""

import sys
from collections.abc import Iterable
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from mr_cli.dependencies import hooks, syntax
from mr_cli.dependencies.packages import package_name, versions
from mr_cli.dependencies.places import OWN, installed
from mr_cli.dependencies.recorder import Recorder

_STORAGE = f"{OWN}/base/remote.py"
# The standard modules that leave Python's sight without an audit event.
_UNAUDITED = {"ctypes", "dbm", "multiprocessing"}


class Imports:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._has_packages = False

    def take_module(self, module: syntax.Module) -> bool:
        """Whether one of the job's own modules imports code that may read out of Python's sight.

        mrun may have loaded that code for itself, and then no import would be heard.
        """
        tops = {origin.partition(".")[0] for origin in module.imports}
        found = bool(tops & _UNAUDITED) or any(map(versions, syntax.top_packages(tops)))
        self._has_packages |= found
        return found

    def take(self, name: str, spec: ModuleSpec | None, folders: Iterable[str]) -> bool:
        """A module is about to be imported for the first time, or was sought in these in vain.

        Returns whether it may read out of Python's sight.
        """
        recorder, texts = self._recorder, self._recorder.sources.texts
        if name.partition(".")[0] in sys.stdlib_module_names and name not in _UNAUDITED:
            return False
        if spec is None and hooks.caller(*hooks.STANDARD) in texts:
            stems = (f"{folder}/{name.rpartition('.')[2]}" for folder in folders)
            for path in filter(None, (recorder.name(s + e) for s in stems for e in ("", ".py"))):
                recorder.add("path", path)
        if "." in name and (spec is None or installed(str(spec.origin))):
            return False
        files = [frame.f_code.co_filename for frame in hooks.frames()]
        files = [file for file in files if not file.startswith(hooks.OBSERVING)]
        if _STORAGE in files or hooks.in_storage_thread():
            return False
        by_job = next((f for f in files if f in texts or f.startswith(f"{OWN}/")), "") in texts
        # What mrun itself imports counts too, once the job's packages may be using it.
        if not by_job and not self._has_packages:
            return False
        return name in _UNAUDITED or self._note(name, spec, by_job)

    def _note(self, name: str, spec: ModuleSpec | None, by_job: bool) -> bool:
        recorder = self._recorder
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        origin = next(filter(None, places), None)
        if spec and isinstance(spec.loader, ExtensionFileLoader) and not installed(str(origin)):
            if file := recorder.name(origin):
                recorder.add("file", file)
            return True
        if "." in name or (origin and not installed(f"{origin}/")):
            return False
        for kind in ("package", "build"):
            (recorder.add if by_job else recorder.note)(kind, package_name(name, origin))
        self._has_packages |= bool(origin)
        return bool(origin)
