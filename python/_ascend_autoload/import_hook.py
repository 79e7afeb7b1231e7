"""Running a function once a module has been imported, without being the one to import it."""

import functools
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder:
    def __init__(self, name: str) -> None:
        self._name = name
        self.callbacks: list[Callable[[], None]] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name:
            return None
        later = [
            each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec")
        ]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None:
            spec.loader = _Loader(spec.loader, self.callbacks)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, callbacks: Sequence[Callable[[], None]]) -> None:
        self._loader = loader
        self._callbacks = callbacks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in self._callbacks:
            callback()


@functools.cache
def _finder_for(name: str) -> _Finder:
    finder = _Finder(name)
    sys.meta_path.insert(0, finder)
    return finder


def after_import(name: str, callback: Callable[[], None]) -> None:
    """Call `callback` now if the module `name` is imported, or else as the last step of its import."""
    if name in sys.modules:
        callback()
    else:
        _finder_for(name).callbacks.append(callback)
