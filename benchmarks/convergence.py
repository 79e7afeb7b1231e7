"""The demo's model, trained from scratch on the CPU, for long enough that narrow moments could stall."""

import argparse
import runpy
import statistics
from pathlib import Path

import bitsandbytes
import torch

import ascend_kernels as ak

DEMO = Path(__file__).parents[1] / "examples" / "train_language_model.py"
# The weights' dtype, and the optimiser.
WAYS = {
    "fp32, torch.optim.AdamW": (torch.float32, torch.optim.AdamW),
    "bf16, ak.optim.AdamW": (torch.bfloat16, ak.optim.AdamW),
    "bf16, ak.optim.AdamW8bit": (torch.bfloat16, ak.optim.AdamW8bit),
    "bf16, bitsandbytes": (torch.bfloat16, bitsandbytes.optim.AdamW8bit),
}


def report_loss(args: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    demo = runpy.run_path(str(DEMO))
    text = demo["read_manual"]()
    training, held_out = text.split(len(text) * 9 // 10 + 1)
    rows = held_out.unfold(0, demo["CONTEXT"], demo["CONTEXT"])
    print(f"The loss on the last tenth of the text after {args.steps} steps: the mean, and each seed's.\n")
    for way in args.ways:
        dtype, kind = WAYS[way]
        losses = []
        for seed in args.seeds:
            model, *_ = demo["train"](ak, kind, dtype, training, args.steps, "cpu", seed)
            with torch.no_grad():
                losses.append(demo["next_token_loss"](ak, model, rows).item())
        print(f"{way:28}{statistics.mean(losses):.3f}  ", *(f"{each:.3f}" for each in losses), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    report_loss(parser.parse_args())


if __name__ == "__main__":
    main()
