"""bitsandbytes' 8-bit Adam step, on its own state: dequantise the moments, take our AdamW step, quantise."""

import torch
from torch import Tensor

from ascend_kernels import _api
from ascend_kernels._refusal import Refusal

_BLOCK = 256
# A large parameter takes its step in pieces of this many elements, which keeps the temporaries under 256 MB.
_PIECE = 1 << 24


def step(
    optimizer_name: str,
    grad: Tensor,
    param: Tensor,
    codes1: Tensor,
    codes2: Tensor | None,
    beta1: float,
    beta2: float,
    beta3: float,
    alpha: float,
    eps: float,
    step_number: int,
    lr: float,
    code1: Tensor,
    code2: Tensor | None,
    absmax1: Tensor,
    absmax2: Tensor | None,
    weight_decay: float,
    gnorm_scale: float,
    skip_zeros: bool = False,
) -> None:
    """Do `optimizer_update_8bit_blockwise`. A name that ends in 1 or 2 belongs to that moment."""
    if optimizer_name != "adam" or skip_zeros or codes2 is None or code2 is None or absmax2 is None:
        raise Refusal(RuntimeError, "only plain Adam is served")
    elementwise, count = (param.detach(), grad.detach(), codes1, codes2), param.numel()
    # The pieces differ only in length, so after this, a refusal comes before anything is written.
    if not all(each.is_contiguous() and each.numel() == count for each in elementwise):
        raise Refusal(RuntimeError, "the tensors must be contiguous, and of one size")
    if not absmax1.shape == absmax2.shape == (-(-count // _BLOCK),):
        raise Refusal(RuntimeError, "there must be a scale for each block")

    steps = [_api.assign(absmax1.new_empty(()), step_number)]
    # A second moment that was rounded to zero is read as the least above it. Beside a first moment that was
    # not, it would give steps of thousands of times the learning rate.
    positive_code2 = torch.maximum(code2, code2[1])
    columns = [each.view(-1).split(_PIECE) for each in elementwise]
    columns += [each.split(_PIECE // _BLOCK) for each in (absmax1, absmax2)]
    for param, grad, codes1, codes2, absmax1, absmax2 in zip(*columns, strict=True):
        # One infinite moment would become its block's scale, and spoil the other 255.
        grad = torch.nan_to_num(grad if gnorm_scale == 1 else grad * gnorm_scale, 0, 0, 0)
        moment1 = _api.dequantize_blockwise(codes1, absmax1, code1, _BLOCK, torch.float32)
        moment2 = _api.dequantize_blockwise(codes2, absmax2, positive_code2, _BLOCK, torch.float32)
        _api.foreach_adamw(
            *([param], [grad], [moment1], [moment2], steps),
            lr=lr,
            beta1=beta1,
            beta2=beta2,
            eps=eps,
            weight_decay=weight_decay,
        )
        new_codes1, new_absmax1 = _api.quantize_blockwise(moment1, code1, _BLOCK)
        new_codes2, new_absmax2 = _api.quantize_blockwise(moment2, code2, _BLOCK)
        _api.foreach_assign([codes1, codes2], [new_codes1, new_codes2])
        _api.foreach_assign([absmax1, absmax2], [new_absmax1, new_absmax2])
