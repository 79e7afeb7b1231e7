"""Which line of the user's code made a call."""

import contextlib
import inspect
import os
from typing import NamedTuple

import torch

from ascend_kernels._compat import internals

_TORCH = os.path.dirname(torch.__file__)
_BACKWARD = os.path.join(_TORCH, "autograd", "graph.py")
_NOT_THE_USERS = (
    *(folder + os.sep for folder in (_TORCH, _TORCH + "_npu", os.path.dirname(os.path.dirname(__file__)))),
    contextlib.__file__,
)
_REMEMBERED_NODES = 1 << 20


class Line(NamedTuple):
    file: str
    number: int
    backward: bool = False  # the call computes this line's gradient


class LineFinder:
    """Backward has no lines of its own, so this remembers the one that made each autograd node."""

    def __init__(self) -> None:
        self._of_node: dict[int, Line] = {}
        self._next_node = internals.next_node_number()
        self._last = Line("", 0)

    def find(self, makes_node: bool) -> Line | None:
        """Call this for every op, since autograd makes an op's node just before the op runs.

        Returns None for an op that DTensor only tries out, to learn its result's shape.
        """
        line, frame = Line("", 0), inspect.currentframe()
        while frame and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
            if frame.f_code.co_filename == internals.SHARDING_TRIALS:
                return None
            if frame.f_code.co_filename == _BACKWARD and (forward := self._running_node_line()):
                return forward
            frame = frame.f_back
        if frame is None:  # in a device's backward thread
            return self._running_node_line() or line
        line = Line(frame.f_code.co_filename, frame.f_lineno)
        first, self._next_node = self._next_node, internals.next_node_number()
        # Any other new node came after the last op, as the one for a write to a view does.
        for node in range(first, self._next_node):
            self._of_node[node] = line if makes_node and node == self._next_node - 1 else self._last
            self._of_node.pop(node - _REMEMBERED_NODES, None)
        self._last = line
        return line

    def _running_node_line(self) -> Line | None:
        line = self._of_node.get(internals.running_node_number())
        return line and line._replace(backward=True)
