"""Plans for the dense entries, where every operand is one run of memory. A new length is planned often, so
this is arithmetic alone."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ascend_kernels._tiling import cores
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Dense, Job, Operand
from ascend_kernels._tiling.kernel import Kernel
from ascend_kernels._tiling.plan import REPEAT_BYTES, SCALAR_BYTES, DenseTiling, Plan, ceil_div, round_up

MAX_MEMBERS = 165


class _Needs(NamedTuple):
    """What depends on the dtypes and the chip, and not on the length. It counts in units: elements, or bytes
    for an entry that only moves."""

    scale: int  # units in an element
    traffic: int  # bytes that a unit moves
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
        queued = [operands[index] for index in (0, *kernel.inputs)]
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
    return _Needs(scale, sum(moved), buffers, tuple(widths), granule, least, most - most % granule)


def plan(job: Job, chip: Chip, members: Sequence[cores.ListMember]) -> Plan:
    assert job.dense is not None
    kernel, dense, row = job.kernel, job.dense, job.dims[0]
    needs = _needs(kernel, job.operands, dense, job.rounds, row.shift != 0, chip)
    scale, granule = needs.scale, needs.granule
    if len(members) > 1:
        laid = cores.end_to_end(members, granule, scale)
        elements, count = row.size, laid[-1].end
    else:
        laid, elements = (), members[0].size
        count = elements * scale

    wanted_cores = cores.block_dim_for(count * needs.traffic, chip)
    block_dim, split = cores.split_granules(ceil_div(count, granule), granule, wanted_cores)
    # Equal tiles, so that the busiest core does not end on a scrap.
    share = (split.granules_per_core + (split.longer_cores > 0)) * granule
    tiles = ceil_div(share, min(needs.most_tile, max(needs.least_tile, share // cores.TILES_PER_CORE)))
    tile_count = round_up(ceil_div(share, tiles), granule)

    tile = (min(tile_count // scale, row.size), 1)[: len(job.dims)]
    ub_bytes = sum([round_up(tile_count * width, REPEAT_BYTES) for width in needs.widths])
    return Plan(
        kernel=kernel,
        entry=f"{kernel.name}_{'list' if laid else 'dense'}_{dense.variant}",
        key=job.key_of_tile(tile, False) if job.key_of_tile else job.key,
        block_dim=block_dim,
        members=len(members),
        written_bytes=elements * job.operands[0].width,
        gapless=not laid,
        ub_bytes=ub_bytes + len(kernel.device_scalars) * SCALAR_BYTES,
        sizes=tuple([dim.size for dim in reversed(job.dims)]),
        tile=tile[::-1],
        tiling=DenseTiling(
            split=split,
            count=count,
            row_length=row.size * scale,
            shift=row.shift * scale,
            tile_count=tile_count,
            temp_bytes=dense.temp.planes * round_up(tile_count * dense.temp.width, REPEAT_BYTES),
            place=members[0].place,
            buffers=needs.buffers,
            bypass_l2=cores.operands_bypassing_l2(job, elements, chip),
            mode=dense.mode,
            members=laid,
        ),
    )
