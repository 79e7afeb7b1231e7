"""examples/train_language_model.py, which is `make demo`, and examples/fine_tune.py."""

import re
import runpy
import sys
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers

import ascend_kernels as ak

DEMO = str(Path(__file__).parents[2] / "examples" / "train_language_model.py")
FINE_TUNE = str(Path(DEMO).with_name("fine_tune.py"))


@pytest.fixture
def demo():
    threads = torch.get_num_threads()
    yield runpy.run_path(DEMO)
    torch.set_num_threads(threads)


def test_the_loss_falls_and_matches_pytorch(demo, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [DEMO, "--steps=20"])
    demo["main"]()
    _, rows, verdict = capsys.readouterr().out.split("\n\n")
    table = [row[25:].split() for row in rows.splitlines()[1:]]
    first, last, memory = ([float(row[column]) for row in table] for column in range(3))
    assert all(after < before - 0.5 for before, after in zip(first, last, strict=True))
    assert float(verdict.split("at most ")[1].split()[0]) < 1e-4
    assert abs(last[3] - last[0]) < abs(last[2] - last[0]) / 3
    assert abs(last[4] - last[0]) < abs(last[2] - last[0]) / 3
    assert memory == pytest.approx([memory[3] * size / 8 for size in (16, 16, 8, 8, 6.1)], rel=0.01)
    before, after = map(float, re.findall(r"\d\.\d{4}", verdict.splitlines()[0]))
    assert 0 < abs(after - before) < 0.05


def test_a_step_uses_six_kernels(demo):
    with ak.simulate("Ascend910B2") as run:
        demo["train"](ak, ak.optim.AdamW, torch.bfloat16, torch.arange(200) % 50, 1, "cpu")
    kernels = {launch.kernel for launch in run.launches}
    assert kernels == {"adamw", "assign", "assign_sub", "cast", "masked_fill", "roll"}


def test_the_fine_tune_runs_on_a_folder_and_a_file_of_the_users(tmp_path, monkeypatch, capsys):
    words = [f"w{number}" for number in range(20)]
    vocabulary = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: words.index(word) for word in words})
    )
    vocabulary.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary).save_pretrained(tmp_path)
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=20, n_positions=64, n_embd=128, n_layer=1, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    (tmp_path / "text").write_text(" ".join(words * 40))

    options = f"--model={tmp_path}", f"--text={tmp_path / 'text'}", f"--picture={tmp_path / 'curves.svg'}"
    monkeypatch.setattr(sys, "argv", [FINE_TUNE, "--steps=4", *options])
    runpy.run_path(FINE_TUNE, run_name="__main__")
    table = [
        row[25:].replace("MB", "").split()
        for row in capsys.readouterr().out.split("\n\n")[1].splitlines()[1:]
    ]
    fp32, plain, ours, in_8_bits = ([float(cell) for cell in row] for row in table)
    assert abs(ours[1] - fp32[1]) < abs(plain[1] - fp32[1])
    assert ours[1] < ours[0]
    assert ours[2:] == plain[2:] == pytest.approx([size / 2 for size in fp32[2:]], abs=0.1)
    assert abs(in_8_bits[1] - fp32[1]) < abs(plain[1] - fp32[1])
    assert in_8_bits[4] == pytest.approx(ours[4] / 2, abs=0.1)
    assert "bf16, ak.optim.AdamW" in (tmp_path / "curves.svg").read_text()
