"""Bad input raises PyTorch's exception type, names its cause, and writes nothing."""

import math

import pytest
import torch
from torch.utils._pytree import tree_leaves

import ascend_kernels as ak
from targets import storage_bytes
from tensors import make, values

f16, f32, i8 = torch.float16, torch.float32, torch.int8
X, Y = values((4, 6), f32), values((4, 6), f32, seed=1)
SQUARE, LINE = values((6, 6), f32), values((24,), f32)
HALF, BYTES, MASK = values((4, 6), f16), make((4, 6), i8), make((4, 6), torch.bool)
FLAGS = make((24,), torch.bool)
EXPANDED = X[:1].expand(4, 6)
OVERLAP = "single memory location"
OVERFLOW = "without overflow"

REFUSED = [
    ("assign", (X, LINE), {}, RuntimeError, r"value of shape \[24\] does not broadcast to ref"),
    ("assign", (X[0], Y[:1]), {}, RuntimeError, "does not broadcast"),
    ("assign", (EXPANDED, Y), {}, RuntimeError, "more than one element of ref"),
    ("assign", (LINE.unfold(0, 6, 3), Y[0]), {}, RuntimeError, "more than one element of ref"),
    ("assign", (LINE[1:], LINE[:-1]), {}, RuntimeError, OVERLAP),
    ("assign", (LINE[2::2], LINE[:-2:2]), {}, RuntimeError, OVERLAP),
    ("assign", (SQUARE, SQUARE.t()), {}, RuntimeError, OVERLAP),
    ("assign", (LINE, LINE.view(f16)[:24]), {}, RuntimeError, OVERLAP),
    ("assign", (BYTES, 128), {}, RuntimeError, f"value 128 .* int8 {OVERFLOW}"),
    ("assign", (BYTES, math.nan), {}, RuntimeError, OVERFLOW),
    ("assign", (X, None), {}, TypeError, "value is None"),
    ("assign_sub", (X, None), {}, TypeError, "value is None"),
    ("masked_fill", (X, MASK, None), {}, TypeError, "value is None"),
    ("masked_fill_", (X, None, 1), {}, TypeError, "mask is None"),
    ("assign", (None, 1), {}, TypeError, "ref is None"),
    ("cast", (None, f16), {}, TypeError, "x is None"),
    ("cast", (X, None), {}, TypeError, "dtype is None"),
    ("cast", (X, 283), {}, TypeError, "dtype must be a torch.dtype, not 283"),
    ("cast", (X, float), {}, TypeError, "dtype must be a torch.dtype"),
    ("roll", (None, 1), {}, TypeError, "x is None"),
    ("assign_sub", (X, Y), {"alpha": None}, TypeError, "alpha is None"),
    ("foreach_assign", ([X, None], [Y, Y]), {}, TypeError, r"refs\[1\] is None"),
    ("foreach_assign_sub", ([X], [None]), {}, TypeError, r"values\[0\] is None"),
    ("foreach_assign_sub", ([X], [1.5]), {}, TypeError, r"values\[0\] is of type float"),
    ("foreach_assign", (X, [Y]), {}, TypeError, "refs must be a list of tensors, not Tensor"),
    ("foreach_assign", ([X], None), {}, TypeError, "values is None"),
    ("assign", (X, 1j), {}, RuntimeError, OVERFLOW),
    ("assign", (X, BYTES.view(torch.float8_e4m3fnuz)), {}, NotImplementedError, "e4m3fnuz.*one of float16"),
    ("assign_sub", (X, LINE), {}, RuntimeError, "does not broadcast to var"),
    ("assign_sub", (EXPANDED, 1), {}, RuntimeError, "more than one element of var"),
    ("assign_sub", (X, X[1]), {}, RuntimeError, OVERLAP),
    ("assign_sub", (X, X[:, :1]), {}, RuntimeError, OVERLAP),
    ("assign_sub", (BYTES, X), {}, RuntimeError, "value is float32, so the result can't be cast"),
    ("assign_sub", (BYTES, 1.5), {}, RuntimeError, "can't be cast"),
    ("assign_sub", (BYTES, 1), {"alpha": 0.5}, RuntimeError, "alpha is float64"),
    ("assign_sub", (BYTES, 1), {"alpha": 300}, RuntimeError, f"alpha 300 .* {OVERFLOW}"),
    ("assign_sub", (X, Y), {"alpha": 1e39}, RuntimeError, OVERFLOW),
    ("assign_sub", (X, MASK), {}, RuntimeError, "bool"),
    ("assign_sub", (X, True), {}, RuntimeError, "bool"),
    ("assign_sub", (X, Y), {"alpha": True}, RuntimeError, "bool"),
    ("assign_sub", (MASK, 1), {}, NotImplementedError, "var has dtype bool"),
    ("assign_sub", (X.double(), Y), {}, NotImplementedError, "var has dtype float64.*one of float16"),
    ("assign_sub", (X, Y), {"alpha": Y[0]}, TypeError, "alpha must be a number, or a 0-d tensor"),
    (
        "assign_sub",
        (X, Y),
        {"rounding_seed": 1},
        RuntimeError,
        "bfloat16 alone, but var has dtype float32",
    ),
    ("assign", (HALF, Y), {"rounding_seed": 1}, RuntimeError, "bfloat16 alone"),
    ("assign", (X.bfloat16(), 3.4e38), {"rounding_seed": 1}, RuntimeError, OVERFLOW),
    ("assign", (X.bfloat16()[:1].expand(4, 6), 1.1), {"rounding_seed": 1}, RuntimeError, OVERLAP),
    ("foreach_assign", ([X.bfloat16(), X], [Y, Y]), {"rounding_seed": 1}, RuntimeError, "bfloat16 alone"),
    ("cast", (X, f16), {"rounding_seed": 1}, RuntimeError, "bfloat16 alone"),
    ("cast", (X, torch.bfloat16), {"rounding_seed": 0.5}, TypeError, "rounding_seed must be an integer"),
    ("cast", (X, torch.bfloat16), {"rounding_seed": Y[0, 0]}, TypeError, "int64 tensor, but is float32"),
    ("cast", (X, torch.float8_e5m2fnuz), {}, NotImplementedError, "the result has dtype float8_e5m2fnuz"),
    ("cast", (X, torch.qint8), {}, NotImplementedError, "qint8"),
    ("cast", (torch._neg_view(BYTES), f32), {}, NotImplementedError, "resolve_neg"),
    ("masked_fill", (X, BYTES, 0), {}, RuntimeError, "mask has dtype int8"),
    ("masked_fill", (X, FLAGS, 0), {}, RuntimeError, r"mask of shape \[24\] does not broadcast"),
    ("masked_fill", (X, MASK, Y[0, :1]), {}, RuntimeError, "value must be a 0-dimensional tensor"),
    ("masked_fill", (HALF, MASK, 65505), {}, RuntimeError, OVERFLOW),
    ("masked_fill", (HALF[:0], MASK[:0], 65505), {}, RuntimeError, OVERFLOW),
    ("masked_fill", (X.bfloat16(), MASK, torch.finfo(f32).min), {}, RuntimeError, OVERFLOW),
    ("masked_fill_", (BYTES, MASK, math.inf), {}, RuntimeError, OVERFLOW),
    ("masked_fill_", (BYTES.view(torch.uint8), MASK, -256), {}, RuntimeError, OVERFLOW),
    ("masked_fill_", (BYTES.view(torch.uint8), MASK, -1.0), {}, RuntimeError, OVERFLOW),
    ("masked_fill_", (X, MASK[None], 0), {}, RuntimeError, "does not broadcast to x"),
    ("masked_fill_", (EXPANDED, MASK, 0), {}, RuntimeError, "more than one element of x"),
    ("masked_fill_", (FLAGS[1:], FLAGS[:-1], True), {}, RuntimeError, OVERLAP),
    ("roll", (X, (), ()), {}, RuntimeError, "`shifts` required"),
    ("roll", (X, (1, 2), 0), {}, RuntimeError, "shifts and dims must align"),
    ("roll", (X, (1, 2)), {}, RuntimeError, "shifts and dims must align"),
    ("roll", (X, 1, 2), {}, IndexError, r"range of \[-2, 1\], but got 2"),
    ("roll", (X[0, 0], 1, 0), {}, IndexError, "no dimensions"),
    ("roll", (BYTES, 1, 0), {"fill": 1000}, RuntimeError, f"fill 1000 .* {OVERFLOW}"),
    ("foreach_assign", ([X, HALF], [Y]), {}, RuntimeError, "same number of tensors, but have 2 and 1"),
    ("foreach_assign", ([], []), {}, RuntimeError, "at least one tensor"),
    ("foreach_assign", ([X, HALF], [Y, LINE]), {}, RuntimeError, r"values\[1\] of shape"),
    ("foreach_assign", ([X, LINE[1:]], [Y, LINE[:-1]]), {}, RuntimeError, r"values\[1\] and of refs\[1\]"),
    ("foreach_assign", ([HALF, EXPANDED], [Y, Y]), {}, RuntimeError, r"element of refs\[1\]"),
    ("foreach_assign_sub", ([X, BYTES], [Y, Y]), {}, RuntimeError, r"values\[1\] is float32"),
    ("foreach_assign_sub", ([X, BYTES], [Y, BYTES]), {"alpha": 0.5}, RuntimeError, "alpha is float64"),
]


@pytest.mark.parametrize(
    ("op", "args", "kwargs", "error", "message"), REFUSED, ids=[row[0] for row in REFUSED]
)
def test_refused(target, op, args, kwargs, error, message):
    placed = target.put(args)
    # The second call finds whatever the first one cached.
    for _ in range(2):
        with target.active(), pytest.raises(error, match=f"^{op}: .*{message}") as raised:
            getattr(ak, op)(*placed, **kwargs)
        assert raised.type is error
    for after, before in zip(tree_leaves(placed), tree_leaves(args), strict=True):
        if isinstance(before, torch.Tensor):
            assert torch.equal(storage_bytes(after).cpu(), storage_bytes(before))


def test_overlap_is_checked_when_the_plan_is_cached(target):
    line, other = target.put((LINE, values((24,), f32)))
    with target.active():
        ak.assign(line[1:], other[:-1])
        with pytest.raises(RuntimeError, match=OVERLAP):
            ak.assign(line[1:], line[:-1])


def test_a_cpu_tensor_value_that_overflows_is_refused(target):
    x, mask = target.put((BYTES, MASK))
    with target.active(), pytest.raises(RuntimeError, match=OVERFLOW):
        ak.masked_fill(x, mask, torch.tensor(128))


# Each puts `odd`, of shape (4, 6), in one position of one op. `good` and `mask` are ordinary.
POSITIONS = {
    "assign ref": lambda odd, good, mask: ak.assign(odd, good),
    "assign ref, number": lambda odd, good, mask: ak.assign(odd, 1),
    "assign value": lambda odd, good, mask: ak.assign(good, odd),
    "assign_sub var": lambda odd, good, mask: ak.assign_sub(odd, good),
    "assign_sub value": lambda odd, good, mask: ak.assign_sub(good, odd),
    "cast": lambda odd, good, mask: ak.cast(odd, f16),
    "masked_fill": lambda odd, good, mask: ak.masked_fill(odd, mask, 1),
    "masked_fill_": lambda odd, good, mask: ak.masked_fill_(odd, mask, 1),
    "roll": lambda odd, good, mask: ak.roll(odd, 1, 0),
    "foreach_assign": lambda odd, good, mask: ak.foreach_assign([good, odd], [ak.roll(good, 1), good]),
    "foreach_assign_sub": lambda odd, good, mask: ak.foreach_assign_sub(
        [good, good.clone()], [good.clone(), odd]
    ),
}
positions = pytest.mark.parametrize("call", POSITIONS.values(), ids=POSITIONS)


@positions
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("convert", "named"),
    [
        (torch.Tensor.to_sparse, "sparse_coo"),
        (torch.Tensor.to_sparse_csr, "sparse_csr"),
        (torch.Tensor.to_mkldnn, "mkldnn"),
        (lambda x: torch.nested.nested_tensor(list(x)), "nested"),
        (lambda x: torch.nested.nested_tensor(list(x), layout=torch.jagged), "(?i:nested)|ascend_kernels"),
        (lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), "quantized"),
    ],
    ids=["coo", "csr", "mkldnn", "nested", "jagged", "quantized"],
)
def test_other_kinds_of_tensor_are_refused_by_name(call, convert, named):
    good = Y.clone()
    with pytest.raises(NotImplementedError, match=named):
        call(convert(X.clone()), good, MASK)
    assert torch.equal(good, Y)


@positions
@pytest.mark.parametrize("remaining", [0, 92])
def test_a_storage_that_has_shrunk_is_refused(target, call, remaining):
    odd, good, mask = target.put((X.clone(), Y.clone(), MASK))
    with target.active():
        call(odd.clone(), good.clone(), mask)
        odd.untyped_storage().resize_(remaining)
        with pytest.raises(RuntimeError, match=f"past the {remaining} bytes of its storage"):
            call(odd, good, mask)
    assert torch.equal(good.cpu(), Y)


def test_a_freed_mask_or_value_is_refused(target):
    for freed in (1, 2):
        args = target.put((X, MASK, torch.tensor(1.0, dtype=f16)))
        args[freed].untyped_storage().resize_(0)
        with target.active(), pytest.raises(RuntimeError, match="past the 0 bytes of its storage"):
            ak.masked_fill(*args)


@pytest.mark.parametrize(
    "name", [name for name in POSITIONS if name not in ("assign ref, number", "cast", "roll")]
)
def test_a_meta_tensor_beside_real_ones_is_refused(name):
    good = Y.clone()
    with pytest.raises(RuntimeError, match="same device"):
        POSITIONS[name](X.to("meta"), good, MASK)
    assert torch.equal(good, Y)


def test_a_list_may_not_hide_real_members_behind_meta_ones():
    real, meta = X.clone(), X.to("meta")
    with pytest.raises(RuntimeError, match="same device"):
        ak.foreach_assign([real, meta], [Y, meta])


def test_meta_tensors_alone_give_a_meta_result():
    result = ak.masked_fill(X.to("meta")[0], MASK.to("meta"), 1)
    assert (result.device.type, result.shape) == ("meta", X.shape)


def test_a_zero_tensor_has_no_memory_to_read():
    zeros = torch._efficientzerotensor((4, 6))
    assert torch.equal(ak.assign(X.clone(), zeros), torch.zeros(4, 6))
    with pytest.raises(RuntimeError):
        ak.assign(zeros, X)


def test_a_shift_past_int64_is_refused():
    with pytest.raises((RuntimeError, TypeError, ValueError), match=r"shifts|[Oo]verflow"):
        ak.roll(X, 2**63, 0)


def test_too_many_dims_are_refused_quickly():
    x = torch.zeros(2).as_strided([2] * 33, [0] * 33)
    mask = torch.zeros(64, dtype=torch.bool).as_strided([2] * 33, [1] * 33)
    with pytest.raises(NotImplementedError, match=r"^masked_fill: 33 dimensions .* limit is 32"):
        ak.masked_fill(x, mask, 1)
