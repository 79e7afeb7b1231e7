"""Plans for the strided entries: the largest tile that fits UB and keeps the cores even."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ascend_kernels._tiling import buffers, cores
from ascend_kernels._tiling.buffers import Buffers
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.cores import ListMember
from ascend_kernels._tiling.job import Job
from ascend_kernels._tiling.plan import (
    CAPACITIES,
    SECTOR_BYTES,
    Capacity,
    Member,
    Plan,
    StridedTiling,
    TiledDim,
    ceil_div,
    round_up,
)
from ascend_kernels._tiling.walk import Walk, choose_walk, transposed_order

# A tile's least size, in copies of full bandwidth: one such copy is too short to hide the walk's scalar work.
# A transposed tile needs long bursts in both directions.
_LEAST_TILE_COPIES = {False: 2, True: 4}
# Each tile costs about as much as moving this many more bytes.
_TILE_OVERHEAD_BYTES = 2048
# And its scalar work, which runs beside the copies, takes as long as moving this many.
_TILE_SCALAR_BYTES = 32 << 10
# Each core takes as long to build one entry of a table as to move this many.
_TABLE_ENTRY_BYTES = 16
_SHORT_TABLE = 2048
_TOLERATED_IMBALANCE = 1.07
_ATTEMPTS = 6


class _Work(NamedTuple):
    """The inputs to the choice of a tile."""

    job: Job
    chip: Chip
    members: Sequence[ListMember]
    elements: int
    traffic: int
    block_dim: int
    bypass_l2: int
    is_transposed: bool


def entry_capacity(job: Job, family: str = "general") -> Capacity:
    return CAPACITIES[f"{job.kernel.name}_{family}"]


def plan(job: Job, chip: Chip, members: Sequence[ListMember]) -> Plan:
    if len(job.dims) > (most := entry_capacity(job).dims):
        raise NotImplementedError(
            f"{job.kernel.name}: {len(job.dims)} dimensions remain after merging, and the limit is {most}"
        )
    elements = sum([member.size for member in members])
    traffic = _traffic(job, elements)
    work = _Work(
        job=job,
        chip=chip,
        members=members,
        elements=elements,
        traffic=traffic,
        block_dim=cores.block_dim_for(traffic, chip),
        bypass_l2=cores.operands_bypassing_l2(job, elements, chip),
        is_transposed=bool(transposed_order(job, chip)),
    )
    return _assemble(work, *_choose_tile(work, _wanted_capacity(work)))


def _traffic(job: Job, elements: int) -> int:
    """The bytes that the copies move. A burst moves a whole sector, so gaps count too."""
    run = 1
    for dim in job.dims:
        if dim.strides[0] == run:
            run *= dim.size
    total = elements * max(job.operands[0].width, SECTOR_BYTES / run if run < elements else 0)
    for index in job.kernel.inputs:
        if not job.operands[index].constant:
            nearest = min([dim.strides[index] for dim in job.dims if dim.strides[index]], default=1)
            total += elements * min(nearest * job.operands[index].width, SECTOR_BYTES)
    return int(total)


def _wanted_capacity(work: _Work) -> int:
    """The elements that a tile should hold, if UB has room for them."""
    job, chip = work.job, work.chip
    widest = max([operand.width for operand in job.operands])
    share = ceil_div(work.elements, work.block_dim)
    least = _LEAST_TILE_COPIES[work.is_transposed] * chip.copy_bytes // widest
    # A little over the share, which alignment may round up.
    capacity = min(share + share // 4, max(share // cores.TILES_PER_CORE, least))
    if len(job.dims) > 1 and capacity < job.dims[0].size <= min(share, 2 * capacity):
        capacity = job.dims[0].size  # Better than a tile and a scrap for each row.
    return min(capacity, chip.tile_bytes // widest)


def _without_scrap(work: _Work, walk: Walk) -> Walk:
    """If each core's share of one dim would end on a tile under a third full, make its tiles equal."""
    extent = walk.tile[walk.split_dim]
    if walk.rows > 1 or len(work.members) > 1 or extent == work.job.dims[walk.split_dim].size:
        return walk
    stretch = ceil_div(_granules(work, walk), work.block_dim) * walk.granule
    # A last tile that is only somewhat shorter is welcome: nothing overlaps its work.
    if 3 * ((stretch - 1) % extent + 1) >= extent:
        return walk
    tile = list(walk.tile)
    equal = round_up(ceil_div(stretch, ceil_div(stretch, extent)), walk.granule)
    # At least 2, because `walk.axes` lists the dims that have more than one element in a tile.
    tile[walk.split_dim] = min(extent, max(2, equal))
    return walk._replace(tile=tile)


def _fit_ub(work: _Work, capacity: int) -> tuple[Walk, Buffers]:
    """Shrink the tile until its buffers fit."""
    while True:
        walk = _without_scrap(work, choose_walk(work.job, capacity, work.chip))
        allocated = buffers.allocate(work.job, walk, work.bypass_l2, work.chip)
        held = math.prod(walk.tile)
        if held <= allocated.most_elements:
            return walk, allocated
        if held == 1:
            raise ValueError(
                f"{work.chip.buffer_bytes} bytes of buffer are too few for this {work.job.kernel.name}"
            )
        capacity = max(1, min(allocated.most_elements, held - ceil_div(held, 64)))


def _cost(work: _Work, walk: Walk) -> float:
    """The time that a walk's tiles take, as the bytes that could be moved in that time."""
    sizes = [dim.size for dim in work.job.dims]
    tiles = math.prod(map(ceil_div, sizes, walk.tile)) * (len(work.members) if len(sizes) > 1 else 1)
    moving = work.traffic + tiles * _TILE_OVERHEAD_BYTES * (2 if work.is_transposed else 1)
    return max(moving, tiles * _TILE_SCALAR_BYTES)


def _choose_tile(work: _Work, capacity: int) -> tuple[Walk, Buffers]:
    """Try smaller tiles while the busiest core has much more than its share, or Gather's tables are long."""
    tried = []
    for attempt in range(_ATTEMPTS):
        walk, allocated = _fit_ub(work, capacity)
        imbalance = _imbalance(work, walk)
        entries = sum([access.period for access in allocated.accesses if access.table_width])
        tables = work.block_dim * entries * _TABLE_ENTRY_BYTES
        tried.append((imbalance * _cost(work, walk) + tables, attempt, walk, allocated))
        has_long_tables = entries > _SHORT_TABLE and 4 * tables > work.traffic
        # Evening out a launch that leaves cores idle is not worth smaller copies.
        is_even = imbalance <= _TOLERATED_IMBALANCE or work.block_dim < work.chip.cores
        capacity = math.prod(walk.tile) * (4 if has_long_tables else 7) // 8
        if (is_even and not has_long_tables) or capacity == 0:
            break
    return min(tried)[2:]


def _granules(work: _Work, walk: Walk) -> int:
    if len(work.job.dims) == 1:
        return sum([ceil_div(member.size, walk.granule) for member in work.members])
    return len(work.members) * walk.rows * ceil_div(work.job.dims[walk.split_dim].size, walk.granule)


def _imbalance(work: _Work, walk: Walk) -> float:
    """The busiest core's elements over the mean."""
    split_loop = walk.order.index(walk.split_dim)
    granule_elements = walk.granule * math.prod([walk.tile[dim] for dim in walk.order[:split_loop]])
    granule_elements *= math.prod([work.job.dims[dim].size for dim in walk.order[split_loop + 1 :]])
    busiest = ceil_div(_granules(work, walk), work.block_dim) * granule_elements
    return busiest / ceil_div(work.elements, work.block_dim)


def _entry(work: _Work, allocated: Buffers) -> str:
    """The smallest entry whose tiling has room for the plan."""
    program = allocated.program
    for family in ("wide",) if program.has_wide_steps else ("strided", "wide"):
        members, dims, steps = entry_capacity(work.job, family)
        if len(work.members) <= members and len(work.job.dims) <= dims and len(program.steps) <= steps:
            return family
    return "general"


def _tiled_dim(job: Job, walk: Walk, index: int) -> TiledDim:
    dim = job.dims[index]
    return TiledDim(
        size=dim.size,
        shift=0 if index in walk.rolled_in_ub else dim.shift,
        tile=walk.tile[index],
        position_stride=dim.position_stride % 2**32,
        strides=tuple(
            [stride * operand.width for stride, operand in zip(dim.strides, job.operands, strict=True)]
        ),
    )


def _assemble(work: _Work, walk: Walk, allocated: Buffers) -> Plan:
    job, program, width = work.job, allocated.program, work.job.operands[0].width
    block_dim, split = cores.split_granules(_granules(work, walk), walk.granule, work.block_dim)
    if len(job.dims) == 1 and len(work.members) > 1:
        members = cores.end_to_end(work.members, walk.granule)
    else:
        members = tuple([Member(end=0, place=member.place) for member in work.members])
    dims = tuple([_tiled_dim(job, walk, index) for index in walk.order])
    return Plan(
        kernel=job.kernel,
        entry=f"{job.kernel.name}_{_entry(work, allocated)}",
        key=job.key_of_tile(walk.tile, bool(walk.rolled_in_ub)) if job.key_of_tile else job.key,
        block_dim=block_dim,
        members=len(members),
        written_bytes=work.elements * width,
        gapless=len(members) == 1 and work.elements == job.dims[-1].size * job.dims[-1].strides[0],
        ub_bytes=allocated.ub_bytes,
        sizes=tuple([dim.size for dim in dims]),
        tile=tuple([dim.tile for dim in dims]),
        tiling=StridedTiling(
            split=split,
            rows=walk.rows,
            flat_shift=job.flat_shift * width,
            flat_bytes=work.elements * width if job.flat_shift else 0,
            tile_count=allocated.tile.count,
            scratch_bytes=program.scratch_bytes,
            temp_bytes=program.temp_bytes,
            split_dim=walk.order.index(walk.split_dim),
            axis_dims=tuple([walk.order.index(index) for index in walk.axes]),
            axis_shifts=tuple([job.dims[index].shift * (index in walk.rolled_in_ub) for index in walk.axes]),
            fills=job.fills,
            mode=job.body.mode if job.body else 0,
            accesses=allocated.accesses,
            steps=tuple(program.steps),
            dims=dims,
            members=members,
        ),
    )
