"""The survey command. It becomes `__main__`, so a script that gets as far as running has a process."""

import json
import subprocess
import sys

import pytest

from ascend_kernels import _cli
from torch_integration.test_distributed import torchrun

CAST = "torch.empty(64, 32).T.half()"


@pytest.fixture
def command(tmp_path):
    def run(source, *arguments, status=0, name="train.py"):
        (tmp_path / name).write_text(f"import os, sys, torch\n{source}\n")
        line = [sys.executable, "-m", "ascend_kernels", "survey", *arguments]
        finished = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=200)
        assert finished.returncode == status, finished.stderr
        return finished.stdout

    return run


AS_PYTHON_RUNS_IT = f"""
class Sample:
    pass

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 1
    def __getitem__(self, index):
        return Sample()

if __name__ == "__main__":
    import beside_the_script
    loader = torch.utils.data.DataLoader(Samples(), None, num_workers=1, multiprocessing_context="spawn")
    assert [type(each) for each in loader] == [Sample]
    os.chdir("/")
    assert os.path.isfile(__file__)
    print(sys.argv)
    {CAST}
    sys.stdout.close()
    sys.exit(3)
"""


def test_a_script_runs_as_under_python(command, tmp_path):
    (tmp_path / "beside_the_script.py").touch()
    output = command(
        AS_PYTHON_RUNS_IT, "--chip", "950", "--json", "out.json", "train.py", "--chip", "7", status=3
    )
    assert output.startswith("['train.py', '--chip', '7']\n")
    assert "On Ascend950PR_9579, ak.enable() would save 2 of" in output
    assert "train.py:19" in output
    # The worker is another process, as the ranks of a launcher are.
    assert "torchrun [its options] -m ascend_kernels survey" in output
    saved = json.loads((tmp_path / "out.json").read_text())
    assert (saved["launches_saved"], saved["calls"][0]["line"], saved["calls"][0]["served"]) == (2, 19, True)


def test_a_module_that_fails_is_still_reported(command, tmp_path):
    (tmp_path / "job").mkdir()
    source = f"print(__name__, __package__, sys.argv[1:]); {CAST}; 1 / 0"
    output = command(source, "-m", "job", "-x", name="job/__main__.py", status=1)
    assert output.startswith("__main__ job ['-x']\n")
    assert "would save 2 of 3" in output


ENDLESS = f"""
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters())
torch.empty(8, 64, 32).mT.half()
while True:
    model(torch.ones(2)).sum().backward()
    {CAST}
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("options", "steps", "casts"),
    [("--skip 2 --steps 3", "3 to 5", 3), ("--inference --skip 0 --steps 2", "1 to 2", 1)],
)
def test_a_few_steps_of_an_endless_run(command, options, steps, casts):
    output = command(ENDLESS, *options.split(), "train.py")
    assert f"The report covers steps {steps}." in output
    assert f"would save {2 * casts} of" in output


def test_under_torchrun_there_is_one_report_and_a_file_for_each_rank(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(f"import os, torch\nfor _ in range(1 + int(os.environ['RANK'])): {CAST}\n")
    output = torchrun("-m", "ascend_kernels", "survey", "--json", tmp_path / "out.json", script)
    assert (output.count("would save"), "This is rank 0 of 2." in output) == (1, True)
    files = [json.loads((tmp_path / name).read_text()) for name in ("out.json", "out.rank1.json")]
    assert [each["launches_saved"] for each in files] == [2, 4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "there is no file 'missing.py'"),
        (["--chip", "H100", "train.py"], "unknown chip"),
        (["--json", "no/such/folder.json", "train.py"], "cannot write a file"),
        (["--steps", "0", "train.py"], "must be at least 1"),
    ],
)
def test_bad_arguments_are_refused_before_the_script_runs(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("print('ran')")
    with pytest.raises(SystemExit):
        _cli.main(["survey", *arguments])
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out
