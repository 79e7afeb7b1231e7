// Entries for `selftest` alone. Each runs a dense body as it would after a kernel that left the core's
// control bits wrong. They restore the bits themselves, because other processes may share the card.
#pragma once

#include "assign_sub/assign_sub.h"
#include "cast/cast.h"

namespace ak {

template <typename Tiling, typename Body>
class ControlProbe : public DenseKernel<Tiling, Body> {
public:
    __aicore__ inline void Process() {
        const uint64_t saved = get_ctrl();
        set_ctrl(sbitset1(sbitset1(sbitset0(saved, kKeepNanAndInf), kSaturateArithmetic), kWrapCasts));
        DenseKernel<Tiling, Body>::Process();
        set_ctrl(saved);
    }
};

}  // namespace ak

// clang-format off
#define AK_CONTROL_PROBE_ENTRIES(X)                                                             \
    AK_DENSE_ENTRY(X, assign_sub, probe_f16, 4, (101), ControlProbe, DenseFloatSub<half, half>) \
    AK_DENSE_ENTRY(X, assign_sub, probe_i16, 4, (108), ControlProbe, DenseIntegerSub<2>)        \
    AK_DENSE_ENTRY(X, cast, probe_i32, 3, AK_CAST_KEYS, ControlProbe, DenseCast<float, int32_t>)
// clang-format on
