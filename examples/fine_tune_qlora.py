"""Fine-tune a pretrained model with QLoRA: 4-bit weights by bitsandbytes, adapters by peft, and Trainer.

    pip install transformers accelerate peft bitsandbytes
    python examples/fine_tune_qlora.py [--model NAME] [--text FILE] [--without]

It downloads the model, trains on Python's own manual unless you name a file, merges the adapters and
continues a prompt. It runs on an NPU if there is one. Only `ak.enable` and `ak.stats` are ours.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import peft
import torch
import transformers

import ascend_kernels as ak

BATCH, CONTEXT, HELD_OUT_ROWS, NEW_TOKENS = 2, 64, 4, 16
CASTS = ["quantize_4bit", "dequantize_4bit", "quantize_blockwise", "dequantize_blockwise"]
ON_NPU = hasattr(torch, "npu") and torch.npu.is_available()
DTYPE = torch.bfloat16 if ON_NPU else torch.float32  # Most CPUs multiply bf16 matrices very slowly.


def load(name):
    quantization = transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=DTYPE,
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, quantization_config=quantization, dtype=DTYPE, device_map="npu" if ON_NPU else "cpu"
    )
    transformers.set_seed(0)
    return peft.get_peft_model(
        model, peft.LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM")
    )


@torch.no_grad()
def loss_on(model, rows):
    rows = rows.to(model.device)
    # In evaluation mode, bitsandbytes repacks the weights on some CPUs, and they could not be trained again.
    return model.train()(input_ids=rows, labels=rows).loss.item()


def train(model, rows, steps, optim):
    """Return the loss of each step."""
    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            max_steps=steps,
            per_device_train_batch_size=BATCH,
            learning_rate=1e-3,
            optim=optim,
            bf16=ON_NPU,
            use_cpu=not ON_NPU,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            model, settings, train_dataset=[{"input_ids": row, "labels": row} for row in rows]
        )
        trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def continue_text(model, tokenizer, prompt):
    inputs = tokenizer(prompt, return_tensors="pt").to(model.device)
    return tokenizer.decode(model.eval().generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = "(default: %(default)s)"
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help=f"a name or a folder {default}")
    parser.add_argument("--text", type=Path, help="a UTF-8 file (default: Python's manual)")
    parser.add_argument("--steps", type=int, default=12, help=default)
    parser.add_argument("--optim", default="adamw_torch_fused", help=f"or adamw_bnb_8bit, say {default}")
    parser.add_argument("--prompt", default="The assert statement", help=default)
    parser.add_argument("--without", action="store_true", help="leave everything to bitsandbytes")
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    if args.text and not args.text.is_file():
        parser.error(f"--text: there is no file {args.text}")

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    text = (
        args.text.read_text(encoding="utf-8") if args.text else " ".join("\n".join(topics.values()).split())
    )
    tokens = tokenizer(text)["input_ids"]
    if len(tokens) < (least := (BATCH + HELD_OUT_ROWS) * CONTEXT):
        parser.error(f"--text: it must have at least {least} tokens, but has {len(tokens)}")
    rows = torch.tensor(tokens).unfold(0, CONTEXT, CONTEXT)
    training, held_out = rows[:-HELD_OUT_ROWS], rows[-HELD_OUT_ROWS:]

    # On the CPU, bitsandbytes has kernels of its own, so ours serve only the ops that are named.
    ops = None if ON_NPU else [*CASTS, "optimizer_update_8bit_blockwise"]
    with contextlib.nullcontext() if args.without else ak.enable(ops):
        model = load(args.model)
        before = loss_on(model, held_out)
        losses = train(model, training, args.steps, args.optim)
        after = loss_on(model, held_out)
        continued = continue_text(model.merge_and_unload(), tokenizer, args.prompt)
    print("\nLosses:", *(f"{loss:.4f}" for loss in losses))
    print(f"Held out, before and after: {before:.4f} {after:.4f}")
    print(f"Merged, it writes: {continued!r}")
    print("Served:", {name: stats.served for name, stats in ak.stats().items() if stats.served})


if __name__ == "__main__":
    main()
