"""QLoRA on `npu` tensors: what is left for torch_npu to launch."""

import collections
import subprocess
import sys

import bitsandbytes as bnb
import pytest
import torch
import transformers

import ascend_kernels as ak
import qlora
from drop_in.qlora_example import run_example, save_tiny_model
from stand_in import dry

# The generic casts look up their tables with these, and shift codes into and out of bytes.
GENERIC = ("aclnnIndex", "aclnnSearchSorted", "aclnnBucketize", "aclnnRightShift", "aclnnLeftShift")


def kernels(log):
    return collections.Counter(launch.kernel for launch in log.ours)


def generic_calls(log):
    return [call for call in log.built_ins if call.name.startswith(GENERIC)]


def test_8bit_adam_stays_on_the_device():
    param = torch.empty(5000, 4096, dtype=torch.bfloat16, device="npu", requires_grad=True)
    param.grad = torch.empty_like(param)
    optimizer = bnb.optim.AdamW8bit([param])
    with ak.enable():
        optimizer.step()
        ak.stats(reset=True)
        with dry.log() as log:
            optimizer.step()
    assert [call.name for call in log.built_ins] == ["aclnnMaximum", "aclnnNanToNum", "aclnnNanToNum"]
    assert kernels(log) == {"adamw": 2, "dequantize_blockwise": 4, "quantize_blockwise": 4, "assign": 5}
    assert not any(stats.passed for stats in ak.stats().values())


def test_a_product_for_one_token_reads_its_table_once():
    layer = bnb.nn.LinearNF4(128, 64, compress_statistics=False).to("npu")
    x = torch.empty(1, 128, device="npu")
    logs = []
    with ak.enable():
        for _ in range(2):
            with dry.log() as log:
                y = bnb.functional.gemv_4bit(x, layer.weight.t(), state=layer.weight.quant_state)
            logs.append(log)
    assert (y.shape, kernels(log), len(log.built_ins)) == ((1, 64), {"dequantize_4bit": 1}, 1)
    assert len(logs[0]) > len(logs[1])


@pytest.mark.parametrize(
    "model", ["tiny", pytest.param("HuggingFaceTB/SmolLM2-135M", marks=pytest.mark.slow)]
)
def test_the_example_leaves_no_generic_cast(model, tmp_path, monkeypatch):
    # Every value reads as zero here, so `generate` would never learn that it has finished.
    turns = iter([True, True, False])
    monkeypatch.setattr(
        transformers.GenerationMixin, "_has_unfinished_sequences", lambda *_, **__: next(turns)
    )
    options = save_tiny_model(tmp_path) if model == "tiny" else [f"--model={model}"]
    ak.stats(reset=True)
    with qlora.uncompiled(), dry.log() as log:
        run_example(*options, "--steps=2", "--optim=adamw_bnb_8bit")
    assert not generic_calls(log)
    layers = 7 * (1 if model == "tiny" else 30)
    assert kernels(log)["quantize_4bit"] == 2 * layers  # as they load, and as they merge
    assert kernels(log)["dequantize_4bit"] > 5 * layers


def test_the_log_would_show_a_generic_cast():
    with dry.log() as quantising:
        packed, state = bnb.functional.quantize_4bit(torch.empty(64, 64, device="npu"))
    with qlora.uncompiled(), dry.log() as dequantising:
        bnb.functional.dequantize_4bit(packed, state)
    assert generic_calls(quantising) and generic_calls(dequantising)


@pytest.mark.slow
def test_the_census_meets_its_targets_and_counts_what_the_native_module_launches():
    table = subprocess.check_output([sys.executable, qlora.__file__], text=True)
    calls, gigabytes = (int(cell.replace(",", "")) for cell in table.splitlines()[-1].split("|")[2:4])
    assert calls <= 11_800 and gigabytes <= 300
    run = qlora.lora_pass(qlora.in_nf4(qlora.QWEN.build_empty("npu")), qlora.QWEN.batch())
    with ak.enable():
        run()
        with dry.log() as log:
            run()
    assert len(log) == calls
