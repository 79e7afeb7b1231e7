"""The kernels keep to the device's language, and the check refuses each kind of slip."""

import os
import re
import shutil

import pytest

from ascend_kernels._tiling import chips
from device_language.compiler import CLANG, ROOT, slips

pytestmark = pytest.mark.skipif(
    not shutil.which(CLANG) and "CI" not in os.environ, reason="needs clang 14 or later; set CLANG to name it"
)

SOUND = """
#include "common/vec.h"

constexpr uint32_t kCount = 8;

__aicore__ inline constexpr int32_t Twice(int32_t value) { return value * 2; }

struct Body {
    __aicore__ inline Body() : steps(1) {}
    __aicore__ inline float Scale(int32_t signed_count) { return static_cast<float>(signed_count) * 0.5f; }
    int32_t steps;
};

__global__ __vector__ void entry(GM_ADDR x, int32_t n) {
    __gm__ uint8_t* start = x + kCount;
    AscendC::GlobalTensor<uint8_t> memory;
    memory.SetGlobalBuffer(start);
    Body body;
    const float scale = sqrt(body.Scale(Twice(n)));
    ak::vec::Muls<float>(ak::Bytes(), ak::Bytes(), scale, kCount);
}
"""

TWICE = "__aicore__ inline constexpr int32_t Twice(int32_t value) { return value * 2; }"
MUTUAL = """
__aicore__ inline int32_t Twice(int32_t value);
__aicore__ inline int32_t Less(int32_t value) { return Twice(value - 1); }
__aicore__ inline int32_t Twice(int32_t value) { return value ? Less(value) + 2 : 0; }
"""

# What is replaced in the sound kernel, by what, and a part of the message.
SLIPS = {
    "local pointer to global memory": ("__gm__ uint8_t* start", "uint8_t* start", "cannot initialize"),
    "argument without __gm__": ("GM_ADDR x", "uint8_t* x", "cannot initialize"),
    "cast that drops __gm__": ("(start)", "(reinterpret_cast<uint8_t*>(start))", "is not allowed"),
    "stack address as global": ("x + kCount", "reinterpret_cast<uint8_t*>(&n)", "cannot initialize"),
    "method without __aicore__": ("__aicore__ inline float", "inline float", "__host__ function"),
    "constructor without __aicore__": ("__aicore__ inline Body", "inline Body", "no matching constructor"),
    "constexpr without __aicore__": ("__aicore__ inline constexpr", "constexpr", "no matching function"),
    "entry without __global__": ("__global__ __vector__", "__vector__", "no matching"),
    "entry without __vector__": ("__global__ __vector__", "__global__", "entry: an entry without __vector__"),
    "host variable": ("constexpr uint32_t kCount", "uint32_t kCount", "__host__ variable"),
    "double variable": ("const float scale", "const double scale", "poisoned"),
    "double literal": ("0.5f", "0.5", "Scale: a value is a double"),
    "unsigned to float": ("int32_t signed_count", "uint32_t signed_count", "Scale: a conversion between"),
    "float to unsigned": ("scale, kCount", "scale, scale", "entry: a conversion between"),
    "standard name": ("value * 2", "value * std::is_same_v<int, int32_t>", "poisoned"),
    "standard header": ('#include "common/vec.h"', '#include "common/vec.h"\n#include <array>', "poisoned"),
    "C library": ("Body body;", "Body body; memset(&body, 0, sizeof(body));", "no matching function"),
    "allocation": ("Body body;", "Body& body = *new Body;", "poisoned"),
    "virtual function": ("__aicore__ inline float", "__aicore__ virtual float", "poisoned"),
    "exception": ("Body body;", "Body body; if (n < 0) throw n;", "poisoned"),
    "recursion": ("value * 2", "value ? Twice(value - 1) + 2 : 0", "Twice: recursion"),
    "mutual recursion": (TWICE, MUTUAL, "recursion"),
    "insides of our Ascend C": ("Twice(n)", "AscendC::host::kBlockBytes", "poisoned"),
}


@pytest.mark.parametrize("arch", [chips.A2, chips.ASCEND_950])
def test_the_kernels_have_no_slip(arch):
    headers = sorted((ROOT / "ascend_kernels").rglob("*.h"))
    assert slips("\n".join(f'#include "{header}"' for header in headers), arch) == []


def test_no_macro_defines_an_entry():
    """CANN 8.5 looks an entry up by its place in a file, and ignores `__vector__` on one that it misses."""
    for header in (ROOT / "ascend_kernels").rglob("*.h"):
        assert not re.search(r"#define.*__global__", header.read_text().replace("\\\n", "")), header


def test_the_sound_kernel_has_no_slip():
    assert slips(SOUND, chips.A2) == []


@pytest.mark.parametrize("name", SLIPS)
def test_slip_is_refused(name):
    old, new, message = SLIPS[name]
    assert SOUND.count(old) == 1
    assert message in slips(SOUND.replace(old, new), chips.A2)[0]
