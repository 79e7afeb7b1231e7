// The kernel for operands that are each one run of memory. Its dtypes are fixed at compile time, so it is
// little code and few arguments, which is what a small launch's time depends on.
//
// Beyond those of body.h, a dense body has
//
//     uint32_t Width(uint32_t operand)
//     void Compute(const Bytes& out, const Bytes* inputs, const Context& context, uint32_t count)
#pragma once

#include "common/body.h"
#include "common/control.h"
#include "common/dense_walker.h"

namespace ak {

template <typename Tiling, typename Body>
class DenseKernel {
public:
    __aicore__ inline void Init(AscendC::TPipe& pipe, GM_ADDR* pointers, const Tiling& tiling) {
        const DenseHeader& header = tiling.header;
        header_ = &header;
        pointers_ = pointers;
        walker_.Init(pointers, tiling);
        for (uint32_t i = 0; i < kInputs; ++i) {
            pipe.InitBuffer(in_queues_[i], header.buffers, TileBytes(Body::Width(kFirstInput + i)));
        }
        pipe.InitBuffer(out_queue_, header.buffers, TileBytes(Body::Width(0)));
        InitContext<Body>(context_, pipe, pointers, header.scalars, header.mode, header.temp_bytes);
        if constexpr (Body::kStochastic) pipe.InitBuffer(positions_, TileBytes(4));
    }

    __aicore__ inline void Process() {
        const ArithmeticMode mode;
        if constexpr (Body::kStochastic) InitRounder();
        while (walker_.Next()) {
            CopyIn();
            Compute();
            CopyOut();
        }
    }

private:
    static constexpr uint32_t kInputs = Body::Roles::kInputs;
    static constexpr uint32_t kFirstInput = Body::Roles::kFirstInput;

    __aicore__ inline uint32_t TileBytes(uint32_t width) const {
        return RoundUp(header_->tile_count * width, kRepeatBytes);
    }

    __aicore__ inline void InitRounder() {
        const Bytes spread = positions_.template Get<uint8_t>();
        vec::Iota(spread, 0, header_->tile_count);
        vec::Muls<int32_t>(spread, spread, static_cast<int32_t>(StochasticRounder::kSpread),
                           header_->tile_count);
        context_.rounder.Init(spread);
    }

    __aicore__ inline void CopyIn() {
        for (uint32_t i = 0; i < kInputs; ++i) {
            const uint32_t operand = kFirstInput + i, width = Body::Width(operand);
            const Bytes tile = in_queues_[i].template AllocTensor<uint8_t>();
            if (Body::kTakesNumber && pointers_[operand] == nullptr) {
                vec::Fill(tile, context_.scalars.constant, width, walker_.count() * width);
            } else {
                LoadRun(tile, walker_.Gm(operand, width), walker_.count() * width);
            }
            in_queues_[i].EnQue(tile);
        }
    }

    __aicore__ inline void Compute() {
        Bytes inputs[kInputs];
        for (uint32_t i = 0; i < kInputs; ++i) inputs[i] = in_queues_[i].template DeQue<uint8_t>();
        const Bytes out = out_queue_.template AllocTensor<uint8_t>();
        if constexpr (Body::kStochastic) {
            context_.rounder.MoveTo(context_.scalars.seed, walker_.place(),
                                    static_cast<uint32_t>(walker_.position()));
        }
        Body::Compute(out, inputs, context_, walker_.count());
        out_queue_.EnQue(out);
        for (uint32_t i = 0; i < kInputs; ++i) in_queues_[i].FreeTensor(inputs[i]);
    }

    __aicore__ inline void CopyOut() {
        Bytes out = out_queue_.template DeQue<uint8_t>();
        StoreRun(walker_.Gm(0, Body::Width(0)), out, walker_.count() * Body::Width(0));
        out_queue_.FreeTensor(out);
    }

    const DenseHeader* header_;
    GM_ADDR* pointers_;
    DenseWalker<Tiling> walker_;
    Context context_;
    AscendC::TQue<AscendC::TPosition::VECIN, 1> in_queues_[kInputs];
    AscendC::TQue<AscendC::TPosition::VECOUT, 1> out_queue_;
    AscendC::TBuf<AscendC::TPosition::VECCALC> positions_;
};

}  // namespace ak
