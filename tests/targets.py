"""Where the op tests run, and how a result there is compared with PyTorch's on the CPU."""

import contextlib
from dataclasses import dataclass

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import ascend_kernels as ak
import references
from ascend_kernels import _C
from ascend_kernels._runtime import backend
from ascend_kernels._tiling import chips


def storage_bytes(tensor):
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def copy_views(arguments, device):
    """Copy whole storages, so that offsets, strides, aliasing and the bytes around each view carry over."""
    storages = {}

    def copy(tensor):
        key = tensor.untyped_storage().data_ptr()
        if key not in storages or not key:
            storages[key] = storage_bytes(tensor).to(device, copy=True).untyped_storage()
        view = torch.empty(0, dtype=tensor.dtype, device=device)
        view.set_(storages[key], tensor.storage_offset(), tensor.shape, tensor.stride())
        view = view.conj() if tensor.is_conj() else view
        return torch._neg_view(view) if tensor.is_neg() else view

    return tree_map_only(torch.Tensor, copy, arguments)


def _element_bytes(tensor):
    """One row of bytes for each element. Copying the elements themselves would normalise bools."""
    tensor, width = tensor.resolve_conj().resolve_neg(), tensor.element_size()
    strides = [stride * width for stride in tensor.stride()]
    rows = storage_bytes(tensor).as_strided(
        (*tensor.shape, width), (*strides, 1), tensor.storage_offset() * width
    )
    return rows.reshape(-1, width)


def assert_same(actual, expected, any_nan=False):
    """Bit for bit. With `any_nan`, a NaN matches any other."""
    actual = copy_views(actual, "cpu") if not actual.is_cpu else actual
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if any_nan and actual.is_complex():
        actual, expected = (torch.view_as_real(x.resolve_conj().resolve_neg()) for x in (actual, expected))
    ours, theirs = _element_bytes(actual), _element_bytes(expected)
    if torch.equal(ours, theirs):
        return
    wrong = (ours != theirs).any(1)
    if any_nan and actual.is_floating_point():
        wrong &= ~(actual.double().isnan() & expected.double().isnan()).flatten()
    where = wrong.nonzero().flatten()[:4].tolist()
    shown = [(i, *(bytes(rows[i].tolist()[::-1]).hex() for rows in (ours, theirs))) for i in where]
    assert not where, f"{wrong.sum()} of {len(wrong)} elements differ; (index, ours, PyTorch's): {shown}"


@contextlib.contextmanager
def _using(host):
    backend.thread_state.simulation = host
    try:
        yield
    finally:
        backend.thread_state.simulation = None


@dataclass(frozen=True)
class Target:
    device: str
    chip: chips.Chip | None = None  # simulated
    host: backend.Backend | None = None

    def __str__(self):
        return self.chip.name if self.chip else self.device

    def active(self):
        if self.chip:
            return ak.simulate(self.chip)
        return _using(self.host) if self.host else contextlib.nullcontext()

    def resized(self, cores, buffer_bytes):
        """A machine on which small tensors cross tile and core boundaries. A real chip stays as it is."""
        sizes = {"cores": cores, "buffer_bytes": buffer_bytes, "core_bytes": 64}
        if self.chip:
            return Target("cpu", self.chip._replace(**sizes))
        if self.device == "cpu":
            return Target("cpu", host=backend.Backend(chips.host(2)._replace(**sizes), _C.HostTarget(2)))
        return self

    def put(self, arguments):
        return copy_views(arguments, self.device)

    def run(self, op, *args, **kwargs):
        args = self.put(args)
        with self.active():
            return copy_views(op(*args, **kwargs), "cpu")

    def check(self, name, *args, any_nan=False, **kwargs):
        """Compare an op with its reference: the results, and every byte of every argument's storage."""
        ours, theirs = self.put(args), copy_views(args, "cpu")
        with self.active():
            actual = getattr(ak, name)(*ours, **self.put(kwargs))
        expected = getattr(references, name)(*theirs, **kwargs)
        for one, other in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
            assert_same(one, other, any_nan)
        for one, other in zip(tree_leaves(ours), tree_leaves(theirs), strict=True):
            if isinstance(one, torch.Tensor):
                one, other = storage_bytes(one).cpu(), storage_bytes(other)
                if not torch.equal(one, other):
                    _assert_only_nans_differ(one, other, tree_leaves(expected), any_nan)
        return actual


def _assert_only_nans_differ(ours, theirs, results, any_nan):
    differs = ours != theirs
    for result in results if any_nan else ():
        if result.untyped_storage().data_ptr() == theirs.data_ptr():
            # Already compared as values.
            width = result.element_size()
            strides = [stride * width for stride in result.stride()]
            differs.as_strided((*result.shape, width), (*strides, 1), result.storage_offset() * width).zero_()
    assert not differs.any(), f"bytes outside the destination changed: {differs.nonzero().flatten()[:8]}"


CPU = Target("cpu")
A2 = Target("cpu", chips.find("Ascend910B2"))
ASCEND_950 = Target("cpu", chips.find("Ascend950PR_9579"))
NPU = Target("npu")
