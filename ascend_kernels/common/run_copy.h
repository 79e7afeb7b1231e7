// Copies of one contiguous run between GM and UB. They are DataCopyPad on bytes, which takes any GM
// address, and stores exactly what it is told.
#pragma once

#include "common/vec.h"

namespace ak {

using GmBytes = AscendC::GlobalTensor<uint8_t>;

__aicore__ inline GmBytes InGm(GM_ADDR tensor, int64_t offset, bool bypass_l2) {
    GmBytes gm;
    gm.SetGlobalBuffer(tensor);
    if (bypass_l2) gm.SetL2CacheHint(AscendC::CacheMode::CACHE_MODE_DISABLE);
    return gm[static_cast<uint64_t>(offset)];
}

// On MTE2, the pipe that loads.
__aicore__ inline void LoadRun(const Bytes& ub, const GmBytes& gm, uint32_t bytes) {
    AscendC::DataCopyPad(ub, gm, AscendC::DataCopyExtParams{1, bytes, 0, 0, 0},
                         AscendC::DataCopyPadExtParams<uint8_t>());
}

// On MTE3, the pipe that stores.
__aicore__ inline void StoreRun(const GmBytes& gm, const Bytes& ub, uint32_t bytes) {
    AscendC::DataCopyPad(gm, ub, AscendC::DataCopyExtParams{1, bytes, 0, 0, 0});
}

}  // namespace ak
