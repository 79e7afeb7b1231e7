"""The dry runtime itself, and the table of the built-ins against the calls that torch_npu makes."""

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels._built_ins import costs
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.job import View
from stand_in import dry

A2 = chips.find("a2")
VIEW = View((8, 4), (4, 1), "float32", 4)


def test_it_logs_both_sides_of_a_step_larger_than_memory():
    x = torch.empty(1 << 20, 1 << 16, device="npu")
    x.neg()
    with dry.log() as log:
        x.sub_(x[:1].T.half().T, alpha=3)
        ak.roll(x, 1, 0)
    assert [call.name for call in log.built_ins][-1:] == ["aclnnInplaceSub"]
    target, other, alpha = log.built_ins[-1].operands
    assert (target, other.dtype, alpha) == (View(x.shape, x.stride(), "float32", 4), "float16", 3)
    assert ([launch.kernel for launch in log.ours], len(log)) == (["roll"], 3)


def test_what_values_read_as():
    x = torch.ones(3, 2).npu()
    assert (x.sum().item(), bool(x.all()), bool(x.any()), x.nonzero().shape) == (0, True, False, (6, 2))


LISTS = {
    "lerp": (lambda x, _: torch._foreach_lerp_(x, x, 0.1), costs.foreach_lerp_(A2, *[[VIEW] * 50] * 2)),
    "mul": (lambda x, _: torch._foreach_mul_(x, 0.1), costs.foreach_mul_(A2, [VIEW] * 50)),
    "mul by a tensor": (
        lambda x, steps: torch._foreach_mul_(x, steps[0]),
        costs.foreach_mul_(A2, [VIEW] * 50, View((), (), "float32", 4)),
    ),
    "adamw": (
        lambda x, steps: torch._fused_adamw_(
            x,
            x,
            x,
            x,
            [],
            steps,
            lr=1,
            beta1=0,
            beta2=0,
            weight_decay=0,
            eps=1,
            amsgrad=False,
            maximize=False,
        ),
        costs.fused_adamw_(A2, *[[VIEW] * 50] * 4),
    ),
}


@pytest.mark.parametrize(("call", "cost"), LISTS.values(), ids=LISTS)
def test_the_table_has_a_lists_calls(call, cost):
    members, steps = ([torch.empty(shape, device="npu") for _ in range(50)] for shape in (VIEW.shape, ()))
    with dry.log() as log:
        call(members, steps)
    assert len(log) == cost.launches
