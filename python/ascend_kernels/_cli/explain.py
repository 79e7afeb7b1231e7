"""Print an op's plan on a chip, its traffic, and its modelled time beside the built-in's."""

import argparse
import itertools
import math
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import ascend_kernels as ak
from ascend_kernels._calls import lists, planning
from ascend_kernels._calls.operands import Scalar, dtype_name
from ascend_kernels._calls.record import OPERATORS, Operator, listed
from ascend_kernels._calls.schema import Parameter
from ascend_kernels._cli import explain_report
from ascend_kernels._cli.info import first_line
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime.estimate import estimate
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.dtypes import WIDTH
from ascend_kernels._tiling.job import View, contiguous_strides

# Up to these sizes the op really runs. The simulator follows each contiguous run, so gaps cost far more.
MAX_SIMULATED_BYTES = 256 << 20
MAX_SIMULATED_ELEMENTS_WITH_GAPS = 1 << 22

_DTYPE_ALIASES = {
    **{"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"},
    **{"f16": "float16", "f32": "float32", "f64": "float64"},
    **{"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"},
}

# Where in --dtype an argument's is, if it is not the first.
_DTYPE_INDEX = {"value": 1, "grad": 1, "exp_avg": 2, "exp_avg_sq": 2}
_FIXED_DTYPES = {"mask": torch.bool, "step": torch.float32}

_SEPARATOR = re.compile(r"\s*[,xX*\N{MULTIPLICATION SIGN}]\s*|\s+")

_EXAMPLES = f"""examples:
  explain roll 32x56x56x96 --shifts -3,-3 --dims 1,2 --dtype fp16
  explain masked_fill 8x16x512x512 8x1x512x512 --value -inf --chip 950PR_9579
  explain assign_sub 4096x4096 --dtype bf16,fp32 --alpha 1e-3
  explain cast 1024x768 --strides 1,1024 --to int8
  explain foreach_adamw 896x4864 896 --dtype bf16 --lr 1e-3 --rounding-seed 0
  explain dequantize_4bit 4096x4096 --blocksize 64 --quant-type nf4 --to bf16

Tensors of up to {MAX_SIMULATED_BYTES >> 20} MiB in all are simulated. Larger ones are estimated."""


class _Layout(NamedTuple):
    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @property
    def span(self) -> int:
        """Elements from the first to the last."""
        reach = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return 0 if 0 in self.shape else reach + 1

    def zeros(self, device: str) -> Tensor:
        storage = torch.zeros(self.span * self.dtype.itemsize, dtype=torch.uint8, device=device)
        return torch.empty(0, dtype=self.dtype, device=device).set_(
            storage.untyped_storage(), 0, self.shape, self.strides
        )


def _integers(text: str) -> tuple[int, ...]:
    inner = re.sub(r"^(torch\.)?Size", "", text.strip()).strip("()[] ").removesuffix(",")
    try:
        values = tuple(map(int, _SEPARATOR.split(inner))) if inner else ()
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of integers such as 8,64 or 8x64") from None
    if any(abs(value) >> 63 for value in values):
        raise argparse.ArgumentTypeError(f"{text!r} does not fit in 64 bits")
    return values


def _sizes(text: str) -> tuple[int, ...]:
    sizes = _integers(text)
    if any(size < 0 for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} has a negative entry")
    return sizes


def _dtype(text: str) -> torch.dtype:
    name = text.strip().lower().removeprefix("torch.")
    dtype = vars(torch).get(_DTYPE_ALIASES.get(name, name))
    if not isinstance(dtype, torch.dtype) or dtype_name(dtype) not in WIDTH:
        raise argparse.ArgumentTypeError(f"unknown dtype {text!r}; the known ones are {', '.join(WIDTH)}")
    return dtype


def _dtypes(text: str) -> list[torch.dtype]:
    return [_dtype(name) for name in text.split(",")]


def _number(text: str) -> complex:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float, complex):
        try:
            return kind(text)
        except ValueError:
            continue
    raise argparse.ArgumentTypeError(f"{text!r} is not a number")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    # argparse would take -3,-3 and -inf for options.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)
    add = parser.add_argument
    add("op", choices=OPERATORS, type=lambda name: name.lower().replace("-", "_"))
    add(
        "shapes",
        nargs="+",
        type=_sizes,
        metavar="SHAPE",
        help="8x64, 8,64 or '()', for each tensor in the op's order, or for each member of a list; "
        "a missing second one is the same as the first",
    )
    add("--chip", default="Ascend910B2", help="a SoC name, or a2, a3 or 950 (default: %(default)s)")
    add(
        "--dtype",
        type=_dtypes,
        default="float16",
        help="DTYPE, DTYPE,VALUE_DTYPE or, for AdamW, DTYPE,GRAD_DTYPE,MOMENT_DTYPE (default: %(default)s)",
    )
    add(
        "--strides",
        nargs="+",
        action="extend",
        type=_sizes,
        default=[],
        help="in elements, for the first tensors",
    )
    for option, parameter in _options(*OPERATORS.values()).items():
        takers = ", ".join(name for name, each in OPERATORS.items() if option in _options(each))
        if parameter.is_integer_list:
            add(f"--{option}", nargs="+", action="extend", type=_integers, help=takers)
        elif parameter.takes_number:
            note = ": a number in place of the tensor" if _is_tensor(parameter) else ""
            add(f"--{option}", type=_number, help=takers + note)
        elif parameter.types == ("bool",):
            add(f"--{option}", action="store_true", default=None, help=takers)
        elif parameter.types == ("ScalarType",):
            add(f"--{option}", type=_dtype, metavar="DTYPE", help=f"{takers}: the result's dtype")
        else:
            add(f"--{option}", type=int if parameter.types == ("int",) else str, help=takers)


def _is_tensor(parameter: Parameter) -> bool:
    """Whether a shape on the command line gives it."""
    return parameter.types[0].startswith("Tensor") and not parameter.default_text


def _is_option(parameter: Parameter) -> bool:
    return parameter.takes_number or not (parameter.takes_tensor or parameter.name == "shape")


def _option(parameter: Parameter) -> str:
    return "to" if parameter.name == "dtype" else parameter.name.replace("_", "-")


def _options(*operators: Operator) -> dict[str, Parameter]:
    parameters = [parameter for operator in operators for parameter in operator.parameters]
    return {_option(each): each for each in parameters if _is_option(each)}


def _given(args: argparse.Namespace, option: str) -> Any:
    return getattr(args, option.replace("-", "_"))


def main(args: argparse.Namespace) -> int:
    try:
        _check_options(args)
        explanation = _explain(args, chips.find(args.chip), _layouts(args))
    except ak.KernelFault:
        raise  # A bug in the package, not in the arguments.
    except (Refusal, ValueError, TypeError, IndexError, OverflowError, RuntimeError) as error:
        print(f"explain: error: {first_line(error)}", file=sys.stderr)
        return 2
    print(explain_report.describe(explanation))
    return 0


def _explain(
    args: argparse.Namespace, chip: chips.Chip, layouts: Sequence[_Layout]
) -> explain_report.Explanation:
    operator = OPERATORS[args.op]
    on_meta = _arguments(args, [layout.zeros("meta") for layout in layouts])
    getattr(ak, args.op)(**on_meta)  # for the checks and the messages that a user's call would get
    arguments = operator.bind(**on_meta)
    described = planning.describe(operator, arguments)
    prepared = planning.prepare(operator, chip, described)
    results = listed(prepared.result)
    simulated = _is_small(
        [*layouts, *(_Layout("", *view[:2], getattr(torch, view.dtype)) for view in results)]
    )
    if simulated:
        with ak.simulate(chip) as run:
            getattr(ak, args.op)(**_arguments(args, [layout.zeros("cpu") for layout in layouts]))
        records = run.launches
    else:
        named = zip(operator.names, arguments, described, strict=True)
        numbers = {name: argument for name, argument, form in named if isinstance(form, Scalar)}
        for encode in prepared.encoders:
            encode(**numbers)  # refuses one that does not fit
        records = [estimate(launch.prepared.plan, chip) for launch in prepared.launches]

    slots = dict(enumerate(planning.spread(operator, described)))
    slots |= {planning.RESULT_SLOT - index: result for index, result in enumerate(results)}
    views = {slot: view for slot, view in slots.items() if isinstance(view, View)}
    launches = [
        explain_report.Seen(launch.prepared.plan, list(map(views.get, launch.slots)), record)
        for launch, record in zip(prepared.launches, records, strict=True)
    ]
    built_in = operator.twin(chip, *described, prepared.result)
    return explain_report.Explanation(args.op, chip, simulated, launches, built_in, _kept_by_roll(args))


def _check_options(args: argparse.Namespace) -> None:
    own = _options(OPERATORS[args.op])
    for option in _options(*OPERATORS.values()):
        if option not in own and _given(args, option) is not None:
            raise ValueError(f"{args.op} takes no --{option}")
    for option, parameter in own.items():
        if _given(args, option) is None and not parameter.default_text and not _is_tensor(parameter):
            raise ValueError(f"{args.op} needs --{option}")


def _layouts_from_record(args: argparse.Namespace, operator: Operator) -> list[_Layout]:
    """For an op whose tensors differ in shape. The one shape that is given is that of the elements."""
    assert operator.layouts_for
    if len(args.shapes) > 1 or len(args.dtype) > 1 or args.strides:
        raise ValueError(f"{args.op} takes one shape, one dtype and no strides")
    options = {parameter.name: _given(args, option) for option, parameter in _options(operator).items()}
    shape, dtype = args.shapes[0], args.dtype[0]
    views = operator.layouts_for(
        View(shape, contiguous_strides(shape), dtype_name(dtype), dtype.itemsize), **options
    )
    names = [each.name for each in operator.parameters if _is_tensor(each)]
    return [_Layout(name, *views[name][:2], getattr(torch, views[name].dtype)) for name in names]


def _layouts(args: argparse.Namespace) -> list[_Layout]:
    if OPERATORS[args.op].layouts_for:
        return _layouts_from_record(args, OPERATORS[args.op])
    shapes = list(args.shapes)
    singles = [each for each in OPERATORS[args.op].parameters if _is_tensor(each) and not each.is_list]
    names = [each.name for each in singles if not each.takes_number or _given(args, _option(each)) is None]
    if single := OPERATORS[args.op].single:
        names = [name for name in single.names[: lists.list_count(single)] for _ in args.shapes]
        shapes = [() if name == "step" else shape for name, shape in zip(names, itertools.cycle(shapes))]
    elif len(shapes) > len(names):
        raise ValueError(f"{len(shapes)} shapes for {', '.join(names)}; write each without spaces, as 8x64")
    elif len(shapes) == 1 and len(names) > 1:
        shapes *= 2
    names = names[: len(shapes)]
    if len(args.dtype) > 1 + max(_DTYPE_INDEX.get(name, 0) for name in names):
        hint = (
            "give the result's with --to"
            if "to" in _options(OPERATORS[args.op])
            else "a second is for a value tensor"
        )
        raise ValueError(f"too many dtypes; {hint}")
    if len(args.strides) > len(shapes):
        raise ValueError(f"{len(args.strides)} lists of strides for {', '.join(names)}; write each as 64,1")
    all_strides = [*args.strides, *map(contiguous_strides, shapes[len(args.strides) :])]
    layouts = []
    for name, shape, strides in zip(names, shapes, all_strides, strict=True):
        if len(strides) != len(shape):
            raise ValueError(f"{name} has {len(shape)} dimensions and {len(strides)} strides")
        index = _DTYPE_INDEX.get(name, 0)
        dtype = _FIXED_DTYPES.get(name, args.dtype[index if index < len(args.dtype) else 0])
        layouts.append(_Layout(name, shape, strides, dtype))
        if max(layouts[-1].span, math.prod(shape)) * dtype.itemsize >> 56:
            raise ValueError(f"{name} is larger than any address space")
    return layouts


def _is_small(layouts: Sequence[_Layout]) -> bool:
    total = sum(max(one.span, math.prod(one.shape)) * one.dtype.itemsize for one in layouts)
    many_gaps = any(MAX_SIMULATED_ELEMENTS_WITH_GAPS < math.prod(one.shape) < one.span for one in layouts)
    return total <= MAX_SIMULATED_BYTES and not many_gaps


def _joined(parts: Sequence[tuple[int, ...]] | None) -> tuple[int, ...]:
    return sum(parts or (), ())


def _arguments(args: argparse.Namespace, tensors: Sequence[Tensor]) -> dict[str, Any]:
    remaining = iter(tensors)
    arguments: dict[str, Any] = {}
    for parameter in OPERATORS[args.op].parameters:
        given = _given(args, _option(parameter)) if _is_option(parameter) else None
        if parameter.is_list:
            given = [next(remaining) for _ in args.shapes]
        elif parameter.is_integer_list:
            given = args.shapes[0] if parameter.name == "shape" else _joined(given)
        elif _is_tensor(parameter) and given is None:
            given = next(remaining, 0)
        if given is not None:
            arguments[parameter.name] = given
    return arguments


def _kept_by_roll(args: argparse.Namespace) -> int | None:
    """How many elements a roll with a fill has to read."""
    if args.fill is None:
        return None
    shape, shifts = args.shapes[0], _joined(args.shifts)
    sizes, dims = (shape, _joined(args.dims)) if shape and _joined(args.dims) else ((math.prod(shape),), (0,))
    totals = [0] * len(sizes)
    for dim, shift in zip(dims, shifts, strict=False):
        totals[dim] += shift
    return math.prod(max(0, size - abs(shift)) for size, shift in zip(sizes, totals, strict=True))
