"""The text that `explain` prints for a launch."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ascend_kernels._runtime.record import Launch
from ascend_kernels._tiling import roll
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.kernel import Role
from ascend_kernels._tiling.plan import DenseTiling, Plan, StridedTiling


class Seen(NamedTuple):
    plan: Plan
    tensors: Sequence[Tensor | None]
    launch: Launch


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe(op: str, chip: Chip, launches: Sequence[Seen], most_read: int | None) -> str:
    """`most_read` caps the elements that the op needs from a source."""
    lines = [f"{op} on a simulated {chip.name}"]
    if not launches:
        meaning = f"key {roll.EMPTY_KEY}, " if op == "roll" else ""
        lines.append(f"{meaning}{roll.KEYS[roll.EMPTY_KEY]}")
    for number, seen in enumerate(launches, 1):
        lines += ["", f"launch {number} of {len(launches)}"] if len(launches) > 1 else []
        rows = [*_plan_rows(seen, chip), *_cost_rows(seen, most_read)]
        lines += [f"  {label:<9}{text}" for label, text in rows]
    return "\n".join(lines)


def _by(sizes: Sequence[int]) -> str:
    return " x ".join(map(str, sizes)) or "0-d"


def _steps(tiling: StridedTiling, access: int) -> str:
    return " > ".join(step.op for step in tiling.steps if step.access == access)


def _operand_facts(plan: Plan, index: int, tensor: Tensor | None) -> Iterator[str]:
    tiling = plan.tiling
    yield "a number" if tensor is None else dtype_name(tensor.dtype)
    if isinstance(tiling, DenseTiling):
        if tiling.bypass_l2 >> index & 1:
            yield "loads bypass L2"
        return
    for number, access in enumerate(tiling.accesses):
        if access.operand == index and access.buffers:
            yield f"{'in' if number else 'out'} queue of {access.buffers} x {access.buffer_bytes:,} B"
            if access.bypass_l2:
                yield "loads bypass L2"
            if steps := _steps(tiling, number):
                yield steps


def _plan_rows(seen: Seen, chip: Chip) -> Iterator[tuple[str, str]]:
    plan = seen.plan
    keys, names = plan.kernel.keys, [operand.name for operand in plan.kernel.operands]
    yield "kernel", plan.kernel.name + (f", on {plan.members} list members" if plan.members > 1 else "")
    yield "key", f"{plan.key}: {keys[plan.key]}"
    yield "cores", f"{plan.block_dim} of {chip.cores}"
    yield "tiles", f"{_by(plan.tile)} elements, in a walk over {_by(plan.sizes)}"
    yield "buffer", f"{plan.ub_bytes:,} of {chip.buffer_bytes:,} B a core"
    for index, (name, tensor) in enumerate(zip(names, seen.tensors, strict=False)):
        yield name, "; ".join(_operand_facts(plan, index, tensor))


def _distinct_elements(tensor: Tensor) -> int:
    """Broadcast elements count once. Where windows overlap, this is an upper bound."""
    steps = list(zip(tensor.shape, tensor.stride(), strict=True))
    span = 1 + sum((size - 1) * stride for size, stride in steps)
    return min(span, math.prod(size for size, stride in steps if stride))


def _minimum_bytes(seen: Seen, most_read: int | None) -> tuple[int, int]:
    """To read each source element once, and write each of the destination's once."""
    plan, read, written = seen.plan, 0, 0
    for position, tensor in enumerate(seen.tensors):
        if tensor is None:
            continue
        index = position % len(plan.kernel.operands)
        elements, width = _distinct_elements(tensor), tensor.element_size()
        if Role.OUT in plan.kernel.roles[index]:
            written += elements * width
        if Role.IN in plan.kernel.roles[index]:
            read += (elements if most_read is None else min(elements, most_read)) * width
    return read, written


def _traffic(counted: int, minimum: int) -> str:
    ratio = f", {counted / minimum:.2f} x" if minimum else ";"
    return f"{counted:,} B counted{ratio} the minimum of {minimum:,}"


def _cost_rows(seen: Seen, most_read: int | None) -> Iterator[tuple[str, str]]:
    launch = seen.launch
    read, written = _minimum_bytes(seen, most_read)
    yield "read", _traffic(launch.bytes_read, read)
    yield "written", _traffic(launch.bytes_written, written)
    copies = sum(core.copies for core in launch.per_core)
    instructions = sum(core.vector_instructions for core in launch.per_core)
    yield "issued", f"{copies:,} copies and {instructions:,} vector instructions, counted"
    yield "time", f"{launch.modelled_us:.1f} us modelled, {launch.launch_us:.1f} us of it the launch"
    yield "roofline", f"{(read + written) / launch.hbm_bytes_per_us:.1f} us for the minimum at the HBM rate"
    slowest = max(launch.per_core, key=lambda core: core.elapsed_us)
    busy = (f"{pipe} {getattr(slowest, f'{pipe}_us'):.1f}" for pipe in ("load", "vector", "store", "scalar"))
    yield "pipes", f"{', '.join(busy)} us busy on the slowest core, modelled"
