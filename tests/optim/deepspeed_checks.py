"""The optimisers under DeepSpeed's ZeRO-2 and ZeRO-3. test_frameworks.py runs this file on two processes."""

import functools
import sys
from pathlib import Path

import deepspeed
import pytest
import torch
import torch.distributed as dist

import ascend_kernels as ak
from optim.frameworks import (
    CLIP,
    HALFWAY,
    SETTINGS,
    SKIPPED,
    Model,
    assert_has_its_format,
    assert_serves,
    batch,
    steps,
)

PRECISIONS = {
    "fp32": {},
    "fp16": {"fp16": {"enabled": True, "initial_scale_power": 8}},
    "bf16": {"bf16": {"enabled": True, "bf16_master_weights_and_grads": True, "bf16_optimizer_states": True}},
}


def run(stage, precision, kind, dtype, directory, resume):
    model = Model()
    config = {
        "train_micro_batch_size_per_gpu": 8,
        "gradient_clipping": CLIP,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 10**5, "allgather_bucket_size": 10**5},
        "zero_allow_untested_optimizer": True,
    } | PRECISIONS["bf16" if dtype == torch.bfloat16 else precision]
    optimizer = kind(model.parameters(), **SETTINGS)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    if resume:
        engine.load_checkpoint(directory)
    for step in steps(resume):
        overflows = (precision, step, dist.get_rank()) == ("fp16", SKIPPED, 0)
        engine.backward(engine(batch(step, dist.get_rank())) * (torch.inf if overflows else 1))
        engine.step()
        if step + 1 == HALFWAY:
            engine.save_checkpoint(directory)
    assert engine.skipped_steps == (precision == "fp16")
    assert {param.dtype for param in optimizer.state} == {dtype}
    assert_has_its_format(optimizer)
    with deepspeed.zero.GatheredParameters(list(model.parameters())):
        return [param.detach().clone() for param in model.parameters()]


def main(directory):
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # It would take minutes to compile.
    # DeepSpeed refuses float16 on a CPU that is slow at it.
    device = deepspeed.accelerator.get_accelerator()
    device.is_fp16_supported = lambda: True
    device.supported_dtypes = lambda: [torch.float32, torch.bfloat16, torch.float16]
    deepspeed.init_distributed("gloo")
    for stage in 2, 3:
        assert_serves(functools.partial(run, stage, "fp32"), directory / f"{stage}")
        scaled = functools.partial(run, stage, "fp16")
        assert_serves(scaled, directory / f"{stage}-fp16", [torch.float32], slack=0.01)
        with pytest.raises(ValueError, match="gradient_clipping"):
            run(
                stage,
                "fp32",
                functools.partial(ak.optim.AdamW, max_grad_norm=1),
                torch.float32,
                directory,
                False,
            )
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
