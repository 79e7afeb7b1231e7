// An operand in global memory, and the copies that move one tile of it.
#pragma once

#include "common/walker.h"

namespace ak {

class Operand {
public:
    __aicore__ inline void Bind(const Tiling& tiling, uint32_t index, GM_ADDR address) {
        tiling_ = &tiling;
        index_ = index;
        address_ = address;
    }

    __aicore__ inline uint32_t index() const { return index_; }
    __aicore__ inline const Access& access() const { return tiling_->access[index_]; }

    __aicore__ inline void Load(const Bytes& tile, const Walker& walker) const {
        Move<true, false>(tile, walker);
    }
    __aicore__ inline void Store(const Bytes& tile, const Walker& walker) const {
        Move<false, false>(tile, walker);
    }

    // For a tile of one repeated element. It needs no pitch, so only its first UniformBytes are read.
    __aicore__ inline void StoreUniform(const Bytes& tile, const Walker& walker) const {
        Move<false, true>(tile, walker);
    }
    __aicore__ inline uint32_t UniformBytes(const Walker& walker) const {
        return Bursts(walker) * RoundUp(BurstBytes(walker), kBlockBytes);
    }

private:
    __aicore__ inline uint32_t Bursts(const Walker& walker) const {
        return access().burst_axis == kNoAxis ? 1 : walker.Extent(access().burst_axis);
    }

    __aicore__ inline uint32_t BurstBytes(const Walker& walker) const {
        uint32_t run = 1;
        for (uint32_t axis = 0; axis < tiling_->axis_count; ++axis) {
            if (access().run_axes >> axis & 1) run += (walker.Extent(axis) - 1) * access().pitch[axis];
        }
        return run * access().width;
    }

    // Always DataCopyPad on bytes: it takes any global address, and stores exactly what it is told.
    template <bool kLoad, bool kUniform>
    __aicore__ inline void Move(const Bytes& tile, const Walker& walker) const {
        const Access& how = access();
        AscendC::GlobalTensor<uint8_t> memory;
        memory.SetGlobalBuffer(address_ + walker.SegmentOffset(index_));
        if (kLoad && how.bypass_l2) memory.SetL2CacheHint(AscendC::CacheMode::CACHE_MODE_DISABLE);

        AscendC::DataCopyExtParams params;
        using Gap = decltype(params.srcStride);
        params.blockCount = static_cast<uint16_t>(Bursts(walker));
        params.blockLen = BurstBytes(walker);
        Gap global_gap = 0, local_gap = 0;
        if (params.blockCount > 1) {
            global_gap = static_cast<Gap>(walker.Stride(index_, how.burst_axis) - params.blockLen);
            if (!kUniform)
                local_gap = (how.pitch[how.burst_axis] * how.width - params.blockLen) / kBlockBytes;
        }
        params.srcStride = kLoad ? global_gap : local_gap;
        params.dstStride = kLoad ? local_gap : global_gap;

        uint32_t copies = 1;
        for (uint32_t axis = 0; axis < tiling_->axis_count; ++axis) {
            if (how.loop_axes >> axis & 1) copies *= walker.Extent(axis);
        }
        const int64_t origin = walker.Offset(index_);
        for (uint32_t copy = 0; copy < copies; ++copy) {
            int64_t global = origin;
            uint32_t local = 0;
            for (uint32_t axis = 0, rest = copy; rest != 0; ++axis) {
                if ((how.loop_axes >> axis & 1) == 0) continue;
                const uint32_t index = rest % walker.Extent(axis);
                rest /= walker.Extent(axis);
                global += index * walker.Stride(index_, axis);
                if (!kUniform) local += index * how.pitch[axis] * how.width;
            }
            if constexpr (kLoad) {
                AscendC::DataCopyPad(tile[local], memory[static_cast<uint64_t>(global)], params,
                                     AscendC::DataCopyPadExtParams<uint8_t>());
            } else {
                AscendC::DataCopyPad(memory[static_cast<uint64_t>(global)], tile[local], params);
            }
        }
    }

    const Tiling* tiling_;
    uint32_t index_;
    GM_ADDR address_;
};

}  // namespace ak
