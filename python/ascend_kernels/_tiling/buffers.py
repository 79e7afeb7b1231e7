"""Everything that one walk puts in UB: each operand's queue, and the steps with their scratch."""

import math
from typing import NamedTuple

from ascend_kernels._tiling import layout, rearrangements
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job
from ascend_kernels._tiling.layout import Copies
from ascend_kernels._tiling.plan import NO_AXIS, QUEUE_LOCATION, REPEAT_BYTES, SCALAR_BYTES, Access, round_up
from ascend_kernels._tiling.program import OUTPUT, Program, StepSize
from ascend_kernels._tiling.rearrangements import Rearrangement
from ascend_kernels._tiling.steps import Step, step
from ascend_kernels._tiling.walk import Walk


class Buffers(NamedTuple):
    tile: layout.Tile
    accesses: tuple[Access, ...]  # the destination's, then each input's
    program: Program
    ub_bytes: int
    most_elements: int  # that a tile like this may hold, for UB's size and the instructions' limits


def allocate(job: Job, walk: Walk, bypass_l2: int, chip: Chip) -> Buffers:
    return _Allocator(job, walk, bypass_l2, chip).allocate()


class _Allocator:
    def __init__(self, job: Job, walk: Walk, bypass_l2: int, chip: Chip) -> None:
        self.job, self.walk, self.bypass_l2, self.chip = job, walk, bypass_l2, chip
        self.sources = layout.sources(job, walk, chip)
        loaded = [self.sources[index] for index in job.kernel.inputs if not job.operands[index].constant]
        extents = [walk.tile[index] for index in walk.axes]
        # Gather moves every element of a tile that is rolled in UB, so no input has a say in its layout.
        self.tile = layout.lay_out(self.sources[0], [] if walk.rolled_in_ub else loaded, extents, chip)
        self.program = Program()
        self.gathers_fit = True

    def allocate(self) -> Buffers:
        job, program = self.job, self.program
        inputs = [self._input(1 + number, operand) for number, operand in enumerate(job.kernel.inputs)]
        self._append_body_and_finish(inputs[0])
        accesses = (self._output(), *inputs)

        ub_bytes = sum([access.buffers * access.buffer_bytes for access in accesses])
        ub_bytes += program.scratch_bytes + program.temp_bytes + len(job.kernel.device_scalars) * SCALAR_BYTES
        if job.fills or (inputs[0].constant and not program.steps):
            ub_bytes += accesses[0].buffer_bytes  # the tile of the fill
        return Buffers(self.tile, accesses, program, ub_bytes, self._most_elements(accesses, ub_bytes))

    def _most_elements(self, accesses: tuple[Access, ...], ub_bytes: int) -> int:
        held = math.prod(self.tile.extents)
        bursts = max(
            [self.tile.extents[each.burst_axis] for each in accesses if each.burst_axis != NO_AXIS], default=1
        )
        most = held * self.chip.buffer_bytes // ub_bytes
        if not self.chip.packs_bursts:
            most = min(most, held * layout.MAX_BURSTS // bursts)
        return most if self.gathers_fit else min(most, held // 2)

    def _rearrangement(self, operand: int) -> Rearrangement | None:
        source, tile, walk, chip = self.sources[operand], self.tile, self.walk, self.chip
        if self.job.operands[operand].constant:
            return None
        if walk.rolled_in_ub:
            return rearrangements.roll(source, tile, walk.axes[-1] in walk.rolled_in_ub, self.job.fills, chip)
        if layout.loads_in_tile_order(source, tile, chip):
            return None
        return rearrangements.choose(source, tile, chip)

    def _reload_dims(self, operand: int) -> int:
        """A bit for each loop of the walk that changes the operand's tile."""
        dims, fills = self.job.dims, self.job.fills
        return sum(
            [1 << loop for loop, dim in enumerate(self.walk.order) if fills or dims[dim].strides[operand]]
        )

    def _input(self, number: int, index: int) -> Access:
        """Adds its steps to the program."""
        job, tile, program = self.job, self.tile, self.program
        operand, rearranged = job.operands[index], self._rearrangement(index)
        reload_dims, split_loop = self._reload_dims(index), self.walk.order.index(self.walk.split_dim)
        # A tile that may serve again must suit the largest that follows.
        is_kept = (reload_dims + (1 << split_loop)) >> len(job.dims) == 0
        whole_tile = StepSize(tile.count if is_kept else 0, tile.count)

        if rearranged:
            copies, before, after, width = rearranged.load
            route = (*before, step(rearranged.name, width), *after)
            extents = [StepSize(copies.count, copies.count)] * len(before)
            extents += [StepSize(whole_tile.count, max(tile.count, rearranged.room))] + [whole_tile] * len(
                after
            )
        else:
            route, extents = operand.route, [whole_tile] * len(operand.route)
            no_copies = Copies(tile.pitch, tile.count, run_axes=0, burst_axis=NO_AXIS, loop_axes=0)
            copies = (
                no_copies if operand.constant else layout.in_tile_order(self.sources[index], tile, self.chip)
            )
        is_result = not (job.body or job.finish)
        result = program.append(
            route, extents, number, QUEUE_LOCATION + number, OUTPUT if is_result else None
        )

        if operand.constant:
            buffers = 0 if (is_result and not route) or (job.body and job.body.reads_constant) else 1
        elif is_result and not route:
            # The pieces of a rolled row alternate, so two of each must fit.
            buffers = 2 if self.walk.order[-1] == self.walk.split_dim else 4
        else:
            buffers = 2 if is_result or reload_dims >> split_loop & 1 else 1
        access = Access(
            operand=index,
            width=operand.width,
            run_axes=copies.run_axes,
            burst_axis=copies.burst_axis,
            loop_axes=copies.loop_axes,
            pitch=copies.pitch,
            buffers=buffers,
            buffer_bytes=round_up(copies.count * operand.width, REPEAT_BYTES),
            rolled=not job.flat_shift,
            bypass_l2=bool(self.bypass_l2 >> index & 1),
            constant=operand.constant,
            held=is_kept and not route,
            reload_dims=reload_dims,
            result=result,
        )
        return self._with_rearrangement(access, rearranged) if rearranged else access

    def _with_rearrangement(self, access: Access, rearranged: Rearrangement) -> Access:
        self.gathers_fit &= rearranged.fits
        self.program.need_temp(1, rearranged.temp_bytes)
        return access._replace(
            table=self.program.reserve_table(rearranged.period) if rearranged.has_table else 0,
            table_width=rearranged.load.width if rearranged.has_table else 0,
            loaded_count=rearranged.load.copies.count,
            period=rearranged.period,
            period_bytes=rearranged.period_bytes,
            fill_slot=rearranged.fill_slot,
        )

    def _append_body_and_finish(self, first: Access) -> None:
        body, finish, program = self.job.body, self.job.finish, self.program
        each_tile, source = StepSize(0, self.tile.count), first.result
        if body:
            # A destination that was widened is in scratch, where the result can replace it.
            replaces = first.operand == 0 and first.result < QUEUE_LOCATION
            end = OUTPUT if not finish else first.result if replaces else None
            source = program.append((Step("Body", body.width, temp=body.temp),), [each_tile], 0, source, end)
        program.append(finish, [each_tile] * len(finish), 0, source, OUTPUT)

    def _output(self) -> Access:
        job, tile, program = self.job, self.tile, self.program
        width, copies = job.operands[0].width, layout.in_tile_order(self.sources[0], tile, self.chip)
        return Access(
            operand=0,
            width=width,
            run_axes=copies.run_axes,
            burst_axis=copies.burst_axis,
            loop_axes=copies.loop_axes,
            pitch=tile.pitch,
            buffers=2 if program.steps else 0,
            buffer_bytes=round_up(max(tile.count * width, program.output_bytes), REPEAT_BYTES),
            rolled=bool(job.flat_shift),
            table=program.reserve_table(tile.count) if job.rounds else 0,
            table_width=4 * job.rounds,
            period=tile.count * job.rounds,
        )
