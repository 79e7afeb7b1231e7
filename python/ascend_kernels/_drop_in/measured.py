"""The kinds of call that were measured as clearly faster, or far slower, than PyTorch on the CPU."""

from typing import Any


def is_faster(name: str, *described: Any) -> bool:
    return False


def is_cliff(name: str, *described: Any) -> bool:
    return False
