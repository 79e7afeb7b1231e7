"""bitsandbytes' operators, sent to our block casts while `ak.enable()` is in force.

The dispatcher takes a kernel for an op that is not defined yet. So nothing here imports bitsandbytes, which
may come earlier, later or never, and may be a release that lacks some of these ops.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from ascend_kernels import _api
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import KeySet
from ascend_kernels._drop_in import bitsandbytes_adam, choice
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import devices
from ascend_kernels._runtime.backend import thread_state

# Notes a call by its name in `ak.stats()`, with the reason for passing it on, or None if it was served.
Count = Callable[[str, str | None], None]


def _store(out: Tensor, result: Tensor) -> None:
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        raise RuntimeError(
            f"out must be {result.dtype} of shape {list(result.shape)}, "
            f"but is {out.dtype} of shape {list(out.shape)}"
        )
    _api.assign(out, result)


def _dequantize_4bit_out(
    packed: Tensor,
    absmax: Tensor,
    blocksize: int,
    quant_type: str,
    shape: Sequence[int],
    dtype: torch.dtype,
    out: Tensor,
) -> None:
    _store(out, _api.dequantize_4bit(packed, absmax, blocksize, quant_type, shape, dtype))


def _dequantize_blockwise_out(
    codes: Tensor, absmax: Tensor, code: Tensor, blocksize: int, dtype: torch.dtype, out: Tensor
) -> None:
    _store(out, _api.dequantize_blockwise(codes, absmax, code, blocksize, dtype))


def _gemm_4bit(
    x: Tensor,
    packed: Tensor,
    shape: Sequence[int],
    absmax: Tensor,
    blocksize: int,
    quant_type: str,
    bias: Tensor | None = None,
    absmax_codes: Tensor | None = None,
    nested_code: Tensor | None = None,
    nested_offset: Tensor | None = None,
) -> Tensor:
    """A layer's forward pass. bitsandbytes' generic form takes two more launches for nested scales."""
    nested = {}
    if absmax_codes is not None:
        nested = {"nested_absmax": absmax, "nested_code": nested_code, "nested_offset": nested_offset}
        absmax = absmax_codes
    weight = _api.dequantize_4bit(packed, absmax, blocksize, quant_type, shape, x.dtype, **nested)
    return torch.nn.functional.linear(x, weight, bias)


# By a layer's table of 16 values. Reading one waits for the device, so each is read once.
_quant_types = WeakTensorKeyDictionary()


def _gemv_4bit(
    x: Tensor, packed: Tensor, shape: Sequence[int], absmax: Tensor, code: Tensor, blocksize: int
) -> Tensor:
    """A layer's forward pass for one token, before bitsandbytes 0.50."""
    if x.is_cpu:
        raise Refusal(RuntimeError, "bitsandbytes may have reordered these weights for the CPU")
    if code not in _quant_types:
        _quant_types[code] = "fp4" if code[1] > 0 else "nf4"
    return _gemm_4bit(x, packed, shape, absmax, blocksize, _quant_types[code])


class _Replacement(NamedTuple):
    name: str  # in `ops=` and `ak.stats()`
    run: Callable[..., Any]  # takes the op's arguments, in its order


# By the op's name in `torch.ops.bitsandbytes`.
_REPLACEMENTS = {
    "quantize_4bit": _Replacement("quantize_4bit", _api.quantize_4bit),
    "dequantize_4bit": _Replacement("dequantize_4bit", _api.dequantize_4bit),
    "dequantize_4bit.out": _Replacement("dequantize_4bit", _dequantize_4bit_out),
    "gemm_4bit": _Replacement("dequantize_4bit", _gemm_4bit),
    "gemv_4bit": _Replacement("dequantize_4bit", _gemv_4bit),
    "quantize_blockwise": _Replacement("quantize_blockwise", _api.quantize_blockwise),
    "dequantize_blockwise": _Replacement("dequantize_blockwise", _api.dequantize_blockwise),
    "dequantize_blockwise.out": _Replacement("dequantize_blockwise", _dequantize_blockwise_out),
    "optimizer_update_8bit_blockwise": _Replacement(
        "optimizer_update_8bit_blockwise", bitsandbytes_adam.step
    ),
}
NAMES = tuple(dict.fromkeys(each.name for each in _REPLACEMENTS.values()))


def _defined_op(op_name: str) -> Any:
    packet, _, overload = op_name.partition(".")
    return getattr(getattr(torch.ops.bitsandbytes, packet, None), overload or "default", None)


def _kernel(op_name: str, device: str, named: bool, count: Count) -> Callable[..., Any]:
    name, run = _REPLACEMENTS[op_name]
    our_keys = internals.bits_of("BackendSelect", devices.BACKEND_KEYS[device])

    def kernel(keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
        if internals.key_bits(keyset) != our_keys:
            reason = choice.OTHER_DEVICE
        elif device == "cpu" and not named and thread_state.simulation is None:
            reason = choice.NO_GAIN  # bitsandbytes has CPU kernels of its own.
        elif kwargs or len(args) > run.__code__.co_argcount:
            reason = choice.UNSUPPORTED  # an argument that a later release has added
        else:
            try:
                result = run(*args)
            except Exception as error:
                # Our ops raise PyTorch's types of error in place of a Refusal.
                if not isinstance(error, Refusal) and not isinstance(error.__context__, Refusal):
                    raise
                reason = choice.UNSUPPORTED
            else:
                count(name, None)
                return result
        count(name, reason)
        return internals.call_backend(_defined_op(op_name), keyset, *args, **kwargs)

    return internals.hide_from_dynamo(kernel)


_libraries: list[torch.library.Library] = []  # A library's kernels are registered for as long as it lives.


def serve(ops: frozenset[str], device: str, named: bool, count: Count) -> None:
    """Serve those of NAMES that are in `ops`, and no others. `named` says that the user listed them."""
    _libraries.clear()
    internals.forget_traced_kernels(filter(None, map(_defined_op, _REPLACEMENTS)))
    _libraries.append(torch.library.Library("bitsandbytes", "IMPL"))
    for op_name, replacement in _REPLACEMENTS.items():
        if replacement.name in ops:
            kernel = _kernel(op_name, device, named, count)
            _libraries[0].impl(op_name, kernel, "BackendSelect", with_keyset=True)
