"""The decisions that both planners share: how cores share a launch, and which loads bypass L2."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job
from ascend_kernels._tiling.plan import CoreSplit, Member, round_up

# With this many tiles a core, filling and draining its pipeline is a small part of its time.
TILES_PER_CORE = 8
# The vector pipe covers this many times the bytes of a copy in a cycle.
_VECTOR_SPEEDUP = 4


class ListMember(NamedTuple):
    size: int  # elements
    place: int  # in the caller's list


def block_dim_for(traffic: int, chip: Chip) -> int:
    return max(1, min(chip.cores, traffic // chip.core_bytes))


def block_dim_for_route(traffic: int, computed: int, chip: Chip) -> int:
    """The cores for a launch whose steps also read and write `computed` bytes of UB.

    A small one waits for each pipe in turn, and each core lengthens its start. So the best count grows as
    the square root of the work, until `block_dim_for` overtakes it.
    """
    balanced = math.isqrt((_VECTOR_SPEEDUP * traffic + computed) // chip.start_bytes)
    return max(block_dim_for(traffic, chip), min(chip.cores, balanced))


def split_granules(granules: int, granule: int, block_dim: int) -> tuple[int, CoreSplit]:
    """Shares differ by at most one granule. Returns how many cores have one, and the split."""
    block_dim = min(block_dim, granules)
    return block_dim, CoreSplit(*divmod(granules, block_dim), granule)


def end_to_end(members: Sequence[ListMember], granule: int, scale: int = 1) -> tuple[Member, ...]:
    """Lay members of one dimension out as the kernel walks them, with `scale` units to an element."""
    laid, end = [], 0
    for size, place in members:
        end = round_up(end, granule) + size * scale
        laid.append(Member(end, place))
    return tuple(laid)


def operands_bypassing_l2(job: Job, elements: int, chip: Chip) -> int:
    """A bit set. A load that bypasses L2 reads HBM even if the last kernel left the data in L2, so it pays
    only for an operand that is read once and not written, in a launch that L2 cannot hold."""
    if sum([operand.bytes_for(elements) for operand in job.operands]) <= chip.l2_bytes:
        return 0
    read_once = [
        index
        for index, operand in enumerate(job.operands)
        if not operand.constant and all(dim.strides[index] for dim in job.dims)
    ]
    if sum([job.operands[index].bytes_for(elements) for index in read_once]) <= chip.l2_bytes:
        return 0
    only_read = [index for index in read_once if index not in job.kernel.outputs]
    return sum([1 << index for index in only_read if not job.operands[index].may_be_written])
