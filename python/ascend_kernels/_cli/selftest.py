"""Check every kernel variant against PyTorch's CPU result, and print a report for a bug."""

import argparse
import importlib.util
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._cases import pytorch_features
from ascend_kernels._cases.case import Case
from ascend_kernels._cli import chip_state, info

_SHOWN_FAILURES = 10
_INTEGER_OF_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, npu or npu:N (default: npu on an Ascend host, else cpu)")


def main(args: argparse.Namespace) -> int:
    found = info.examine()
    print(found)
    name = (args.device or ("npu" if found.expects_npu else "cpu")).lower()
    if name.startswith("npu") and not importlib.util.find_spec("torch_npu"):
        print(f"\nFAILED: cannot use device {name!r}: {info.missing_torch_npu()}")
        return 1
    try:
        device = torch.device(name)
        torch.empty(1, dtype=torch.uint8).to(device).cpu()
    except Exception as error:  # The type depends on the device.
        print(f"\nFAILED: cannot use device {name!r}: {info.first_line(error)}")
        return 1
    print(f"\nChecking the kernels on {device}")
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On a busy host, OpenMP's threads would spend minutes waiting for each other.
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "ComplexHalf|.*imaginary part")
            failures = sum(_check_kernel(kernel, cases(), device) for kernel, cases in _groups().items())
    finally:
        torch.set_num_threads(threads)
    print(f"\nFAILED on {device}: {failures} cases" if failures else f"\nPASSED on {device}")
    return 1 if failures else 0


def _groups() -> dict[str, Callable[[], Iterable[Case]]]:
    own = {name: operator.cases for name, operator in sorted(OPERATORS.items()) if operator.cases}
    return own | {"after other kernels": chip_state.cases, "PyTorch's features": pytorch_features.cases}


def _check_kernel(kernel: str, cases: Iterable[Case], device: torch.device) -> int:
    # Printed first, so that a hang or a crash leaves the kernel's name behind.
    print(f"{kernel:<20} ", end="", flush=True)
    outcomes = [(case.name, _check(case, device)) for case in cases]
    failures = [f"    {name}: {fault}" for name, fault in outcomes if fault]
    print(
        f"{len(outcomes) - len(failures)} of {len(outcomes)} cases pass",
        *failures[:_SHOWN_FAILURES],
        sep="\n",
    )
    if len(failures) > _SHOWN_FAILURES:
        print(f"    and {len(failures) - _SHOWN_FAILURES} more")
    return len(failures)


def _check(case: Case, device: torch.device) -> str | None:
    """Return what is wrong, if anything. Whole storages are compared, so a stray write shows."""
    cpu = torch.device("cpu")
    expected_inputs = [_copy(tensor, cpu) for tensor in case.inputs]
    expected = case.pytorch(*expected_inputs)
    try:
        inputs = [_copy(tensor, device) for tensor in case.inputs]
        result = case.ours(*inputs)
        results = [_copy(tensor, cpu) for tensor in _as_tuple(result)]
        inputs = [_copy(tensor, cpu) for tensor in inputs]
    except Exception as error:  # A report is wanted whatever the runtime raises.
        return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    for index, result in enumerate(results):
        if fault := _wrong_result(result, _as_tuple(expected)[index]):
            return f"the result {fault}" if len(results) == 1 else f"result {index} {fault}"
    for index, (actual, wanted) in enumerate(zip(inputs, expected_inputs, strict=True)):
        if fault := _difference(_storage(actual), _storage(wanted), case.tolerant):
            return f"the memory of argument {index} {fault}"
    return None


def _as_tuple(result: Any) -> tuple[torch.Tensor, ...]:
    return () if result is None else result if isinstance(result, tuple) else (result,)


def _wrong_result(result: torch.Tensor, expected: Any) -> str | None:
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return f"is {result.dtype} {list(result.shape)}, not {expected.dtype} {list(expected.shape)}"
    return _difference(result.reshape(-1), expected.reshape(-1))


def _storage(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.as_strided((tensor.untyped_storage().nbytes() // tensor.itemsize,), (1,), 0)


def _copy(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    # Plain bytes travel, so no built-in operator runs on the device, whatever the dtype or the strides.
    moved = _storage(tensor).view(torch.uint8).to(device, copy=True).view(tensor.dtype)
    return moved.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _difference(actual: torch.Tensor, expected: torch.Tensor, tolerant: bool = False) -> str | None:
    if expected.is_complex():
        actual, expected = (t.contiguous().view(t.dtype.to_real()) for t in (actual, expected))
    bits = _INTEGER_OF_WIDTH[expected.itemsize]
    wrong = actual.view(bits) != expected.view(bits)
    if wrong.any() and expected.is_floating_point():
        wrong &= ~(actual.float().isnan() & expected.float().isnan())
    if tolerant and expected.is_floating_point():
        # One place of a 16-bit float, which may have been rounded either way.
        tolerance = max(torch.finfo(expected.dtype).eps, 2e-6)
        wrong &= ~torch.isclose(actual.double(), expected.double(), rtol=tolerance, atol=0)
    if not wrong.any():
        return None
    first = int(wrong.nonzero()[0])
    return (
        f"differs in {int(wrong.sum())} of {len(wrong)} elements; "
        f"element {first} is {actual[first].item()}, not {expected[first].item()}"
    )
