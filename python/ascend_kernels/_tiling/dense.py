"""Plans for the dense entries, where every operand is one run of memory. A new length is planned often, so
this is arithmetic alone."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ascend_kernels._tiling import blocks, cores
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Dense, Job, Operand
from ascend_kernels._tiling.kernel import Kernel
from ascend_kernels._tiling.plan import (
    CAPACITIES,
    REPEAT_BYTES,
    SCALAR_BYTES,
    DenseTiling,
    Member,
    Plan,
    ceil_div,
    round_up,
)


class _Needs(NamedTuple):
    """The part of a plan that depends on the dtypes and the chip, and not on the length. It counts in units:
    elements, or bytes for an entry that only moves."""

    scale: int  # units in an element
    traffic: float  # bytes that a unit moves
    outputs: tuple[Operand, ...]
    buffers: int  # in each queue
    in_ub: tuple[Operand, ...]  # each buffer that grows with the tile
    fixed_bytes: int  # the rest of UB
    granule: int
    least_tile: int  # that reaches full bandwidth
    most_tile: int  # that fits
    padded_block: int  # UB holds a multiple of this


def applies(job: Job, chip: Chip, members: int) -> bool:
    if job.dense is None or (members > 1 and not job.dense.has_list_entry):
        return False
    inner, *outer = job.dims
    if inner.position_stride > 1 or any(
        stride != 1 and not operand.constant
        for stride, operand in zip(inner.strides, job.operands, strict=True)
    ):
        return False
    if not outer:
        return True
    # A roll of each row takes two copies a row, so the rows must be long or few.
    rows, row_bytes = outer[0], inner.size * job.operands[0].width
    if len(outer) > 1 or not inner.shift or rows.shift or rows.strides != (inner.size,) * 2 or job.flat_shift:
        return False
    return 2 * row_bytes >= chip.copy_bytes or rows.size <= 2 * cores.block_dim_for(
        2 * rows.size * row_bytes, chip
    )


def most_members(job: Job, family: str = "list") -> int:
    assert job.dense is not None
    return CAPACITIES[f"{job.kernel.name}_{family}_{job.dense.variant}"].members


@functools.lru_cache(256)
def _needs(
    kernel: Kernel, operands: tuple[Operand, ...], dense: Dense, rounds: bool, rolls: bool, chip: Chip
) -> _Needs:
    if dense.only_moves:
        scale, moved = operands[0].width, [Operand(1) for operand in operands if not operand.constant]
        # The pieces of a rolled row alternate, so two of each must fit.
        buffers = 4 if rolls else 2
        in_ub = [Operand(1)] * (1 if operands[1].constant else buffers + dense.mode)
    else:
        scale, buffers = 1, 2
        queued = [operands[index] for index in (*kernel.outputs, *kernel.inputs)]
        queued = [operand for operand in queued if not (operand.constant and dense.reads_constant)]
        moved = [operand for operand in queued if not operand.constant]
        in_ub = queued * buffers + [Operand(dense.temp.width)] * dense.temp.planes + [Operand(4)] * rounds

    fixed_bytes = dense.fixed_bytes + len(kernel.device_scalars) * SCALAR_BYTES
    room = chip.buffer_bytes - len(in_ub) * REPEAT_BYTES - fixed_bytes
    # Scales are too few to matter to the size or the alignment of a copy.
    widths = [operand.width / operand.span for operand in moved if operand.span <= 2]
    padded_block = blocks.padded_size(dense.block) if dense.block else 1
    if dense.block not in (0, padded_block):
        # Blocks that need padding come one to a tile.
        fits = _buffer_bytes(padded_block, tuple(in_ub)) <= room
        granule = least = most = dense.block
    else:
        most = int(min(room / _bytes_a_unit(in_ub), chip.tile_bytes / max(widths)))
        fits = most >= padded_block
        granule = max(
            padded_block, min(int(chip.line_bytes / min(widths)), 1 << max(most, 1).bit_length() - 1)
        )
        # A route's steps cost the scalar unit more for each tile than overlapping two short tiles saves.
        least_bytes = chip.copy_bytes * (2 if dense.route else 1)
        least, most = max(granule, int(least_bytes / max(widths))), most - most % granule
    if not fits:
        raise ValueError(f"{chip.buffer_bytes} bytes of buffer are too few for this {kernel.name}")
    outputs = tuple([operands[index] for index in kernel.outputs])
    return _Needs(
        scale,
        _bytes_a_unit(moved),
        outputs,
        buffers,
        tuple(in_ub),
        fixed_bytes,
        granule,
        least,
        most,
        padded_block,
    )


def _bytes_a_unit(operands: Sequence[Operand]) -> float:
    return sum([operand.width / operand.span for operand in operands])


@functools.lru_cache(1024)
def _buffer_bytes(tile_count: int, buffers: tuple[Operand, ...]) -> int:
    return sum([round_up(each.bytes_for(tile_count), REPEAT_BYTES) for each in buffers])


def _needs_of(job: Job, chip: Chip) -> _Needs:
    assert job.dense is not None
    return _needs(job.kernel, job.operands, job.dense, job.rounds, job.dims[0].shift != 0, chip)


def plan(job: Job, chip: Chip, members: Sequence[cores.ListMember]) -> Plan:
    needs, sizes = _needs_of(job, chip), tuple([dim.size for dim in reversed(job.dims)])
    if len(members) > 1:
        laid = cores.end_to_end(members, needs.granule, needs.scale)
        return _plan(job, chip, needs, sizes, sizes[-1], members[0].place, laid)
    return _plan(job, chip, needs, sizes, *members[0])


def for_any_length(job: Job, chip: Chip) -> Callable[[int], Plan]:
    """Return a function that plans a job of one dimension for a given length."""
    needs = _needs_of(job, chip)
    return lambda length: _plan(job, chip, needs, (length,), length)


def _plan(
    job: Job,
    chip: Chip,
    needs: _Needs,
    sizes: tuple[int, ...],
    elements: int,
    place: int = 0,
    laid: tuple[Member, ...] = (),
) -> Plan:
    """`sizes` stand in for the job's own. `laid` are the members of a list."""
    assert job.dense is not None
    kernel, dense, scale, granule = job.kernel, job.dense, needs.scale, needs.granule
    count = laid[-1].end if laid else elements * scale
    traffic = int(count * needs.traffic)
    if dense.route:
        # A step reads about as much as it writes.
        computed = 2 * count * sum([step.width for step in dense.route])
        wanted_cores = cores.block_dim_for_route(traffic, computed, chip)
    else:
        wanted_cores = cores.block_dim_for(traffic, chip)
    block_dim, split = cores.split_granules(ceil_div(count, granule), granule, wanted_cores)
    # Equal tiles, so that the busiest core does not end on a scrap.
    share = (split.granules_per_core + (split.longer_cores > 0)) * granule
    # Stochastic rounding and blocks wait for the vector pipe, where every instruction takes time to start.
    wanted_tile = share // (cores.TILES_PER_CORE // 2 if job.rounds or dense.block else cores.TILES_PER_CORE)
    tiles = ceil_div(share, min(needs.most_tile, max(needs.least_tile, wanted_tile)))
    tile_count = round_up(ceil_div(share, tiles), granule)
    capacity = round_up(tile_count, needs.padded_block)
    written = sum([output.bytes_for(elements) for output in needs.outputs])
    streamed = sum([1 << index for index in kernel.outputs]) if dense.streams else 0

    tile = (min(tile_count // scale, sizes[-1]), 1)[: len(sizes)]
    family = "dense" if not laid else "few" if len(laid) <= most_members(job, "few") else "list"
    return Plan(
        kernel=kernel,
        entry=f"{kernel.name}_{family}_{dense.variant}",
        key=job.key_of_tile(tile, False) if job.key_of_tile else job.key,
        block_dim=block_dim,
        members=len(laid) or 1,
        written_bytes=written,
        gapless=not laid and len(needs.outputs) == 1,
        ub_bytes=_buffer_bytes(capacity, needs.in_ub) + needs.fixed_bytes,
        sizes=sizes,
        tile=tile[::-1],
        tiling=DenseTiling(
            split=split,
            count=count,
            row_length=dense.row_length or dense.block or sizes[-1] * scale,
            shift=job.dims[0].shift * scale,
            tile_count=tile_count,
            temp_bytes=dense.temp.planes * round_up(capacity * dense.temp.width, REPEAT_BYTES)
            + dense.fixed_bytes,
            place=place,
            buffers=needs.buffers,
            bypass_l2=cores.operands_bypassing_l2(job, elements, chip) | streamed,
            mode=dense.mode,
            members=laid,
            route=dense.route,
        ),
    )
