"""The ops on `npu` tensors. test_torch_npu.py runs this file in a process that has the stand-in runtime.

The stand-in has no built-in operator but copies, so inputs are made, and results compared, on the CPU.
"""

import contextlib
import ctypes
import gc
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch_npu

import ascend_kernels as ak
from ascend_kernels._runtime import npu
from torch_integration.test_docs import run_section

runtime = ctypes.CDLL("libascendcl.so")


def values(*shape, start=0):
    return torch.arange(start, start + torch.Size(shape).numel(), dtype=torch.float32).view(shape)


def assert_equal(actual, expected):
    assert actual.device.type == "npu"
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0)


@pytest.fixture(scope="module", autouse=True)
def _warm_up():
    # The first task on a device is run synchronously, which would hide a fault in the ordering.
    for device in ("npu:1", "npu:0"):
        ak.roll(values(4).to(device), 1).cpu()


@contextlib.contextmanager
def queue_held_at_next_copy():
    """Stop the queue's thread at its next copy. Waiting for the queue meanwhile hangs, and times out."""
    runtime.stand_in_hold_copies(os.environ["TASK_QUEUE_ENABLE"] != "0")
    try:
        yield
    finally:
        runtime.stand_in_hold_copies(False)


def first_of(tensors, _):
    return tensors[0]


def through_4_bits(x, *_):
    return ak.dequantize_4bit(*ak.quantize_4bit(x, 64, "nf4", torch.uint8), 64, "nf4", x.shape, x.dtype)


# Ours and PyTorch's, of (x, y, mask, 0-d value).
OPS = {
    "assign": (lambda x, y, m, v: ak.assign(x, y[0]), lambda x, y, m, v: x.copy_(y[0])),
    "assign 0-d": (lambda x, y, m, v: ak.assign(x.t(), v), lambda x, y, m, v: x.t().fill_(v)),
    "assign_sub": (lambda x, y, m, v: ak.assign_sub(x, y, alpha=2), lambda x, y, m, v: x.sub_(y, alpha=2)),
    "cast": (lambda x, y, m, v: ak.cast(x.t(), torch.bfloat16), lambda x, y, m, v: x.t().bfloat16()),
    "masked_fill": (lambda x, y, m, v: ak.masked_fill(x, m, v), lambda x, y, m, v: x.masked_fill(m, v)),
    "masked_fill_": (lambda x, y, m, v: ak.masked_fill_(x, m, -1), lambda x, y, m, v: x.masked_fill_(m, -1)),
    "roll": (lambda x, y, m, v: ak.roll(x, (2, -5), (0, 1)), lambda x, y, m, v: x.roll((2, -5), (0, 1))),
    "4 bits": (through_4_bits, through_4_bits),  # tests/ops holds the CPU's result to bitsandbytes'
    "foreach_assign": (
        lambda x, y, m, v: first_of([x], ak.foreach_assign([x[:9], x[9:]], [y[-9:], y[:-9]])),
        lambda x, y, m, v: x.copy_(y.roll(9, 0)),
    ),
    "foreach_assign_sub": (
        lambda x, y, m, v: first_of([x], ak.foreach_assign_sub([x[:9], x[9:]], [y[-9:], y[:-9]])),
        lambda x, y, m, v: x.sub_(y.roll(9, 0)),
    ),
}
each_op = pytest.mark.parametrize(("ours", "pytorch"), OPS.values(), ids=OPS)


def operands(start=0):
    x = values(70, 301, start=start)
    return x, x.flip(0) * 3, x % 3 == 0, torch.tensor(start - 0.5)


def test_the_chip_is_the_devices():
    chip = npu.backend_for(0).chip
    assert (chip.name, chip.cores) == (os.environ["STAND_IN_SOC"], int(os.environ["STAND_IN_CORES"]))
    assert chip.buffer_bytes == (253952 if "950" in chip.name else 188416)


@each_op
def test_an_op_follows_queued_work_and_waits_for_nothing(ours, pytorch):
    sources = [tensor.npu() for tensor in operands(start=7)]
    inputs = [tensor.npu() for tensor in operands()]
    pinned = operands(start=7)[0].pin_memory()
    waits = runtime.stand_in_waits()
    with queue_held_at_next_copy():
        inputs[0].copy_(pinned, non_blocking=True)
        for tensor, source in zip(inputs[1:], sources[1:], strict=True):
            tensor.copy_(source)
        result = ours(*inputs)
        follower = result.clone()
    assert runtime.stand_in_waits() == waits
    assert_equal(follower, pytorch(*operands(start=7)))


@each_op
def test_a_second_device(ours, pytorch):
    result = ours(*(tensor.to("npu:1") for tensor in operands()))
    assert torch.npu.current_device() == 0
    assert result.device == torch.device("npu:1")
    assert_equal(result, pytorch(*operands()))


@each_op
def test_graph_replay_reads_the_devices_new_values(ours, pytorch):
    inputs = [tensor.npu() for tensor in operands()]
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result = ours(*inputs)
    for start in (5, 11):
        for tensor, source in zip(inputs, operands(start), strict=True):
            tensor.copy_(source)
        graph.replay()
        assert_equal(result, pytorch(*operands(start)))


def test_a_captured_graph_follows_a_schedule_and_waits_for_nothing():
    def step(weights, gradients, rate, seed):
        ak.foreach_assign_sub(weights, gradients, alpha=rate, rounding_seed=seed)
        ak.assign_sub(weights[0].t(), gradients[0][:, 0], alpha=rate)
        ak.assign_sub(seed, -1)

    gradients = [values(70, 30) / 999, values(500, start=3) / 77]
    expected = [torch.ones_like(each, dtype=torch.bfloat16) for each in gradients]
    weights, on_device = ([each.npu() for each in tensors] for tensors in (expected, gradients))
    rate, seed = torch.tensor(0.0).npu(), torch.tensor(0).npu()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        step(weights, on_device, rate, seed)
    schedule, waits = [0.1, 0.03, 0.002], runtime.stand_in_waits()
    for scheduled in schedule:
        ak.assign(rate, scheduled)
        graph.replay()
    assert runtime.stand_in_waits() == waits
    for number, scheduled in enumerate(schedule):
        step(expected, gradients, scheduled, torch.tensor(number))
    for actual, wanted in zip(weights, expected, strict=True):
        assert_equal(actual, wanted)


def test_the_recipe_for_graph_capture():
    run_section("training.md", "Capturing a step in a graph")


@pytest.mark.parametrize("device", ["npu", "cpu"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_tensor_alpha_and_seed_wait_for_nothing(device, dtype):
    x, y = values(9, 31).bfloat16(), values(9, 31, start=5)
    on_device = [x.npu(), y.npu(), torch.tensor(0.25, dtype=dtype).to(device), torch.tensor(3).to(device)]
    waits = runtime.stand_in_waits()
    for _ in range(2):
        ak.assign_sub(*on_device[:2], alpha=on_device[2], rounding_seed=on_device[3])
        ak.assign_sub(x, y, alpha=0.25, rounding_seed=3)
    assert runtime.stand_in_waits() == waits
    assert_equal(on_device[0], x)
    assert torch.equal(ak.assign_sub(values(3), values(3), alpha=on_device[2]), values(3) * 0.75)


@pytest.mark.parametrize("order", [(0, 3, 1, 2), (3, 1, 2, 0)], ids=["channels last", "transposed"])
def test_results_have_the_strides_that_they_have_on_the_cpu(order):
    x = values(2, 3, 4, 5)
    for op in (
        lambda x: ak.cast(x, torch.float16),
        lambda x: ak.roll(x, 1, 2),
        lambda x: ak.masked_fill(x, torch.tensor([True]).to(x.device), 1),
    ):
        actual, expected = op(x.npu().permute(order)), op(x.permute(order))
        assert actual.stride() == expected.stride()
        assert_equal(actual, expected)


def test_a_conjugated_or_negated_view_is_not_copied_first():
    x = torch.complex(values(9), values(9, start=20))
    assert_equal(ak.roll(x.npu().conj(), 1), x.conj().roll(1))
    assert_equal(ak.cast(x.npu().conj().imag, torch.float16), -x.imag.half())


def test_a_side_stream():
    x = values(999).npu()
    side = torch.npu.Stream()
    with torch.npu.stream(side):
        ak.assign_sub(x, 1)
    assert_equal(x, values(999))  # That waited for the default stream alone.
    torch.npu.current_stream().wait_stream(side)
    assert_equal(x, values(999) - 1)


@pytest.mark.parametrize("device", ["npu:0", "npu:1"])
def test_backward(device):
    x, gradient, mask, _ = operands()
    ours, theirs = x.to(device).requires_grad_(), x.requires_grad_()
    result = ak.cast(ak.masked_fill(ak.roll(ours, 3, 1), mask.to(device), 2.0), torch.bfloat16)
    result.backward(gradient.bfloat16().to(device))
    theirs.roll(3, 1).masked_fill(mask, 2.0).bfloat16().backward(gradient.bfloat16())
    assert_equal(ours.grad, theirs.grad)


def test_new_threads_on_both_devices():
    def work(x):
        for _ in range(50):
            ak.assign_sub(x, 1)
        return x

    inputs = [values(99, start=i).to(f"npu:{i % 2}") for i in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for i, result in enumerate(pool.map(work, inputs)):
            assert_equal(result, values(99, start=i - 50))


def test_a_queued_launch_holds_no_tensor():
    x, pinned = values(999).npu(), values(999, start=1).pin_memory()
    gc.collect()
    with queue_held_at_next_copy():
        x.copy_(pinned, non_blocking=True)
        result = ak.roll(x, 1)
        tensor, allocated = weakref.ref(x), torch.npu.memory_allocated()
        del x
        assert tensor() is None
        assert torch.npu.memory_allocated() < allocated
    assert_equal(result, pinned.roll(1))


def test_a_flood_of_calls():
    # More than the queue's 4096 entries, behind a held copy. No other thread gets the GIL unasked.
    calls, interval = 6000, sys.getswitchinterval()
    x, pinned = values(61).npu(), values(61).pin_memory()
    release = threading.Timer(1, runtime.stand_in_hold_copies, [False])
    sys.setswitchinterval(1000)
    try:
        with queue_held_at_next_copy():
            release.start()
            x.copy_(pinned, non_blocking=True)
            for _ in range(calls):
                x = ak.roll(x, 1)
    finally:
        sys.setswitchinterval(interval)
        release.cancel()
    assert_equal(x, values(61).roll(calls))


@pytest.mark.parametrize("device", ["npu:0", "npu:1"])
def test_enable_takes_over_the_built_ins(device):
    def step(x, y, mask):
        y.sub_(x, alpha=2).sub_(3).masked_fill_(mask[0], 2)
        result = torch.roll(x.requires_grad_(), 3, 1).masked_fill(mask, 1)
        result.backward(y)
        return result.detach(), x.grad

    on_device = [tensor.to(device) for tensor in operands()[:3]]
    before = runtime.stand_in_launches()
    with ak.enable():
        results = step(*on_device)
    for actual, expected in zip(results, step(*operands()[:3]), strict=True):
        assert_equal(actual, expected)
    assert runtime.stand_in_launches() - before == 7


def test_enable_leaves_the_rest_to_the_built_ins():
    def calls():
        torch.npu.synchronize()
        return ctypes.CDLL("libopapi.so").stand_in_built_in_calls()

    x, before = values(9).npu(), calls()
    with ak.enable():
        with ak.simulate("Ascend910B2") as run:
            assert values(9).roll(1)[0] == 8
        assert not run.launches
        x.roll(1)
        assert calls() == before
        values(9).double().npu().sub_(values(9).double().npu())
        assert calls() == before + 1
    x.roll(1)
    assert calls() == before + 2


def test_a_private_format_is_refused():
    if "950" in os.environ["STAND_IN_SOC"]:
        pytest.skip("torch_npu makes no private format on a 950")
    torch.npu.config.allow_internal_format = True
    private = torch_npu.empty_with_format((32, 32), dtype=torch.float32, device="npu", acl_format=29)
    plain = values(32, 32).npu()
    for call in (
        lambda: ak.roll(private, 1),
        lambda: ak.assign(plain, private),
        lambda: ak.foreach_assign([plain[:1], private], [plain[1:2], plain[2]]),
    ):
        with pytest.raises(NotImplementedError, match=r"private NPU format 29.*npu_format_cast"):
            call()
    assert_equal(plain, values(32, 32))


@pytest.mark.parametrize("devices", [("npu:0", "cpu"), ("cpu", "npu:0"), ("npu:0", "npu:1")], ids="-".join)
@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda x, y, m: ak.assign(x, y), "assign: .* value"),
        (lambda x, y, m: ak.assign_sub(x, y), "assign_sub: .* value"),
        (lambda x, y, m: ak.masked_fill(x, m, 1), "masked_fill: .* mask"),
        (lambda x, y, m: ak.masked_fill_(x, m, 1), "masked_fill_: .* mask"),
        (lambda x, y, m: ak.foreach_assign([x[:2], x[2:4]], [x[4:6], y[:2]]), r"assign: .* values\[1\]"),
        (lambda x, y, m: ak.foreach_assign_sub([x[:2], x[2:4]], [x[4:6], y[:2]]), r"sub: .* values\[1\]"),
    ],
)
def test_mixed_devices_are_refused(devices, call, argument):
    own, other = devices
    x = values(8).to(own)
    with pytest.raises(RuntimeError, match=f"{argument} is on {other}, not {own}"):
        call(x, values(8, start=9).to(other), (values(8) > 2).to(other))
    assert torch.equal(x.cpu(), values(8))


def test_a_0d_cpu_value_may_stand_beside_npu_tensors():
    x, y, mask, value = operands()
    on_device = [tensor.npu() for tensor in (x, y, mask)]
    before = runtime.stand_in_waits()
    filled = ak.assign(on_device[1], value.double())
    masked = ak.masked_fill(ak.assign_sub(on_device[0], value), on_device[2], value)
    assert runtime.stand_in_waits() == before
    assert_equal(filled, y.fill_(value))
    assert_equal(masked, x.sub_(value).masked_fill(mask, value))


def test_a_list_on_two_devices_is_refused():
    first, second = values(8).to("npu:0"), values(8).to("npu:1")
    with pytest.raises(RuntimeError, match=r"vars\[1\] is on npu:1, not npu:0"):
        ak.foreach_assign_sub([first, second], [first.clone(), second.clone()])
    assert_equal(first, values(8))


def test_a_devices_core_limit_is_honoured():
    if not hasattr(torch.npu, "set_device_limit"):
        pytest.skip("this torch_npu has no device limits")

    def cores_used(device):
        assert_equal(ak.roll(values(512, 1024).to(device), 1), values(512, 1024).roll(1))
        return runtime.stand_in_last_block_dim()

    unlimited = cores_used("npu:1")
    torch.npu.set_device_limit(1, vector_num=2)
    try:
        assert cores_used("npu:1") == 2 < unlimited == cores_used("npu:0")
    finally:
        runtime.aclrtSetDeviceResLimit(1, 1, 0)  # Older releases of torch_npu set it only once.
    assert cores_used("npu:1") == unlimited


def test_a_streams_core_limit_is_honoured():
    if not hasattr(torch.npu, "set_stream_limit"):
        pytest.skip("this torch_npu has no stream limits")
    x, limited = values(512, 1024).npu(), torch.npu.Stream()
    torch.npu.synchronize()

    def cores_used():
        assert_equal(ak.roll(x, 1), values(512, 1024).roll(1))
        return runtime.stand_in_last_block_dim()

    unlimited = cores_used()
    torch.npu.set_stream_limit(limited, vector_num=3)
    with torch.npu.stream(limited):
        assert cores_used() == cores_used() == 3 < unlimited
    assert cores_used() == unlimited
    torch.npu.reset_stream_limit(limited)
    with torch.npu.stream(limited):
        assert cores_used() == unlimited


def test_every_failing_launch_is_an_error():
    if os.environ["TASK_QUEUE_ENABLE"] != "0":
        pytest.skip("torch_npu's queue stops for good at the first failure")
    x = values(8).npu()
    runtime.stand_in_fail_launches(True)
    try:
        for _ in range(3):
            with pytest.raises(RuntimeError, match="ascend_kernels_assign_sub"):
                ak.assign_sub(x, 1)
    finally:
        runtime.stand_in_fail_launches(False)
    assert_equal(ak.assign_sub(x, 1), values(8) - 1)


def test_the_drop_in_follows_a_changing_length():
    with ak.enable():
        ak.stats(reset=True)
        for rows in (3, 5, 700, 4):
            x, y = values(rows, 33), values(rows, 33, start=9)
            on_device = x.npu().sub_(y.npu(), alpha=2).masked_fill((y % 3 == 0).npu(), 7)
            assert_equal(on_device, (x - 2 * y).masked_fill(y % 3 == 0, 7))
        assert (ak.stats()["sub_"].served, ak.stats()["masked_fill"].served) == (4, 4)
