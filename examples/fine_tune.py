"""Fine-tune a pretrained language model with Hugging Face's Trainer: in fp32, in plain bf16, and with ours.

    pip install transformers accelerate matplotlib
    python examples/fine_tune.py [--model NAME] [--text FILE] [--seeds 0 1 2]

It downloads the model. The text is Python's own manual, unless you name a file, and its last tenth is held
out. For each seed, all runs start from the same weights and see the same batches.
"""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import matplotlib
import torch
import torch.nn.functional as F
import transformers
from matplotlib.figure import Figure

import ascend_kernels as ak

BATCH, CONTEXT, HELD_OUT_ROWS, EVALUATIONS = 4, 64, 16, 4

# The weights' dtype, and the optimiser. None leaves Trainer its own, torch.optim.AdamW.
WAYS = {
    "fp32, torch.optim.AdamW": (torch.float32, None),
    "bf16, torch.optim.AdamW": (torch.bfloat16, None),
    "bf16, ak.optim.AdamW": (torch.bfloat16, ak.optim.AdamW),
    "bf16, ak.optim.AdamW8bit": (torch.bfloat16, ak.optim.AdamW8bit),
}


class Record(transformers.TrainerCallback):
    """Notes the evaluation loss at each step that has one, and the bytes that training holds."""

    def __init__(self):
        self.losses, self.memory = {}, {}

    def on_evaluate(self, args, state, control, metrics, **_):
        self.losses[state.global_step] = metrics["eval_loss"]

    def on_optimizer_step(self, args, state, control, model, optimizer, **_):
        held = {
            "parameters": list(model.parameters()),
            "gradients": [each.grad for each in model.parameters() if each.grad is not None],
            "moments": [each for state in optimizer.state.values() for each in state.values()],
        }
        self.memory = {name: sum(each.nbytes for each in tensors) for name, tensors in held.items()}


class Result(NamedTuple):
    losses: dict[int, float]
    memory: dict[str, int]


class Bf16ProductsInFp32(torch.overrides.TorchFunctionMode):
    """Most CPUs multiply bf16 matrices very slowly. This sums in fp32 and rounds once, as an NPU does."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        is_product = function in (F.linear, torch.addmm, F.scaled_dot_product_attention)
        if not (is_product and args[0].dtype == torch.bfloat16):
            return function(*args, **(kwargs or {}))

        def widen(x):
            return x.float() if torch.is_tensor(x) and x.dtype == torch.bfloat16 else x

        return function(
            *map(widen, args), **{name: widen(x) for name, x in (kwargs or {}).items()}
        ).bfloat16()


def split(tokens):
    """Return rows to train on, and rows from all over the last tenth to evaluate on."""
    rows = [{"input_ids": row, "labels": row} for row in torch.tensor(tokens).split(CONTEXT)[:-1]]
    if len(rows) < 10:
        raise SystemExit(f"The text has {len(tokens)} tokens, and needs more than {10 * CONTEXT}.")
    tenth = len(rows) // 10
    return rows[:-tenth], rows[-tenth :: max(1, tenth // HELD_OUT_ROWS)][:HELD_OUT_ROWS]


def fine_tune(way, model_name, rows, held_out, *, steps, lr, seed):
    dtype, optimizer_class = WAYS[way]
    record = Record()
    with tempfile.TemporaryDirectory() as directory:
        arguments = transformers.TrainingArguments(
            directory,
            max_steps=steps,
            learning_rate=lr,
            seed=seed,
            per_device_train_batch_size=BATCH,
            eval_strategy="steps",
            eval_steps=max(1, steps // EVALUATIONS),
            eval_on_start=True,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            dataloader_pin_memory=False,
        )
        _, settings = transformers.Trainer.get_optimizer_cls_and_kwargs(arguments)
        trainer = transformers.Trainer(
            transformers.AutoModelForCausalLM.from_pretrained(model_name, dtype=dtype),
            arguments,
            train_dataset=rows,
            eval_dataset=held_out,
            callbacks=[record],
            optimizer_cls_and_kwargs=(optimizer_class, settings) if optimizer_class else None,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        with Bf16ProductsInFp32() if arguments.device.type == "cpu" else contextlib.nullcontext():
            trainer.train()
            if steps not in record.losses:
                trainer.evaluate()
    return Result(record.losses, record.memory)


def last_loss(result):
    return result.losses[max(result.losses)]


def print_table(results):
    print(f"\n{'':25}{'loss before':>12}{'after':>8}{'parameters':>12}{'gradients':>12}{'moments':>12}")
    for way, runs in results.items():
        before, after = runs[0].losses[0], statistics.mean(map(last_loss, runs))
        memory = "".join(f"{size / 1e6:9.1f} MB" for size in runs[0].memory.values())
        print(f"{way:25}{before:12.3f}{after:8.3f}{memory}")


def draw(results, title, path):
    """A line for each way's mean, in a band from its best seed to its worst."""
    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    styles = [("#555555", "o-"), ("#c8553d", "s-"), ("#2a6f97", "x--"), ("#3f8f5b", "+:")]
    for (way, runs), (colour, line) in zip(results.items(), styles, strict=True):
        steps = list(runs[0].losses)
        losses = torch.tensor([list(run.losses.values()) for run in runs])
        label = f"{way}: {sum(runs[0].memory.values()) / 1e6:,.0f} MB"
        axes.plot(steps, losses.mean(0), line, color=colour, label=label)
        axes.fill_between(steps, losses.amin(0), losses.amax(0), color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="Step", ylabel="Evaluation loss", xticks=steps)
    axes.set_title(title, fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ascend-kernels"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def read_text(path):
    return path.read_text(encoding="utf-8") if path else " ".join("\n".join(topics.values()).split())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = "(default: %(default)s)"
    parser.add_argument("--model", default="distilbert/distilgpt2", help=f"a name or a folder {default}")
    parser.add_argument("--text", type=Path, help="a UTF-8 file (default: Python's manual)")
    parser.add_argument("--steps", type=int, default=24, help=default)
    parser.add_argument("--lr", type=float, default=2e-5, help=default)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help=default)
    parser.add_argument("--picture", type=Path, default=Path("fine-tune.svg"), help=default)
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    if args.text and not args.text.is_file():
        parser.error(f"--text: there is no file {args.text}")
    if not args.picture.parent.is_dir():
        parser.error(f"--picture: there is no folder {args.picture.parent}")

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    data = split(transformers.AutoTokenizer.from_pretrained(args.model)(read_text(args.text))["input_ids"])
    results = {way: [] for way in WAYS}
    for seed in args.seeds:
        for way, runs in results.items():
            runs.append(fine_tune(way, args.model, *data, steps=args.steps, lr=args.lr, seed=seed))
            print(f"seed {seed}   {way:25} evaluation loss {last_loss(runs[-1]):.3f}", flush=True)
    print_table(results)
    draw(results, f"{args.model}, seeds {', '.join(map(str, args.seeds))}", args.picture)
    print(f"\nThe curves are in {args.picture}.")


if __name__ == "__main__":
    main()
