"""What `ak.enable()` saves in one training step of whole models, at full size on fake tensors.

The models are Hugging Face's, built from the configurations below, so nothing is downloaded.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from torch._subclasses import FakeTensorMode

import ascend_kernels as ak

Batch = dict[str, torch.Tensor]


class Model(NamedTuple):
    architecture: str  # a class in transformers
    config: dict[str, Any]
    batch: Callable[[], Batch]
    weights: torch.dtype = torch.float32

    def build(self) -> torch.nn.Module:
        architecture = getattr(transformers, self.architecture)
        return architecture._from_config(architecture.config_class(**self.config), dtype=self.weights).train()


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


MODELS = {
    "Qwen2.5-0.5B": Model(
        "Qwen2ForCausalLM",
        decoder(151936, 896, 4864, 24, 14, 2) | {"tie_word_embeddings": True},
        text(2, 2048),
    ),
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


def trainer(model: torch.nn.Module) -> Callable[[Batch], torch.Tensor]:
    """Return one step: bf16 autocast, gradient clipping and foreach AdamW."""
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)

    def step(batch: Batch) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def survey(model: Model, chip: str) -> Any:
    with FakeTensorMode():
        step, batch = trainer(model.build()), model.batch()
        step(batch)  # The first one also makes the optimizer's state.
        with ak.survey(chip) as report:
            step(batch)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}; all by default")
    parser.add_argument("--chip", default="a2")
    parser.add_argument("--reports", action="store_true", help="print each whole report, not a table")
    args = parser.parse_args()
    if unknown := set(args.models) - MODELS.keys():
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    if not args.reports:
        print("| Model | Calls served | Launches saved | GB saved | Modelled ms saved | Seconds to survey |")
        print("|---|--:|--:|--:|--:|--:|")
    for name in args.models or MODELS:
        start = time.perf_counter()
        report = survey(MODELS[name], args.chip)
        if args.reports:
            print(f"{name}\n{report}\n")
            continue
        print(
            f"| {name} | {sum(row.calls for row in report.calls if row.served)} "
            f"| {report.launches_saved} ({report.launches_saved / report.step_launches:.1%}) "
            f"| {report.bytes_saved / 1e9:.1f} ({report.bytes_saved / report.step_bytes:.1%}) "
            f"| {report.modelled_us_saved / 1e3:.1f} | {time.perf_counter() - start:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
