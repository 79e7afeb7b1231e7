"""The text that `explain` prints for a launch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ascend_kernels._built_ins import aclnn
from ascend_kernels._built_ins.costs import Cost
from ascend_kernels._runtime.estimate import floor_us
from ascend_kernels._runtime.record import SimulatedLaunch
from ascend_kernels._tiling import roll
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View
from ascend_kernels._tiling.kernel import Extent, Role
from ascend_kernels._tiling.plan import DenseTiling, Plan, StridedTiling

# Short runs that only move are taken several elements at a time.
_UNITS = {1: "elements", 2: "pairs of elements", 4: "fours of elements"}

Rows = Iterator[tuple[str, str]]


class Seen(NamedTuple):
    plan: Plan
    views: Sequence[View | None]  # each member's operands in turn; None for a number
    launch: SimulatedLaunch


class Explanation(NamedTuple):
    op: str
    chip: Chip
    simulated: bool  # otherwise estimated
    launches: Sequence[Seen]
    built_in: Cost
    most_read: int | None  # caps the elements that the op needs from a source


def describe(explanation: Explanation) -> str:
    op, chip, launches = explanation.op, explanation.chip, explanation.launches
    lines = [f"{op} on {'a simulated' if explanation.simulated else 'an estimated'} {chip.name}"]
    if not launches:
        meaning = f"key {roll.EMPTY_KEY}, " if op == "roll" else ""
        return f"{lines[0]}\n{meaning}{roll.KEYS[roll.EMPTY_KEY]}"
    for number, seen in enumerate(launches, 1):
        lines += ["", f"launch {number} of {len(launches)}"] if len(launches) > 1 else []
        lines += _lines(_plan_rows(seen, chip)) + _lines(_cost_rows(seen, explanation))
    return "\n".join([*lines, "", "the whole call", *_lines(_call_rows(explanation))])


def _lines(rows: Rows) -> list[str]:
    return [f"  {label:<9} {text}" for label, text in rows]


def _by(sizes: Sequence[int]) -> str:
    return " x ".join(map(str, sizes)) or "0-d"


def _steps(tiling: StridedTiling, access: int) -> str:
    return " > ".join(step.op for step in tiling.steps if step.access == access)


def _operand_facts(plan: Plan, index: int, view: View | None) -> Iterator[str]:
    tiling = plan.tiling
    yield view.dtype if view else "a number"
    if (extent := plan.kernel.operands[index].extent) != Extent.ELEMENT:
        yield extent.value
    if isinstance(tiling, DenseTiling):
        if tiling.bypass_l2 >> index & 1:
            yield "bypasses L2"
        return
    for number, access in enumerate(tiling.accesses):
        if access.operand == index and access.buffers:
            yield f"{'in' if number else 'out'} queue of {access.buffers} x {access.buffer_bytes:,} B"
            if access.bypass_l2:
                yield "bypasses L2"
            if steps := _steps(tiling, number):
                yield steps


def _plan_rows(seen: Seen, chip: Chip) -> Rows:
    plan, launch, tiling = seen.plan, seen.launch, seen.plan.tiling
    yield "kernel", plan.kernel.name + (f", on {plan.members} list members" if plan.members > 1 else "")
    yield "key", f"{plan.key}: {plan.kernel.keys[plan.key]}"
    code = f"runs {launch.code_bytes:,} B of code"
    yield "entry", f"{plan.entry}; {launch.argument_bytes:,} B of arguments; {code}"
    yield "cores", f"{plan.block_dim} of {chip.cores}"
    unit = "elements"
    if isinstance(tiling, StridedTiling) and seen.views[0]:
        unit = _UNITS[tiling.accesses[0].width // seen.views[0].width]
    yield "tiles", f"{_by(plan.tile)} {unit}, in a walk over {_by(plan.sizes)}"
    queues = f", with {tiling.buffers} tiles in each queue" if isinstance(tiling, DenseTiling) else ""
    yield "buffer", f"{plan.ub_bytes:,} of {chip.buffer_bytes:,} B a core{queues}"
    for index, (operand, view) in enumerate(zip(plan.kernel.operands, seen.views, strict=False)):
        if view or operand.extent.is_tiled:
            yield operand.name, "; ".join(_operand_facts(plan, index, view))


def _minimum_bytes(seen: Seen, most_read: int | None) -> tuple[int, int]:
    """To read, and to write."""
    roles = zip(seen.views, seen.plan.kernel.roles * seen.plan.members, strict=False)
    tensors = [(view, role) for view, role in roles if view]
    sources = [view for view, role in tensors if role != Role.OUT]
    read = aclnn.minimum_traffic(sources, ())
    written = aclnn.minimum_traffic((), [view for view, role in tensors if Role.OUT in role])
    return read if most_read is None else min(read, most_read * sources[0].width), written


def _traffic(moved: int, minimum: int) -> str:
    ratio = f", {moved / minimum:.2f} x" if minimum else ";"
    return f"{moved:,} B{ratio} the minimum of {minimum:,}"


def _cost_rows(seen: Seen, explanation: Explanation) -> Rows:
    launch = seen.launch
    read, written = _minimum_bytes(seen, explanation.most_read)
    yield "read", _traffic(launch.bytes_read, read)
    yield "written", _traffic(launch.bytes_written, written)
    core = max(launch.per_core, key=lambda core: core.elapsed_us)
    issued = (
        f"{core.copies:,} copies, {core.vector_instructions:,} vector and {core.scalar_instructions:,} scalar"
    )
    yield "issued", f"{issued} instructions on the slowest core"
    busy = (f"{pipe} {getattr(core, f'{pipe}_us'):.1f}" for pipe in ("load", "vector", "store", "scalar"))
    yield "pipes", f"{', '.join(busy)} us busy there, modelled"
    times = f"{launch.modelled_us:.1f} us modelled, {launch.launch_us:.1f} us of it the launch"
    yield "time", f"{times}; {launch.sustained_us:.1f} us sustained, with the write-back"
    yield (
        "floor",
        f"{floor_us(explanation.chip, read + written):.1f} us for a built-in's launch and the minimum",
    )


def _totals(launches: int, bytes_moved: int, sustained_us: float) -> str:
    plural = "es" * (launches != 1)
    return f"{launches} launch{plural}, {bytes_moved:,} B, {sustained_us:.1f} us sustained"


def _call_rows(explanation: Explanation) -> Rows:
    ours, theirs = [seen.launch for seen in explanation.launches], explanation.built_in
    moved = sum(launch.bytes_read + launch.bytes_written for launch in ours)
    yield "ours", _totals(len(ours), moved, sum(launch.sustained_us for launch in ours))
    if not theirs.supported:
        yield "built-in", "torch_npu does not support this call"
    else:
        totals = _totals(theirs.launches, theirs.bytes_moved, theirs.modelled_us(explanation.chip))
        names = dict.fromkeys(
            each.name + " on the AI CPU" * (each.unit == "AI CPU") for each in theirs.kernels
        )
        yield "built-in", f"{totals}: {', '.join(names)}"
