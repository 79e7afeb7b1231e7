import threading
from concurrent.futures import ThreadPoolExecutor

import torch

import ascend_kernels as ak
from tensors import make, values


def test_calls_from_many_threads(target):
    def work(seed):
        shape = (200 + seed % 3, 300)
        x, mask = values(shape, torch.float32, seed=seed), make(shape, torch.bool, seed=seed)
        target.check("roll", x, (seed, 3), (0, 1), fill=seed)
        target.check("masked_fill_", x, mask, seed)
        target.check("assign_sub", x, values(shape[1:], torch.bfloat16, seed=seed), alpha=seed)
        target.check("foreach_assign", [x.half(), x[0].half()], [x * 2, x[1]])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(32)))


def test_backward_passes_in_many_threads():
    def gradient(roll, masked_fill, seed):
        x = values((300, 300), torch.float32, seed=seed).clone().requires_grad_()
        y = masked_fill(roll(x, (seed, 1), (0, 1)), make((300,), torch.bool, seed=seed), 0)
        return torch.autograd.grad(y, x, x.detach())[0]

    with ThreadPoolExecutor(8) as pool:
        ours = list(pool.map(lambda seed: gradient(ak.roll, ak.masked_fill, seed), range(24)))
    for seed, result in enumerate(ours):
        assert torch.equal(result, gradient(torch.roll, torch.masked_fill, seed))


def test_a_simulation_sees_only_its_own_thread():
    x, all_inside = torch.arange(100.0), threading.Barrier(3, timeout=60)

    def simulated(op, *args):
        with ak.simulate("Ascend910B2") as run:
            all_inside.wait()
            op(x, *args)
            all_inside.wait()
        return [launch.kernel for launch in run.launches]

    with ThreadPoolExecutor(2) as pool:
        rolls, casts = pool.submit(simulated, ak.roll, 1), pool.submit(simulated, ak.cast, torch.half)
        all_inside.wait()
        assert torch.equal(ak.masked_fill(x, x > 5, 0), x.masked_fill(x > 5, 0))
        all_inside.wait()
        assert (rolls.result(), casts.result()) == (["roll"], ["cast"])


def test_forked_data_loader_workers_do_not_hang():
    x = values((512, 1024), torch.float32)
    ak.roll(x, 1, 0)  # The parent's thread pool must exist before the fork.

    def collate(shifts):
        # Workers start with one thread. A script may ask for more.
        torch.set_num_threads(2)
        return ak.roll(x, shifts[0], 0).numpy().tobytes()

    loader = torch.utils.data.DataLoader(
        range(4), num_workers=2, collate_fn=collate, multiprocessing_context="fork", timeout=60
    )
    assert list(loader) == [x.roll(shift, 0).numpy().tobytes() for shift in range(4)]
