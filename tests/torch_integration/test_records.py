"""What follows from an operator's record."""

import math

import pytest
import torch

from ascend_kernels._calls import call, planning, schema
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling import chips


def test_each_choice_of_number_or_tensor_is_an_overload():
    parameters = schema.parse("Tensor(a!) x, Tensor|Scalar y, *, Scalar|Tensor a=1, Scalar? b=None")
    assert {each.name: schema.text(each.parameters) for each in schema.overloads(parameters)} == {
        "default": "Tensor(a!) x, Tensor y, *, Scalar a=1, Scalar? b=None",
        "tensor_a": "Tensor(a!) x, Tensor y, Tensor a, *, Scalar? b=None",
        "Scalar": "Tensor(a!) x, Scalar y, *, Scalar a=1, Scalar? b=None",
        "Scalar_tensor_a": "Tensor(a!) x, Scalar y, Tensor a, *, Scalar? b=None",
    }


@pytest.mark.parametrize(
    "chip", [chips.find("a2"), chips.find("950"), chips.host(2)], ids=lambda chip: chip.name
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int64], ids=str)
def test_resizing_a_call_gives_the_plan_of_that_size(chip, dtype):
    def calls(*shape):
        x, y, mask = (
            torch.empty(shape, dtype=each, device="meta") for each in (dtype, torch.int16, torch.bool)
        )
        number = x.new_empty(())
        arguments = [
            *(("assign", x, value) for value in (x, y, number, 2)),
            *(("assign_sub", x, value, alpha) for value in (x, y, 2) for alpha in (1, 3)),
            *(("cast", x, result) for result in (dtype, torch.float16, torch.float64)),
            *((name, x, mask, value) for name in ("masked_fill", "masked_fill_") for value in (number, 2)),
        ]
        if dtype.is_floating_point:
            arguments += [("assign_lerp", x, x, 0.1), ("cast", x, torch.bfloat16, 7)]
        for name, *args in arguments:
            operator = OPERATORS[name]
            yield planning.prepare(operator, chip, planning.describe(operator, operator.bind(*args)))

    for shape in [(2,), (3, 1, 5), (4096, 64), (1 << 27, 3)]:
        for similar, direct in zip(calls(8, 6), calls(*shape), strict=True):
            (launch,) = direct.launches
            assert similar.resize(math.prod(shape)).plan == launch.prepared.plan
            assert similar.launches[0][1:] == launch[1:]


def test_bad_input_is_a_refusal_and_a_failure_is_not(monkeypatch):
    x = torch.arange(6.0)
    for arguments in ((x, x[:2]), (x[1:], x[:-1]), (x, 1e39), (x.to_sparse(), 1)):
        with pytest.raises(Refusal):
            call.run(OPERATORS["assign"], *arguments)

    def fail(*_):
        raise RuntimeError("the launch failed")

    monkeypatch.setattr(call.backend.Backend, "launch", fail)
    with pytest.raises(RuntimeError, match="the launch failed"):
        call.run(OPERATORS["assign"], x, 1)
