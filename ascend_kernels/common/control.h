// The core's control register, which decides what overflow, NaN and Inf become.
#pragma once

#include "common/vec.h"

namespace ak {

// Bits of the register.
constexpr int kKeepNanAndInf = 48;
constexpr int kSaturateArithmetic = 53;
constexpr int kWrapCasts = 59;

// While one of these lives, half and bfloat16 follow IEEE 754, integer arithmetic wraps, and casts to
// integers saturate. An earlier kernel may have left any other mode, and the next finds what we found.
// The class uses the compiler's intrinsics, because A2 has SetCtrlSpr only from CANN 9.1.
class ArithmeticMode {
public:
    __aicore__ inline ArithmeticMode() : saved_(get_ctrl()) {
        const uint64_t ieee = sbitset1(saved_, kKeepNanAndInf);
        set_ctrl(sbitset0(sbitset0(ieee, kSaturateArithmetic), kWrapCasts));
    }
    __aicore__ inline ~ArithmeticMode() { set_ctrl(saved_); }
    ArithmeticMode(const ArithmeticMode&) = delete;

private:
    uint64_t saved_;
};

}  // namespace ak
