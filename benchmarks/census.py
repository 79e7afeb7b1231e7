"""The calls that `ak.enable()` saves in one training step of whole models, under the real torch_npu.

The models run at full size on `npu` tensors, on the dry runtime, which needs no chip and
computes no values. They are Hugging Face's, built from the configurations below, so nothing is downloaded.
"""

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers

import ascend_kernels as ak
from ascend_kernels._built_ins import costs
from ascend_kernels._drop_in import switch
from ascend_kernels._tiling import chips
from stand_in import dry

Batch = dict[str, torch.Tensor]

WARM_UP_STEPS = 1


class Model(NamedTuple):
    architecture: str  # a class in transformers
    config: dict[str, Any]
    batch: Callable[[], Batch]
    weights: torch.dtype = torch.float32

    def build(self) -> torch.nn.Module:
        architecture = getattr(transformers, self.architecture)
        return architecture._from_config(architecture.config_class(**self.config), dtype=self.weights).train()

    def build_empty(self, device: str) -> torch.nn.Module:
        """Return the model without values, and so without the host's memory."""
        with torch.device("meta"):
            model = self.build()
        model.to_empty(device=device).tie_weights()
        return model


def text(rows: int, length: int, labels: int | None = None) -> Callable[[], Batch]:
    return lambda: {
        "input_ids": torch.randint(64, (rows, length)),
        "labels": torch.randint(64, (rows, labels or length)),
    }


def images(count: int, side: int) -> Callable[[], Batch]:
    return lambda: {"pixel_values": torch.randn(count, 3, side, side), "labels": torch.randint(3, (count,))}


def decoder(
    vocabulary: int, width: int, inner: int, layers: int, heads: int, kv_heads: int
) -> dict[str, Any]:
    return {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "use_cache": False,
    }


_QWEN = Model(
    "Qwen2ForCausalLM", decoder(151936, 896, 4864, 24, 14, 2) | {"tie_word_embeddings": True}, text(2, 2048)
)
MODELS = {
    "Qwen2.5-0.5B": _QWEN,
    "Qwen2.5-0.5B-bf16": _QWEN._replace(weights=torch.bfloat16),
    "Swin-T": Model("SwinForImageClassification", {"num_labels": 1000}, images(64, 224)),
    "T5-base": Model(
        "T5ForConditionalGeneration",
        {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
        | {"decoder_start_token_id": 0, "use_cache": False},
        text(16, 512, 128),
    ),
    "Qwen2.5-7B": Model("Qwen2ForCausalLM", decoder(152064, 3584, 18944, 28, 28, 4), text(2, 2048)),
    "OLMoE-1B-7B": Model(
        "OlmoeForCausalLM",
        decoder(50304, 2048, 1024, 16, 16, 16)
        | {"num_experts": 64, "num_experts_per_tok": 8, "experts_implementation": "grouped_mm"},
        text(2, 2048),
        torch.bfloat16,  # which grouped_mm requires
    ),
}


def trainer(model: torch.nn.Module, fused: bool = True) -> Callable[[Batch], torch.Tensor]:
    """Return the step of Hugging Face's Trainer with `bf16=True`: autocast, clipping and fused AdamW."""
    parameters = list(model.parameters())
    groups = [{"params": [each for each in parameters if (each.dim() > 1) == decays]} for decays in (1, 0)]
    optimizer = torch.optim.AdamW(groups, weight_decay=0, **{"fused" if fused else "foreach": True})

    def step(batch: Batch) -> torch.Tensor:
        with torch.autocast(parameters[0].device.type, torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def launches_inside(call: dry.BuiltInCall, chip: chips.Chip) -> int:
    """The kernels of a logged call, by the table of the built-ins. A call outside the table counts as one."""
    match call:
        case "aclnnInplaceCopy", [target, source]:
            return costs.copy_(chip, target, source).launches
        case "aclnnCast", [source, target]:
            return costs.copy_(chip, target, source).launches
        case "aclnnInplaceFillScalar" | "aclnnInplaceFillTensor", [target, _]:
            return costs.fill_(chip, target).launches
        case "aclnnInplaceZero", [target]:
            return costs.zero_(chip, target).launches
        case "aclnnInplaceMaskedFillScalar" | "aclnnInplaceMaskedFillTensor", [target, mask, _]:
            return costs.masked_fill_(chip, target, mask).launches
        case "aclnnRoll", [x, _, dims, _]:
            return costs.roll(chip, x, dims).launches
        case "aclnnInplaceSub", [target, other, alpha]:
            return costs.sub_(chip, target, other, alpha != 1).launches
        case "aclnnCat", [parts, result]:
            sizes = zip(parts[0].shape, result.shape, strict=False)
            return costs.cat(chip, parts, next((i for i, (a, b) in enumerate(sizes) if a != b), 0)).launches
        case "aclnnApplyAdamWV2", [param, exp_avg, exp_avg_sq, grad, _]:
            return costs.apply_adamw(chip, param, grad, exp_avg, exp_avg_sq).launches
    return 1


def launches(log: dry.Log, chip: chips.Chip) -> int:
    return len(log.ours) + sum(launches_inside(call, chip) for call in log.built_ins)


class Census(NamedTuple):
    plain: dry.Log
    enabled: dry.Log
    stats: dict[str, Any]
    report: Any  # a survey's


def take(model: Model, chip: str, fused: bool = True) -> Census:
    """One step, after the optimiser has made its state and the drop-in has met every layout."""
    step = trainer(model.build_empty("npu"), fused)
    batch = {name: tensor.npu() for name, tensor in model.batch().items()}
    step(batch)
    with dry.log() as plain:
        step(batch)
    with ak.survey(chip) as report:
        step(batch)
    switch.renew_allowance()  # Earlier models have used it up.
    with ak.enable():
        for _ in range(WARM_UP_STEPS):
            step(batch)
        ak.stats(reset=True)
        with dry.log() as enabled:
            step(batch)
    return Census(plain, enabled, ak.stats(), report)


def _row(name: str, census: Census, chip: chips.Chip) -> str:
    plain, enabled, _, report = census
    before, after = launches(plain, chip), launches(enabled, chip)
    return (
        f"| {name} | {len(plain):,} | {len(plain) - len(enabled):,} | {before:,} "
        f"| {before - after:,} ({1 - after / before:.1%}) | {report.launches_saved:,} "
        f"| {report.bytes_saved / 1e9:.1f} ({report.bytes_saved / report.step_bytes:.1%}) |"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}; all by default")
    parser.add_argument("--chip", type=chips.find, default="a2")
    parser.add_argument("--foreach", action="store_true", help="use PyTorch's default AdamW, not Trainer's")
    parser.add_argument("--reports", action="store_true", help="also print each model's survey")
    args = parser.parse_args()
    if unknown := set(args.models) - MODELS.keys():
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    if "STAND_IN_SOC" not in os.environ:
        return dry.run(*sys.argv, chip=args.chip.name).returncode

    import torch_npu

    print(f"torch_npu {torch_npu.__version__}, transformers {transformers.__version__}, {args.chip.name}.")
    print("Calls are counted. The launches inside them come from the table of the built-ins.")
    print("The last two columns are the survey's, and are modelled.\n")
    print("| Model | Calls | Calls saved | Launches | Launches saved | Predicted | GB saved |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in args.models or MODELS:
        census = take(MODELS[name], args.chip.name, fused=not args.foreach)
        print(_row(name, census, args.chip), flush=True)
        if args.reports:
            print(f"\n{census.report}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
