"""Calls and bytes in one forward and backward pass of QLoRA, under the real torch_npu on the dry runtime.

The model is Qwen2.5-7B in NF4 with nested scales, with LoRA of rank 16 on every linear layer, in bf16, with
gradient checkpointing and 1,024 tokens. The bytes are those of each call's operands, so a lower bound.
"""

import argparse
import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import bitsandbytes
import peft
import torch

import ascend_kernels as ak
import census
from ascend_kernels._built_ins.aclnn import distinct_bytes
from ascend_kernels._runtime.backend import Backend
from ascend_kernels._runtime.extension import native
from ascend_kernels._survey.traffic import one_pass
from stand_in import dry

QWEN = census.MODELS["Qwen2.5-7B"]._replace(batch=census.text(1, 1024), weights=torch.bfloat16)


# Without triton-ascend, bitsandbytes would try and fail to compile at each call, for half a second.
uncompiled = functools.partial(torch.compiler.set_stance, "force_eager")


def in_nf4(model: Any) -> Any:
    """Quantise every linear layer but the head, as transformers does while it loads a model."""
    for parent in list(model.model.modules()):
        for name, linear in parent.named_children():
            if type(linear) is torch.nn.Linear:
                layer = bitsandbytes.nn.LinearNF4(
                    *linear.weight.T.shape, False, torch.bfloat16, device="meta"
                )
                weight = bitsandbytes.nn.Params4bit(linear.weight.data, False, quant_type="nf4", module=layer)
                layer.weight, layer.bias = weight.to("npu"), linear.bias
                setattr(parent, name, layer)
    model.is_loaded_in_4bit = True  # which peft looks for
    return model


def lora_pass(model: Any, batch: census.Batch) -> Callable[[], None]:
    model.activation_checkpointing_enable()
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear"))
    batch = {name: tensor.npu() for name, tensor in batch.items()}

    def run() -> None:
        with uncompiled():
            with torch.autocast("npu", torch.bfloat16):
                loss = adapted(**batch).loss
            loss.backward()
        adapted.zero_grad()

    return run


class Count(NamedTuple):
    calls: int  # of torch_npu's built-ins, and our launches
    operand_bytes: int


def count(run: Callable[[], None]) -> Count:
    """Our launches' operands show only in Python, so the native module must be off."""
    run()
    launch, ours = Backend.launch, []

    def noting(backend: Backend, prepared: Any, tensors: Any, *rest: Any) -> None:
        ours.append(sum(one_pass([each]) for each in tensors if each is not None))
        launch(backend, prepared, tensors, *rest)

    with mock.patch.object(Backend, "launch", noting), dry.log() as log:
        run()
    if len(ours) != len(log.ours):
        raise RuntimeError("some of our launches were not seen; set ASCEND_KERNELS_NATIVE=0")
    theirs = [distinct_bytes(view) for call in log.built_ins for view in call.views]
    return Count(len(log), sum(ours) + sum(theirs))


def take(model: census.Model) -> dict[str, Count]:
    plain = lora_pass(model.build_empty("npu"), model.batch())
    quantised = lora_pass(in_nf4(model.build_empty("npu")), model.batch())
    counts = {"bf16": count(plain), "NF4": count(quantised)}
    with ak.enable():
        return counts | {"NF4, with `ak.enable()`": count(quantised)}


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if native or "STAND_IN_SOC" not in os.environ:
        os.environ["ASCEND_KERNELS_NATIVE"] = "0"
        return dry.run(*sys.argv).returncode

    warnings.filterwarnings("ignore", "enable: without the native module|Cannot create tensor with internal")
    print(f"\nQLoRA's pass over Qwen2.5-7B, counted, with bitsandbytes {bitsandbytes.__version__}.\n")
    print("| Weights | Calls and launches | GB |\n|---|--:|--:|")
    for name, (calls, operand_bytes) in take(QWEN).items():
        print(f"| {name} | {calls:,} | {operand_bytes / 1e9:.0f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
