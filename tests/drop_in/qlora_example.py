"""Running examples/fine_tune_qlora.py in this process, on a tiny model if need be."""

import contextlib
import io
import runpy
import sys
from pathlib import Path
from unittest import mock

import tokenizers
import torch
import transformers

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "fine_tune_qlora.py")


def save_tiny_model(folder):
    """Return the options that make the example use it."""
    words = {f"w{number}": number for number in range(20)}
    vocabulary = tokenizers.Tokenizer(tokenizers.models.WordLevel(words))
    vocabulary.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(words), eos_token_id=None, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    (folder / "text").write_text(" ".join([*words] * 20))
    return [f"--model={folder}", f"--text={folder / 'text'}", "--prompt=w3 w4"]


def run_example(*options):
    """Return each step's loss, the held-out loss before and after, and the text that it continued."""
    with (
        mock.patch.object(sys, "argv", [EXAMPLE, *options]),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        runpy.run_path(EXAMPLE, run_name="__main__")
    report = output.getvalue().split("\nLosses:")[1].splitlines()
    return report[0].split(), [float(loss) for loss in report[1].split()[-2:]], report[2]
