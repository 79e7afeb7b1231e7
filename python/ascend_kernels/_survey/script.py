"""Running a script or a module in this process, as `python` would run it."""

import builtins
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def _run_as_main(code: types.CodeType, argv: Sequence[str], **attributes: Any) -> None:
    """Unlike runpy, this leaves the module in place, where exit handlers and spawned workers look for it."""
    main = types.ModuleType("__main__")
    vars(main).update(attributes, __builtins__=builtins)
    # multiprocessing gives the main module that second name, and its children's pickles use it.
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main
    sys.argv = list(argv)
    exec(code, vars(main))


def run_file(name: str, arguments: Sequence[str]) -> None:
    path = os.path.abspath(name)
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    _run_as_main(code, [name, *arguments], __file__=path, __cached__=None, __loader__=loader)


def run_module(name: str, arguments: Sequence[str]) -> None:
    sys.argv = ["-m", *arguments]  # for the parent packages, which are imported first
    spec: Any = None
    try:
        spec = importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations is not None:
            name += ".__main__"
            spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    if spec is None:
        raise SystemExit(f"survey: there is no module {name!r}")
    attributes = {"__file__": spec.origin, "__cached__": spec.cached, "__loader__": spec.loader}
    attributes |= {"__package__": spec.parent, "__spec__": spec}
    _run_as_main(spec.loader.get_code(name), [spec.origin, *arguments], **attributes)
