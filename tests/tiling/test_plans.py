"""Tiling alone, at sizes that no machine here could allocate."""

import itertools
import math
import subprocess
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_kernels import _C, _tiling
from ascend_kernels._tiling import assign, assign_sub, chips, dtypes, lists, masked_fill, planner, roll
from ascend_kernels._tiling.job import View
from ascend_kernels._tiling.plan import BLOCK_BYTES, NO_AXIS, DenseTiling, StridedTiling, ceil_div, round_up
from tensors import strides_for

MOST_ELEMENTS = 2**40

any_dtype = st.sampled_from(dtypes.CASTABLE)
any_chip = st.builds(
    lambda chip, cores, buffer_bytes: chip._replace(
        cores=cores, buffer_bytes=buffer_bytes or chip.buffer_bytes
    ),
    st.sampled_from([chips.find("910B2"), chips.find("950PR_9579"), chips.host(2)]),
    st.integers(1, 72),
    st.sampled_from([None, None, 12 << 10, 50000]),
)


@st.composite
def shapes(draw):
    shape = []
    for _ in range(draw(st.integers(1, 6))):
        size = 2 ** draw(st.integers(0, 6) | st.integers(0, 40)) + draw(st.integers(-1, 5))
        shape.append(max(1, min(size, MOST_ELEMENTS // math.prod(shape))))
    return tuple(draw(st.permutations(shape)))


@st.composite
def views(draw, shape, dtype, broadcasts=False):
    own = tuple(1 if broadcasts and draw(st.integers(0, 3)) == 3 else size for size in shape)
    order = draw(st.none() | st.permutations(range(len(shape))))
    strides = strides_for(own, order, draw(st.sampled_from([1, 1, 2, 33])), draw(st.sampled_from([0, 0, 7])))
    return View(own, tuple(strides), dtype, dtypes.WIDTH[dtype])


@st.composite
def jobs(draw, shape, dtype, chip):
    op = draw(st.sampled_from([assign, assign_sub, masked_fill, roll]))
    if op is assign:
        value = draw(st.none() | views(shape, dtype, True) | views(shape, draw(any_dtype), True))
        return assign.job(draw(views(shape, dtype)), value, chip)
    if op is assign_sub:
        var = draw(views(shape, draw(st.sampled_from(list(assign_sub.KEY_OF_DTYPE)))))
        value = draw(st.none() | views(shape, draw(st.sampled_from([var.dtype, "int64"])), True))
        return assign_sub.job(var, value, draw(st.booleans()), chip)
    x = draw(views(shape, dtype))
    if op is masked_fill:
        return masked_fill.job(x, draw(views(shape, "bool", True)), None, x, draw(st.booleans()), chip)
    shifts = draw(st.integers(-(2**41), 2**41) | st.tuples(*[st.integers(-size, size) for size in shape]))
    return roll.job(x, x._replace(strides=tuple(strides_for(shape))), shifts, draw(st.booleans()), chip)


def member_lengths(tiling, granule, whole):
    starts = [0, *(round_up(member.end, granule) for member in tiling.members)]
    lengths = [
        member.end - start if member.end else whole
        for member, start in zip(tiling.members, starts, strict=False)
    ]
    return lengths or [whole]


def elements_of_each_core(plan):
    """As the walker shares the granules out, but summed in closed form. A dense move counts bytes."""
    tiling = plan.tiling
    share, extra, granule_length = tiling.split
    if isinstance(tiling, DenseTiling):
        split_dim, sizes, tile, rows = 0, [tiling.count], [tiling.tile_count], 1
    else:
        split_dim, sizes, tile, rows = tiling.split_dim, plan.sizes, plan.tile, tiling.rows
        assert rows == math.prod(map(ceil_div, sizes[:split_dim], tile))
    lengths = member_lengths(tiling, granule_length, sizes[split_dim])
    outer = list(zip(sizes[:split_dim], tile[:split_dim], strict=True))

    def before(granule):
        total = 0
        for length in lengths:
            in_row = ceil_div(length, granule_length)
            if granule >= rows * in_row:
                total += math.prod(sizes[:split_dim]) * length
                granule -= rows * in_row
                continue
            row, first = divmod(granule, in_row)
            inside, slab = first * granule_length, length
            for size, extent in reversed(outer):
                row, index = divmod(row, ceil_div(size, extent))
                inside = index * extent * slab + min(extent, size - index * extent) * inside
                slab *= size
            assert row == 0
            return total + inside
        assert granule == 0
        return total

    edges = [before(core * share + min(core, extra)) for core in range(plan.block_dim + 1)]
    return [(end - start) * math.prod(sizes[split_dim + 1 :]) for start, end in itertools.pairwise(edges)]


def assert_covers_once(plan, job, elements):
    shares = elements_of_each_core(plan)
    counts_bytes = isinstance(plan.tiling, DenseTiling) and job.dense.only_moves
    assert sum(shares) == elements * (job.operands[0].width if counts_bytes else 1)
    assert min(shares) > 0
    if isinstance(plan.tiling, StridedTiling):
        # Distinct indices of the walk are distinct elements of the destination.
        reach = 0
        for stride, size in sorted((dim.strides[0], dim.size) for dim in plan.tiling.dims):
            assert stride > reach
            reach += (size - 1) * stride


def dense_buffer_bytes(plan, job):
    """What dense_kernel.h or dense_move.h allocates."""
    tiling, kernel = plan.tiling, plan.kernel

    def tile(width):
        return -(-tiling.tile_count * width // 256) * 256

    if job.dense.only_moves:
        loads, fills = not job.operands[1].constant, job.operands[1].constant or tiling.mode
        return tile(1) * (tiling.buffers * loads + bool(fills))
    queued = [job.operands[index] for index in (*kernel.outputs, *kernel.inputs)]
    widths = [each.width for each in queued if not (each.constant and job.dense.reads_constant)]
    return tiling.buffers * sum(map(tile, widths)) + tiling.temp_bytes + tile(4) * job.rounds


def assert_fits_the_hardware(plan, job, chip):
    _C.Plan(plan)  # Raises if a value does not fit its field.
    assert 1 <= plan.block_dim <= chip.cores
    assert plan.ub_bytes <= chip.buffer_bytes
    tiling = plan.tiling
    if plan.members == 1 and len(plan.sizes) <= 6:
        assert _C.ENTRIES[plan.entry][2] <= (128 if isinstance(tiling, DenseTiling) else 1024)
    if isinstance(tiling, DenseTiling):
        assert dense_buffer_bytes(plan, job) + BLOCK_BYTES * len(plan.kernel.device_scalars) == plan.ub_bytes
        assert tiling.tile_count % tiling.split.granule == 0
        return
    queues = sum(access.buffers * access.buffer_bytes for access in tiling.accesses)
    assert queues + tiling.scratch_bytes + tiling.temp_bytes <= plan.ub_bytes
    extents = [plan.tile[dim] for dim in tiling.axis_dims]
    assert math.prod(extents) == math.prod(plan.tile) <= tiling.tile_count
    for access in tiling.accesses:
        if access.constant:
            continue
        reach = 1 + sum((extent - 1) * pitch for extent, pitch in zip(extents, access.pitch, strict=True))
        assert reach * access.width <= access.buffer_bytes < 2**21
        if chip.name == "cpu":
            continue  # The host's copies have none of DataCopyPad's limits.
        for axis, pitch in enumerate(access.pitch):
            if axis == access.burst_axis or access.loop_axes >> axis & 1:
                assert pitch * access.width % BLOCK_BYTES == 0
        if access.burst_axis != NO_AXIS:
            assert extents[access.burst_axis] <= 4095
            stride = tiling.dims[tiling.axis_dims[access.burst_axis]].strides[access.operand]
            assert 0 < stride < (2**32 if chip.arch == chips.A2 else 2**40)


@settings(max_examples=10 * settings.default.max_examples)
@given(st.data(), shapes(), any_dtype, any_chip)
def test_a_plan_covers_each_element_once_and_fits(data, shape, dtype, chip):
    job = data.draw(jobs(shape, dtype, chip))
    plan = planner.plan(job, chip)
    # Elements that only move may be taken several at a time.
    joined = job.operands[0].width // dtypes.WIDTH[dtype] if job.kernel.name in ("assign", "roll") else 1
    assert_covers_once(plan, job, math.prod(shape) // joined)
    assert_fits_the_hardware(plan, job, chip)


@given(st.lists(st.integers(1, 5000) | st.integers(1, 2**33), min_size=1, max_size=200), any_chip, any_dtype)
def test_a_list_covers_each_member_once_and_fits(sizes, chip, dtype):
    width = dtypes.WIDTH[dtype]
    members = [
        assign.job(View((size,), (1,), "float32", 4), View((size,), (1,), dtype, width), chip)
        for size in sizes
    ]
    seen = []
    for plan, indices in lists.launches(enumerate(members), chip):
        seen += indices
        assert_covers_once(plan, members[0], sum(sizes[index] for index in indices))
        assert_fits_the_hardware(plan, members[0], chip)
    assert sorted(seen) == list(range(len(sizes)))


@given(st.integers(1, MOST_ELEMENTS), any_chip)
def test_cores_differ_by_one_aligned_piece_at_most(size, chip):
    x, y = View((size,), (1,), "float32", 4), View((size,), (1,), "float16", 2)
    plan = planner.plan(assign.job(y, x, chip), chip)
    *shares, last = elements_of_each_core(plan)
    assert all(
        0 <= share - min(shares) <= plan.tiling.split.granule and share * 2 % BLOCK_BYTES == 0
        for share in shares
    )
    assert all(share - last < 2 * plan.tiling.split.granule for share in shares)
    assert plan.block_dim == 1 or plan.tiling.split.granule * 2 <= chip.line_bytes


def test_tiling_needs_no_torch():
    folder = Path(_tiling.__file__).parent
    program = f"""
import sys, types
sys.modules["torch"] = None
package = sys.modules["ascend_kernels"] = types.ModuleType("ascend_kernels")
package.__path__ = [{str(folder.parent)!r}]
from ascend_kernels._tiling import {", ".join(path.stem for path in folder.glob("[a-z]*.py"))}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
