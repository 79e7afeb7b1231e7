"""Small random programs that mix our writes with views, clones, aliases, subclasses and autograd.

test_compiled_writes.py compiles a few. For a longer search, run this from tests/:

    python -m torch_integration.programs inductor 100 200    # the graphs with these seeds
"""

import collections
import dataclasses
import random
import sys

import torch
from torch.testing._internal.two_tensor import TwoTensor

import ascend_kernels as ak
from torch_integration import twins
from torch_integration.compiler import quick_compiler

PROGRAMS_IN_A_GRAPH = 6  # starting a compiler costs more than a program does
INPUTS = "a", "b", "c"

# Each takes a 4 x 4 input from 64 elements of storage. The second call of a graph moves it by `shift`.
LAYOUTS = {
    "whole": lambda storage, shift: storage[:16].clone().view(4, 4).detach(),
    "first": lambda storage, shift: storage[shift : shift + 16].view(4, 4),
    "offset": lambda storage, shift: storage[8 + shift : 24 + shift].view(4, 4),
    "transposed": lambda storage, shift: storage[shift : shift + 16].view(4, 4).t(),
    "strided": lambda storage, shift: storage.view(8, 8)[2:6, ::2],
}

# In these templates, each {} stands for a variable, and {i} for an index.
VIEWS = [
    *["{}[{i}]", "{}[:, {i}]", "{}[1:]", "{}[:2]", "{}[2:]", "{}[::2]", "{}[..., 1:3]", "{}.t()"],
    *["{}.view(-1)[4:8]", "{}.diagonal()", "{}.unbind()[{i}]", "{}.chunk(2)[1]", "{}[None]"],
    *["{}.detach()", "{}.view_as({})", "{}.expand(4, 4)", "{}[{i}, {i}]"],
]
# Inductor replaces most of these by their operand.
COPIES = ["{}.clone()", "{}.clone()", "({} * 1)", "({} + 0)", "torch.cat([{}])", "{}.contiguous()"]
RESULTS = [
    *["({} + {})", "({} * 2)", "{}.flip(0)", "({} @ torch.ones(4, 4))", "torch.cat([{}, {}])[2:6]"],
    *["ops.roll({}, 1, 0)", "ops.cast({}, torch.float32)", "ops.masked_fill({}, {} > 20, 3)"],
]
WRITES = [
    *["ops.assign({}, {})", "ops.assign({}, {i})", "ops.assign_sub({}, {})", "ops.assign_sub({}, {i})"],
    *["ops.assign_sub({}, {}, alpha=2)", "ops.masked_fill_({}, {} > 20, {i})"],
    "ops.masked_fill_({}, {} > 20, {}.flatten()[0], invert=True)",
    *["ops.foreach_assign([{}, {}], [{}, {}])", "ops.foreach_assign_sub([{}, {}], [{}, {}])"],
    "ops.foreach_assign_sub([{}, {}, {}], [{}, {}, {}], alpha=2)",
    *["ops.assign_lerp({}, {}, 2)", "ops.foreach_assign_lerp([{}, {}], [{}, {}], torch.tensor(2.0))"],
]
BUILT_IN_WRITES = ["{}.add_(1)", "{}.copy_({})", "{}.clamp_(max=30)"]
LOSSES = ["loss = loss + (w * {}).sum()", "loss = loss + ops.masked_fill_(w * {}, {} > 20, 1).sum()"]


@dataclasses.dataclass
class Program:
    layouts: list
    wrapped: bool  # the inputs are of a wrapper subclass, as DTensors are
    lines: list = dataclasses.field(default_factory=list)
    outputs: list = dataclasses.field(default_factory=list)

    def source(self, name="program"):
        body = ["loss = w.sum()", *self.lines, f"return loss, [{', '.join(self.outputs)}]"]
        return "\n    ".join([f"def {name}(ops, w, {', '.join(INPUTS)}):", *body])

    def inputs(self, training, shift):
        """Return the arguments, and every tensor whose memory they use. Small integers keep sums exact."""
        w, tensors, storages = torch.arange(16.0).view(4, 4).clone(), [], []
        for layout, step in zip(self.layouts, (7, 11, 13), strict=True):
            pair = [(torch.arange(64.0) * step + start) % 67 for start in (step, 2 * step)]
            first, second = (LAYOUTS[layout](storage, shift).detach() for storage in pair)
            tensors.append(TwoTensor(first, second) if self.wrapped else first)
            storages += pair
        w = TwoTensor(w, w + 1) if self.wrapped else w
        return [w.requires_grad_(training), *tensors], storages + tensors


@dataclasses.dataclass
class Graph:
    programs: list
    training: bool
    dynamic: bool = False
    inference_mode: bool = False

    def source(self):
        names = [f"program_{index}" for index in range(len(self.programs))]
        calls = ", ".join(f"{name}(ops, *inputs[{index}])" for index, name in enumerate(names))
        functions = [program.source(name) for program, name in zip(self.programs, names, strict=True)]
        return "\n".join([*functions, f"def graph(ops, inputs):\n    return [{calls}]"])

    def function(self):
        scope = {"torch": torch, "__name__": __name__}
        exec(self.source(), scope)
        return scope["graph"]

    def observe(self, function, ops, shift=0):
        """Call `function`, and return all that a user could see afterwards, for each program."""
        with torch.inference_mode(self.inference_mode):
            inputs, memories = zip(*(p.inputs(self.training, shift) for p in self.programs), strict=True)
            results = function(ops, list(inputs))
            if self.training:
                sum(total(loss) * 3 for loss, _ in results).backward()
            seen = []
            for (w, *_), memory, (loss, outputs) in zip(inputs, memories, results, strict=True):
                values = numbers([loss, *outputs, *memory, *([w.grad] if self.training else [])])
                for tensor in memory:  # an output must share memory with an input only if it does in eager
                    tensor.add_(100)
                seen.append(values + numbers(outputs))
        return seen

    def differences(self, backend, ops=ak):
        """Return the programs whose compiled results are not the eager ones."""
        torch.compiler.reset()
        eager = self.function()
        compiled = torch.compile(eager, backend=backend, fullgraph=True, dynamic=self.dynamic)
        wrong = {}
        for shift in (0, 4):
            expected, actual = self.observe(eager, twins, shift), self.observe(compiled, ops, shift)
            assert self.observe(eager, ak, shift) == expected, self.source()
            wrong |= {i: self.programs[i] for i in range(len(expected)) if expected[i] != actual[i]}
        return list(wrong.values())


def total(loss):
    return Unwrap.apply(loss) if isinstance(loss, TwoTensor) else loss


class Unwrap(torch.autograd.Function):
    @staticmethod
    def forward(ctx, pair):
        return pair.a + pair.b

    @staticmethod
    def backward(ctx, gradient):
        return TwoTensor(gradient, gradient.clone())


def numbers(tensors):
    parts = [part for t in tensors for part in ((t.a, t.b) if isinstance(t, TwoTensor) else (t,))]
    return [part.tolist() for part in parts]


def runs_eagerly(program, training):
    graph = Graph([program], training)
    try:
        graph.observe(graph.function(), ak)
        graph.observe(graph.function(), twins)
    except (RuntimeError, IndexError):
        return False
    return True


def draw_program(rng, training, wrapped):
    """Draw lines, and keep those that eager mode accepts."""
    program = Program(rng.choices(list(LAYOUTS), [5, 1, 1, 1, 1], k=len(INPUTS)), wrapped)
    variables = list(INPUTS)

    def operand():
        name = rng.choice(variables)
        return rng.choice(["{}"] * 30 + VIEWS[:8] + COPIES).format(name, i=rng.randrange(4))

    def fill(template):
        return template.format(*(operand() for _ in range(template.count("{}"))), i=rng.randrange(4))

    kinds = [VIEWS, COPIES, RESULTS, WRITES, BUILT_IN_WRITES, LOSSES]
    for kind in rng.choices(kinds, [2, 2, 2, 6, 1, 3 * training], k=rng.randint(3, 8)):
        name = f"t{len(variables)}" if kind in (VIEWS, COPIES, RESULTS) else None
        for _ in range(5):
            line = f"{name} = {fill(rng.choice(kind))}" if name else fill(rng.choice(kind))
            if runs_eagerly(dataclasses.replace(program, lines=[*program.lines, line]), training):
                program.lines.append(line)
                variables += [name] if name else []
                break
    program.outputs = [rng.choice(["{}", "{}.clone()", "{} + 1"]).format(v) for v in rng.sample(variables, 2)]
    return program


def draw_graph(seed):
    rng = random.Random(seed)
    training, wrapped = seed % 3 == 1, seed % 4 == 2
    programs = [draw_program(rng, training, wrapped and index < 2) for index in range(PROGRAMS_IN_A_GRAPH)]
    return Graph(programs, training, dynamic=seed % 16 == 15, inference_mode=seed % 12 == 5)


def outcome(graph, backend, ops):
    try:
        return "differs" if graph.differences(backend, ops) else "agrees"
    except Exception as error:
        return f"raises {type(error).__name__}: {str(error)[:200]!r}"


def search(backend, seeds):
    """Print each program that goes wrong, and whether it also does with PyTorch's ops in place of ours."""
    counts = collections.Counter()
    for seed in seeds:
        graph = draw_graph(seed)
        try:
            suspects = graph.differences(backend)
        except Exception:
            suspects = graph.programs
        counts["programs"] += len(graph.programs)
        for program in suspects:
            alone = dataclasses.replace(graph, programs=[program])
            ours = outcome(alone, backend, ak)
            if ours != "agrees":
                theirs = outcome(alone, backend, twins)
                counts[f"ours {ours.split()[0]}, PyTorch's {theirs.split()[0]}"] += 1
                print(
                    f"# seed {seed}, {program.layouts}: ours {ours}; PyTorch's {theirs}\n{program.source()}"
                )
        print(f"# {backend}, up to seed {seed}: {dict(counts)}", file=sys.stderr)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with quick_compiler():
        search(sys.argv[1], range(int(sys.argv[2]), int(sys.argv[3])))
