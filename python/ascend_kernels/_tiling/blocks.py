"""Jobs whose elements come in blocks that each have a scale, as in common/blocks.h."""

from collections.abc import Sequence

from ascend_kernels._tiling.job import Dense, Dim, Job, Operand
from ascend_kernels._tiling.kernel import Extent, Kernel

# A tile holds whole blocks, and UB holds a few tiles of this many floats.
LARGEST_BLOCK = 4096


def padded_size(block: int) -> int:
    """The elements that a block takes in UB."""
    return max(32, 1 << (block - 1).bit_length())


def job(
    kernel: Kernel, key: int, count: int, widths: Sequence[int], dense: Dense, rounds: bool = False
) -> Job:
    """`count` elements in one run. `widths` has the bytes of a value, for each operand that has tiles."""
    spans = {Extent.ELEMENT: 1, Extent.NIBBLE: 2, Extent.BLOCK: dense.block}
    tiled = [each for each in kernel.operands if each.extent.is_tiled]
    operands = [Operand(width, span=spans[each.extent]) for each, width in zip(tiled, widths, strict=True)]
    dim = Dim(count, (1,) * len(operands), position_stride=int(rounds))
    return Job(kernel, key, (dim,), tuple(operands), dense=dense)
