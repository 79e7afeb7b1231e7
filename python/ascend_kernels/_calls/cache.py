"""A cache for functions that take long lists, whose size a count of entries would not bound."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")

# An entry takes about this many tensors' worth of memory, however few it has.
_LEAST_SIZE = 32


def bounded(
    most_tensors: int, tensors_in: Callable[..., int]
) -> "Callable[[Callable[..., _Result]], functools._lru_cache_wrapper[_Result]]":
    """Like `functools.cache`, but it starts afresh once its keys describe more than `most_tensors`.

    `tensors_in` counts those of one call, from the same arguments.
    """

    def decorate(function: Callable[..., _Result]) -> "functools._lru_cache_wrapper[_Result]":
        held = 0

        @functools.cache
        @functools.wraps(function)
        def cached(*args: Any) -> _Result:
            nonlocal held
            result, size = function(*args), max(tensors_in(*args), _LEAST_SIZE)
            if held + size > most_tensors or not cached.cache_info().currsize:
                cached.cache_clear()
                held = 0
            held += size
            return result

        return cached

    return decorate
