"""Setting a feature up once the module that it serves has been imported."""

from collections.abc import Callable

from _ascend_autoload import import_hook
from ascend_kernels._compat import releases


def after_import(name: str, feature: str, callback: Callable[[], None]) -> None:
    """Call `callback` now if the module `name` is imported, or else as the last step of its import.

    That import is the user's, and may have nothing to do with our ops. So a failure only costs `feature`.
    """
    import_hook.after_import(name, releases.needed_for(feature)(callback))
