"""Every rule catches its faulty kernels, at the right line, and lets their sound forms through."""

import contextlib
import itertools
import random
import re

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels._tiling import chips
from simulator.kernel_library import CSRC, HERE, launch

CHIPS = {"A2": chips.find("Ascend910B2"), "950": chips.find("Ascend950PR_9579")}
FAULTY = "faulty_kernels.cpp"
SOUND = "sound_kernels.cpp"


def read_expectations():
    """Map each kernel to the rule that it breaks, the line, and the one chip that objects, if only one."""
    expectations = {}
    for number, line in enumerate((HERE / FAULTY).read_text().splitlines(), 1):
        if start := re.match(r"KERNEL\(\w+, (\w+)\)", line):
            kernel = start[1]
            expectations[kernel] = None
        if mark := re.search(r";  // ([a-z-]+)(?: on (A2|950))?$", line):
            expectations[kernel] = (mark[1], number, mark[2])
    return expectations


EXPECTATIONS = read_expectations()


def run(kernel, chip, *, bug):
    x, y, wide_x, wide_y = (torch.ones(512, 8, dtype=torch.uint8) for _ in range(4))
    sparse_x, sparse_y = wide_x[:, :4], wide_y[:, :4]
    cores = 2 if kernel.startswith("cores") else 1
    launch(FAULTY, kernel, CHIPS[chip], [bug, x, y, sparse_x, sparse_y], written=[y, sparse_y], cores=cores)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("kernel", EXPECTATIONS)
def test_fault_is_caught_and_its_repair_is_not(kernel, chip):
    rule, line, only_on = EXPECTATIONS[kernel]
    run(kernel, chip, bug=False)
    if only_on not in (None, chip):
        run(kernel, chip, bug=True)
        return
    core = 1 if kernel.startswith("cores") else 0
    with pytest.raises(ak.KernelFault, match=rf"^{kernel}, core {core}, {FAULTY}:{line}: {rule}: \S"):
        run(kernel, chip, bug=True)


def test_every_rule_has_a_faulty_kernel_and_a_row_in_the_docs():
    rules = set(re.findall(r'constexpr char k\w+\[\] = "(.+)";', (CSRC / "sim/violation.h").read_text()))
    assert {rule for rule, _, _ in EXPECTATIONS.values()} == rules
    table = (CSRC.parent / "docs/simulator.md").read_text().split("## Rules")[1].split("###")[0]
    assert set(re.findall(r"^\| `(.+?)` \|", table, re.M)) == rules


def test_a_hazard_names_the_other_instruction():
    _, line, _ = EXPECTATIONS["vector_reads_before_the_load"]
    with pytest.raises(ak.KernelFault, match=f"V reads buffer bytes that MTE2 writes at {FAULTY}:{line - 2}"):
        run("vector_reads_before_the_load", "A2", bug=True)


def test_more_cores_than_the_chip_has():
    x = torch.ones(1)
    with pytest.raises(ak.KernelFault, match="resource-limit: launched on 49 cores, and the chip has 48"):
        launch(SOUND, "copy_bytes", CHIPS["A2"], [x, 0, x, 0, 4], cores=49)


@pytest.mark.parametrize(("chip", "legal"), [("A2", 79), ("950", 108)])
def test_every_cast_either_breaks_a_rule_or_runs(chip, legal):
    ran = 0
    for types_and_rounding in itertools.product(range(13), range(13), range(7)):
        y = torch.ones(4, dtype=torch.uint8)
        with contextlib.suppress(ak.KernelFault):
            launch(SOUND, "cast_zeros", CHIPS[chip], [y, *types_and_rounding], written=[y])
            assert not y.any()
            ran += 1
    assert ran == legal


def copy_bytes(source, source_offset, destination, destination_offset, count):
    """Return the rule that the copy breaks, if any."""
    arguments = [source, source_offset, destination, destination_offset, count]
    try:
        launch(SOUND, "copy_bytes", CHIPS["A2"], arguments, written=[destination])
    except ak.KernelFault as fault:
        return str(fault).split(": ")[1]
    return None


@pytest.mark.parametrize("seed", range(4))
def test_a_view_is_exactly_its_elements(seed):
    """Overlapping, interleaved and broadcast views too, against a list of their bytes."""
    choose = random.Random(seed)
    for _ in range(150):
        sizes = [choose.randint(1, 4) for _ in range(choose.randint(1, 3))]
        strides = [choose.choice([0, 1, 1, 2, 3, 4, 5, 8, 12, 16]) for _ in sizes]
        storage = torch.arange(200, dtype=torch.int16)
        view = storage.as_strided(sizes, strides, 3)
        elements = (torch.arange(200).as_strided(sizes, strides)).flatten().tolist()
        members = {2 * element + byte for element, byte in itertools.product(elements, (0, 1))}
        start, count = choose.randint(-1, max(members)), choose.choice([1, 2, 3, 4, 8])
        outside = start < 0 or start + count - 1 > max(members)
        inside = members.issuperset(range(start, start + count))

        dense = torch.full((8,), 255, dtype=torch.uint8)
        broken = copy_bytes(view, start, dense, 0, count)
        assert broken == ("global-bounds" if outside else None if inside else "never-written")
        if inside:
            assert dense[:count].equal(storage.view(torch.uint8)[6 + start :][:count])
        if len(set(elements)) == len(elements):
            broken = copy_bytes(dense, 0, view, start, count)
            assert broken == ("global-bounds" if outside else None if inside else "stray-write")
            assert inside or storage.equal(torch.arange(200, dtype=torch.int16))


def test_two_views_of_one_address_are_both_readable():
    x = torch.arange(64, dtype=torch.uint8)
    first, y = x[:1], torch.zeros(64, dtype=torch.uint8)
    for operands in ([first, 0, y, 0, 64, x], [x, 0, y, 0, 64, first]):
        launch(SOUND, "copy_bytes", CHIPS["A2"], operands, written=[y.zero_()])
        assert y.equal(x)


def test_strides_past_4_gib(tmp_path):
    stride = 2**32 + 64
    sparse_file = torch.from_file(str(tmp_path / "sparse"), True, stride + 8, dtype=torch.uint8)
    view, x = sparse_file.as_strided((2, 8), (stride, 1)), torch.arange(8, dtype=torch.uint8)
    assert copy_bytes(x, 0, view, stride, 8) is None
    assert view[1].equal(x)
    assert copy_bytes(x, 0, view, stride % 2**32, 8) == "stray-write"
