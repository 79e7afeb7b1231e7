"""From a job and a chip to a plan: the largest tile that fits the buffer and keeps the cores even."""

import math

from ascend_kernels._tiling import staging, walk
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job, Operand
from ascend_kernels._tiling.kernel import Role
from ascend_kernels._tiling.plan import (
    BLOCK_BYTES,
    MAX_OPERANDS,
    MAX_RANK,
    REPEAT_BYTES,
    Access,
    Axis,
    Plan,
    StridedTiling,
    ceil_div,
    round_up,
)
from ascend_kernels._tiling.routes import Op
from ascend_kernels._tiling.scratch import Scratch, with_arrangement

_ALL_DIMS = 0xFFFFFFFF
# A2's Gather keeps its repeat count in a byte, and silently fails past this many lanes.
_MAX_GATHER_LANES = 16383
# The 950 addresses 2-byte lanes with 17 bits.
_MAX_GATHER_BYTES = 1 << 17
# Enough lanes in an offset table to hide the cost of issuing each Gather.
_TABLE_LANES = 512
# As in common/arrange.h.
_TABLE_PIECE = 1024
# With this many tiles a core, filling and draining its pipeline is a small part of its time.
_TILES_PER_CORE = 8
# Each tile costs about as much as moving this many more bytes.
_TILE_OVERHEAD_BYTES = 2048
_TOLERATED_IMBALANCE = 1.07
# Below this, what a launch reads may as well stay in L2.
_BYPASS_L2_BYTES = 4 << 20


class _Builder:
    """Lays one walk out in the unified buffer."""

    def __init__(self, job: Job, path: walk.Walk, chip: Chip, traffic: int) -> None:
        self.job = job
        self.path = path
        self.traffic = traffic
        self.layout = staging.stage(job, path, chip)
        self.scratch = Scratch()
        self.buffer_use = 0
        self.gathers_fit = True
        self.relays = not job.has_body and not any(
            operand.route or staged.arrangement
            for operand, staged in zip(job.operands, self.layout.operands, strict=True)
        )

    def _period(self, op: Op, staged: staging.Staged, fill_slot: int) -> tuple[int, int, int]:
        """The rearrangement's period, the source's move for each, and where its table lies."""
        layout, path = self.layout, self.path
        if op.name == "Transpose":
            return path.tile[path.axes[0]], 0, 0
        if op.name == "Repeat":
            return layout.pitch[staged.pitch.index(0)], 0, 0
        if op.name == "Splat":
            row = layout.pitch[-1] if any(staged.pitch) else round_up(layout.count, BLOCK_BYTES // op.width)
            self.scratch.need_temp(1, ceil_div(layout.count, row) * BLOCK_BYTES)
            return row, 0, 0
        lanes = max(1, op.width // 4)
        period, move = layout.count * lanes, 0
        if not fill_slot and path.axes[-1] not in path.rolled_in_tile:
            aligned = BLOCK_BYTES // math.gcd(BLOCK_BYTES, layout.pitch[-1] * op.width)
            indices = round_up(ceil_div(_TABLE_LANES, layout.pitch[-1] * lanes), aligned)
            if indices < path.tile[path.axes[-1]]:
                period, move = indices * layout.pitch[-1] * lanes, indices * staged.pitch[-1] * op.width
        loaded_bytes = (max(staged.count, fill_slot) + REPEAT_BYTES) * op.width
        self.gathers_fit &= period <= _MAX_GATHER_LANES and loaded_bytes <= _MAX_GATHER_BYTES
        self.scratch.need_temp(3, 4 * min(period, _TABLE_PIECE))
        return period, move, self.scratch.reserve(4 * period)

    def _reload_dims(self, index: int) -> int:
        if self.job.fills:
            return _ALL_DIMS
        dims = self.job.dims
        return sum([1 << loop for loop, dim in enumerate(self.path.order) if dims[dim].strides[index]])

    def _buffers(self, index: int, operand: Operand, kept: bool) -> int:
        """Returns how many its queue has, and adds up what the kernel will allocate."""
        if self.relays:
            if index == 0 or operand.constant:
                return 0
            # The pieces of a rolled row alternate, so two of each must fit.
            return 2 if self.path.order[-1] == self.path.step else 4
        return 1 if kept and self.job.has_body else 2

    def access(self, index: int) -> Access:
        job, tile_count = self.job, self.layout.count
        operand, staged = job.operands[index], self.layout.operands[index]
        is_destination = index == 0
        route, count = operand.route, staged.count
        if is_destination and not job.has_body:
            count = self.layout.room
        loaded_count = fill_slot = 0
        period = 0, 0, 0
        if staged.arrangement:
            if job.fills and self.path.rolled_in_tile:
                fill_slot = round_up(count, BLOCK_BYTES // operand.width)
                count = fill_slot + REPEAT_BYTES // operand.width
            loaded_count = count
            late = 2 * count <= tile_count
            route, op = with_arrangement(route, operand.width, staged.arrangement, late, fill_slot > 0)
            period = self._period(op, staged, fill_slot)

        reload_dims = self._reload_dims(index)
        kept = not reload_dims >> self.path.order.index(self.path.step) & 1
        buffers = self._buffers(index, operand, kept)
        buffer_bytes = round_up(count * operand.width, REPEAT_BYTES)
        self.buffer_use += buffers * buffer_bytes
        if is_destination and (Role.IN in job.kernel.roles[0]):
            self.buffer_use += buffers * buffer_bytes
        elif is_destination and not job.has_body and (job.fills or job.operands[1 - index].constant):
            self.buffer_use += buffer_bytes
        read_once = all(dim.strides[index] for dim in job.dims)
        return Access(
            operand.width,
            staged.run_axes,
            staged.burst_axis,
            staged.loop_axes,
            staged.pitch,
            buffers,
            buffer_bytes,
            self.scratch.add(route, not job.has_body, count, self.layout.room),
            reload_dims,
            read_once and self.traffic >= _BYPASS_L2_BYTES,
            operand.constant,
            job.kernel.name == "roll" and is_destination == bool(job.flat_shift),
            loaded_count,
            fill_slot,
            *period,
        )

    def build(self, cores: int, sizes: tuple[int, ...]) -> Plan:
        job, path, layout, scratch = self.job, self.path, self.layout, self.scratch
        access = tuple([self.access(index) for index in range(len(job.operands))])
        width = job.operands[0].width
        finish = scratch.add(job.finish, True, layout.count, layout.count)
        result = scratch.reserve(layout.count * width) if job.body_result else 0
        scratch.need_temp(job.body_planes, 4 * layout.count)

        table: list[int] = []
        unused = [0] * (MAX_OPERANDS - len(job.operands))
        for index in path.order:
            size, strides, shift = job.dims[index]
            table += size, path.tile[index], 0 if index in path.rolled_in_tile else shift
            table += [stride * operand.width for stride, operand in zip(strides, job.operands, strict=True)]
            table += unused
        granules = 0
        for size in sizes if len(job.dims) == 1 else (job.dims[path.step].size,) * len(sizes):
            table += size, 0, 0
            granules += path.rows * ceil_div(size, path.granule)
        axes = [
            Axis(path.order.index(index), pitch, job.dims[index].shift if index in path.rolled_in_tile else 0)
            for index, pitch in zip(path.axes, layout.pitch, strict=True)
        ]
        return Plan(
            job.kernel,
            job.kernel.name,
            job.key,
            min(cores, granules),
            len(sizes),
            sum(sizes) * width,
            sizes == (job.dims[-1].size * job.dims[-1].strides[0],),
            self.buffer_use + scratch.bytes + scratch.temp_bytes,
            StridedTiling(
                len(job.dims),
                path.order.index(path.step),
                path.granule,
                len(axes),
                layout.count,
                scratch.bytes,
                scratch.temp_bytes,
                result,
                job.fills,
                finish,
                path.rows,
                granules,
                job.flat_shift * width,
                sizes[0] * width if job.flat_shift else 0,
                tuple(axes),
                access,
                tuple(scratch.steps),
                tuple(table),
            ),
        )


def plan(job: Job, chip: Chip, sizes: tuple[int, ...] = ()) -> Plan:
    """Plan one launch.

    For a list, `sizes` are the members' element counts. Members share the job's dimensions, except that
    with a single dimension its size is their total.
    """
    if len(job.dims) > MAX_RANK:
        raise NotImplementedError(
            f"{job.kernel.name}: {len(job.dims)} dimensions remain after merging, and the limit is {MAX_RANK}"
        )
    sizes = sizes or (math.prod([dim.size for dim in job.dims]),)
    elements = sum(sizes)
    widths = [operand.width for operand in job.operands if not operand.constant]
    traffic = elements * (sum(widths) + (Role.IN in job.kernel.roles[0]) * widths[0])
    cores = max(1, min(chip.cores, traffic // chip.core_bytes))
    share = ceil_div(elements, cores)
    # A transposed tile needs long bursts in both directions.
    scale = 2 if walk.transposed_order(job) else 1
    capacity = min(share, max(share // _TILES_PER_CORE, scale * chip.copy_bytes // max(widths)))
    if len(job.dims) > 1 and capacity < job.dims[0].size <= min(share, 2 * capacity):
        capacity = job.dims[0].size  # Better than a tile and a scrap for each row.
    capacity = min(capacity, chip.tile_bytes // max(widths))

    best: Plan | None = None
    least_cost = math.inf
    attempts = 6
    while True:
        path = walk.choose(job, capacity, chip)
        builder = _Builder(job, path, chip, traffic)
        candidate = builder.build(cores, sizes)
        held = math.prod(path.tile)
        if candidate.ub_bytes > chip.buffer_bytes or not builder.gathers_fit:
            if held == 1:
                raise ValueError(
                    f"{chip.buffer_bytes} bytes of buffer are too few for this {job.kernel.name}"
                )
            fitting = held * chip.buffer_bytes // candidate.ub_bytes if builder.gathers_fit else held // 2
            capacity = max(1, min(fitting, held - ceil_div(held, 64)))
            continue
        inner = [job.dims[index].size for index in path.order[candidate.tiling.step_dim + 1 :]]
        granule = math.prod([*candidate.tiling.tile[: candidate.tiling.step_dim], path.granule, *inner])
        imbalance = ceil_div(candidate.tiling.granules, cores) * granule / share
        tiles = path.rows * ceil_div(job.dims[path.step].size, path.tile[path.step])
        cost = imbalance * (traffic + tiles * scale * _TILE_OVERHEAD_BYTES)
        if cost < least_cost:
            best, least_cost = candidate, cost
        attempts -= 1
        # Evening out a launch that leaves cores idle is not worth smaller copies.
        if best and (imbalance <= _TOLERATED_IMBALANCE or not attempts or cores < chip.cores or held == 1):
            return best
        capacity = max(1, held * 7 // 8)
