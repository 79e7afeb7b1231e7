"""Cases for foreach_adamw_8bit. Their betas leave float32 exact, so the codes are compared bit for bit."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ascend_kernels import _moment_codes
from ascend_kernels._cases import adamw
from ascend_kernels._cases.case import Case, ops, values

_BETA1, _BETA2, _EPS = 0.75, 1 - 2**-6, 1e-6
# The parameter's, the gradient's, and the seed.
VARIANTS = (
    (torch.float16, torch.float16, 5),
    (torch.bfloat16, torch.bfloat16, None),
    (torch.bfloat16, torch.bfloat16, 5),
    (torch.float32, torch.bfloat16, 5),
    (torch.float32, torch.float32, 5),
)


def _step_as_defined(member: Sequence[Tensor], lr: float, weight_decay: float, seed: int | None) -> None:
    """One step as docs/reference.md defines it."""
    param, grad, *state, step = member
    scales, row_length = state[2], math.prod(param.shape[state[2].dim() - 1 :])

    def in_blocks(tensor: Tensor) -> Tensor:
        rows = tensor.float().reshape(-1, row_length)
        return torch.nn.functional.pad(rows, (0, -row_length % _moment_codes.BLOCK)).view(scales.numel(), -1)

    def store(tensor: Tensor, blocks: Tensor) -> None:
        tensor.copy_(
            blocks.view(-1, scales.shape[-1] * _moment_codes.BLOCK)[:, :row_length].reshape(tensor.shape)
        )

    p, g, m, v = map(in_blocks, (param, grad, *_moment_codes.decode(*state)))
    m, v = _BETA1 * m + (1 - _BETA1) * g, _BETA2 * v + (g * (1 - _BETA2) ** 0.5) ** 2
    hashes = adamw.hashes(v, seed or 0, int(step))
    _, m_draw, p_draw = adamw.draws(hashes)

    second = v.view(torch.int32) + (hashes >> 12) >> 20
    level = ((second >> 3).remainder(255).amax(1, keepdim=True) - 29 >> 1).clamp(min=0)
    scales.copy_((level + 71).view(scales.shape))
    store(state[1], (second - 16 * level).clamp(8, 0xF8).minimum(second))
    first = m.abs().view(torch.int32) + (m_draw << 5) >> 21
    store(state[0], (first - 4 * (level + 56)).clamp(0, 0x7B) + 0x80 * m.signbit())

    update = m.double() / (1 - _BETA1**step) / ((v.double() / (1 - _BETA2**step)).sqrt() + _EPS)
    p = ((1 - lr * weight_decay) * p - lr * update).float()
    rounds = seed is not None and param.dtype == torch.bfloat16
    store(param, adamw.rounded_with(p, p_draw) if rounds else p)


def _member(dtypes: Sequence[torch.dtype], shape: tuple[int, ...], row_dims: int, step: int) -> list[Tensor]:
    sizes = torch.randn(shape).mul_(3).exp_().clamp_(max=1e3)
    param, grad = (
        values(dtypes[0], shape).uniform_(4.5, 6),
        values(dtypes[1], shape).copy_(sizes * torch.randn(shape)),
    )
    exp_avg = sizes * torch.rand(shape).sub_(0.5)
    for tensor in grad, exp_avg, sizes:
        tensor.view(-1)[3:40] = 0
    grad.view(-1)[:2] = torch.tensor([math.inf, -math.inf])
    state = _moment_codes.encode(exp_avg, sizes**2, _moment_codes.shape_of_rows(shape, row_dims))
    state_in_storages = [values(torch.uint8, tuple(each.shape)).copy_(each) for each in state]
    return [param, grad, *state_in_storages, torch.tensor(float(step))]


def case(
    variant: tuple[torch.dtype, torch.dtype, int | None],
    shapes: Sequence[tuple[int, ...]],
    row_dims: int = 0,
    only_decays: bool = False,
) -> Case:
    """With `only_decays` the update is too small to show, so the parameter too is compared bit for bit."""
    *dtypes, seed = variant
    lr, weight_decay = (2**-60, 2**50) if only_decays else (0.25, 0.1)
    settings = {"lr": lr, "weight_decay": weight_decay, "beta1": _BETA1, "beta2": _BETA2, "eps": _EPS}

    def ours(*members: Tensor) -> None:
        ops.foreach_adamw_8bit(*(members[first::6] for first in range(6)), **settings, rounding_seed=seed)

    def defined(*members: Tensor) -> None:
        for first in range(0, len(members), 6):
            _step_as_defined(members[first : first + 6], lr, weight_decay, seed)

    members = [_member(variant[:2], shape, row_dims, 3 + index**2) for index, shape in enumerate(shapes)]
    name = f"{', '.join(map(str, dtypes))}, seed {seed}, {list(shapes[0])} in a list of {len(shapes)}"
    return Case(name, tuple(each for own in members for each in own), ours, defined, tolerant=not only_decays)


def cases() -> Iterator[Case]:
    for variant in VARIANTS:
        # One member, a few and many each have an entry.
        for count in 1, 3, 10:
            yield case(variant, [(9001,), *((3 + 37 * index**2,) for index in range(1, count))])
    yield case(VARIANTS[2], [(700, 1024), (3, 48)], row_dims=1, only_decays=True)
    yield case(VARIANTS[2], [(131, 257), (9, 257)], row_dims=1, only_decays=True)
