"""Code gives the same results under a survey as without one."""

import contextlib
import copy
import os
import subprocess
import sys
import threading
from pathlib import Path

import peft
import pytest
import torch
import transformers
from torch import nn
from torch.nn.attention.flex_attention import flex_attention
from torch.testing import assert_close

import ascend_kernels as ak
from ascend_kernels._survey import prediction
from census import decoder
from torch_integration.calls import each, random
from torch_integration.compiler import fresh_compiler  # noqa: F401


def cond_gradient():
    x, w = torch.ones(1), torch.ones(1, requires_grad=True)
    branch = torch.cond(x.sum() > 0, lambda x: x * w, lambda x: -x * w, (x,))
    (gradient,) = torch.autograd.grad(w + branch, w)
    assert gradient == 2
    return gradient


def attention_with_a_bias():
    bias, q = nn.Parameter(random(4)), random(1, 1, 4, 16)
    with torch.no_grad():
        return flex_attention(q, q, q, lambda score, batch, head, row, column: score + bias[column])


def average():
    averaged = torch.optim.swa_utils.AveragedModel(nn.Linear(2, 2))
    averaged.update_parameters(nn.Linear(2, 2))
    return averaged.state_dict()


def exported():
    x = random(3, 2)
    return torch.export.export(nn.Linear(2, 2), (x,)).run_decompositions().module()(x)


def nested_linear(mode):
    with mode:
        parts = torch.nested.nested_tensor([random(2, 3), random(4, 3)])
        return nn.functional.linear(parts, random(5, 3)).unbind()


def saved_tensor_overwritten():
    x = random(3).requires_grad_() * 1
    y = x.sin()
    with torch.no_grad():
        torch._foreach_mul_([x], 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    return x._version


CALLS = {
    "cond": cond_gradient,
    "flex_attention": attention_with_a_bias,
    "data": lambda: nn.Linear(2, 2).weight.data,
    "deepcopy": lambda: copy.deepcopy(nn.Linear(2, 2)).state_dict(),
    "encoder": lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2)(
        random(1, 3, 4)
    ),
    "average": average,
    "nested": lambda: nested_linear(contextlib.nullcontext()),
    "nested in inference": lambda: nested_linear(torch.inference_mode()),
    "export": exported,
    "make_fx": lambda: len(
        torch.fx.experimental.proxy_tensor.make_fx(lambda x: x.T.half())(random(2, 2)).graph.nodes
    ),
    "vmap of grad": lambda: torch.func.vmap(torch.func.grad(lambda x: x.roll(1)[0].sin()))(random(3, 4)),
    "versions": saved_tensor_overwritten,
    "compiled": lambda: torch.compile(lambda x: x.T.half().sin(), backend="aot_eager", fullgraph=True)(
        random(3, 4)
    ),
}


@each(CALLS)
def test_a_call(call):
    if torch.__version__ < "2.8" and call in (cond_gradient, attention_with_a_bias):
        with pytest.raises(NotImplementedError, match="no rule registered for HOP"), ak.survey():
            call()
        return
    torch.manual_seed(0)
    with ak.survey() as report:
        actual = call()
    torch.manual_seed(0)
    assert_close(actual, call(), rtol=0, atol=0)
    assert not report.as_dict()["failures"]


def test_surveys_of_two_threads_may_end_in_any_order():
    entered, may_leave = threading.Event(), threading.Event()

    def other():
        with ak.survey():
            entered.set()
            may_leave.wait()

    thread = threading.Thread(target=other)
    with ak.survey():
        thread.start()
        entered.wait()
    may_leave.set()
    thread.join()
    graphs = []
    torch.compile(lambda x: x + 1, backend=lambda graph, _: graphs.append(graph) or graph)(random(2))
    assert len(graphs) == 1


def test_a_failure_of_its_own_costs_only_a_row(monkeypatch):
    monkeypatch.setattr(prediction, "predict", lambda *_: 1 / 0)
    x = random(3, 4)
    with ak.survey() as report:
        rolled = x.neg().roll(1)
    assert torch.equal(rolled, -x.roll(1))
    assert report.step_launches == 1
    assert "could not account for 1 calls" in str(report)


def test_trainer_with_lora_on_bf16_and_gradient_checkpointing(tmp_path):
    def losses(context):
        torch.manual_seed(0)
        rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (8, 8))]
        config = transformers.Qwen2Config(**decoder(32, 16, 32, 2, 2, 1))
        arguments = transformers.TrainingArguments(
            tmp_path,
            max_steps=3,
            learning_rate=0.05,
            logging_steps=1,
            gradient_checkpointing=True,
            use_cpu=True,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        with context as report:
            model = transformers.Qwen2ForCausalLM(config).bfloat16()
            model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", lora_dropout=0.1))
            trainer = transformers.Trainer(model, arguments, train_dataset=rows)
            trainer.train()
        return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry], report

    surveyed, report = losses(ak.survey())
    assert surveyed == losses(contextlib.nullcontext())[0]
    assert len(set(surveyed)) == 3
    assert (report.optimiser.steps, report.as_dict()["failures"]) == (3, {})


QUICK = [
    "fft.fft",
    "linalg.solve",
    "matmul",
    "_foreach_add",
    "nn.functional.linear",
    "nn.LSTM",
    "nn.Bilinear",
    "cat",
    "to",
    "nn.BatchNorm2d",
]


@pytest.mark.parametrize("names", [QUICK, pytest.param(["all"], marks=pytest.mark.slow)], ids=["some", "all"])
def test_pytorchs_own_samples(names):
    command = [sys.executable, Path(__file__).with_name("op_infos.py"), *names]
    finished = subprocess.run(
        command, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
