"""Plans for the dense entries, where every operand is one run of memory. A new length is planned often, so
this is arithmetic alone."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ascend_kernels._tiling import cores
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
    """What depends on the dtypes and the chip, and not on the length. It counts in units: elements, or bytes
    for an entry that only moves."""

    scale: int  # units in an element
    traffic: int  # bytes that a unit moves
    written: int  # bytes that an element writes
    buffers: int  # in each queue
    widths: tuple[int, ...]  # bytes for a unit, in each buffer of UB
    granule: int
    least_tile: int  # that reaches full bandwidth
    most_tile: int  # that fits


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
        scale, moved = operands[0].width, [1 for operand in operands if not operand.constant]
        # The pieces of a rolled row alternate, so two of each must fit.
        buffers = 4 if rolls else 2
        widths = [1] if operands[1].constant else [1] * (buffers + dense.mode)
    else:
        scale, buffers = 1, 2
        queued = [operands[index] for index in (*kernel.outputs, *kernel.inputs)]
        queued = [operand for operand in queued if not (operand.constant and dense.reads_constant)]
        moved = [operand.width for operand in queued if not operand.constant]
        widths = [operand.width for operand in queued] * buffers
        widths += [dense.temp.width] * dense.temp.planes + [4] * rounds

    room = chip.buffer_bytes - len(widths) * REPEAT_BYTES - len(kernel.device_scalars) * SCALAR_BYTES
    most = min(room // sum(widths), chip.tile_bytes // max(moved))
    if most < 1:
        raise ValueError(f"{chip.buffer_bytes} bytes of buffer are too few for this {kernel.name}")
    granule = min(chip.line_bytes // min(moved), 1 << most.bit_length() - 1)
    least = max(granule, chip.copy_bytes // max(moved))
    written = sum([operands[index].width for index in kernel.outputs])
    return _Needs(scale, sum(moved), written, buffers, tuple(widths), granule, least, most - most % granule)


@functools.lru_cache(1024)
def _buffer_bytes(tile_count: int, widths: tuple[int, ...]) -> int:
    return sum([round_up(tile_count * width, REPEAT_BYTES) for width in widths])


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
    wanted_cores = cores.block_dim_for(count * needs.traffic, chip)
    block_dim, split = cores.split_granules(ceil_div(count, granule), granule, wanted_cores)
    # Equal tiles, so that the busiest core does not end on a scrap.
    share = (split.granules_per_core + (split.longer_cores > 0)) * granule
    # Stochastic rounding waits for the vector pipe, where every instruction takes time to start.
    wanted_tile = share // (cores.TILES_PER_CORE // 2 if job.rounds else cores.TILES_PER_CORE)
    tiles = ceil_div(share, min(needs.most_tile, max(needs.least_tile, wanted_tile)))
    tile_count = round_up(ceil_div(share, tiles), granule)

    tile = (min(tile_count // scale, sizes[-1]), 1)[: len(sizes)]
    family = "dense" if not laid else "few" if len(laid) <= most_members(job, "few") else "list"
    return Plan(
        kernel=kernel,
        entry=f"{kernel.name}_{family}_{dense.variant}",
        key=job.key_of_tile(tile, False) if job.key_of_tile else job.key,
        block_dim=block_dim,
        members=len(laid) or 1,
        written_bytes=elements * needs.written,
        gapless=not laid,
        ub_bytes=_buffer_bytes(tile_count, needs.widths) + len(kernel.device_scalars) * SCALAR_BYTES,
        sizes=sizes,
        tile=tile[::-1],
        tiling=DenseTiling(
            split=split,
            count=count,
            row_length=sizes[-1] * scale,
            shift=job.dims[0].shift * scale,
            tile_count=tile_count,
            temp_bytes=dense.temp.planes * round_up(tile_count * dense.temp.width, REPEAT_BYTES),
            place=place,
            buffers=needs.buffers,
            bypass_l2=cores.operands_bypassing_l2(job, elements, chip),
            mode=dense.mode,
            members=laid,
        ),
    )
