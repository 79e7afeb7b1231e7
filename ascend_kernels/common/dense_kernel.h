// The kernel for operands that are each one run of memory. Its dtypes are fixed at compile time, so it is
// little code and few arguments, which is what a small launch's time depends on.
//
// Beyond those of body.h, a dense body has
//
//     uint32_t Width(uint32_t operand)
//     void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context, uint32_t count)
//
// and, if its roles include a number for each member,
//
//     void StartMember(Context& context, GM_ADDR number)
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
        pipe.InitBuffer(in_queue_, header.buffers, LayOut(in_offsets_, kFirstInput));
        pipe.InitBuffer(out_queue_, header.buffers, LayOut(out_offsets_, 0));
        InitContext<Body>(context_, pipe, pointers, header.scalars, header.mode, header.temp_bytes);
        if constexpr (Body::kStochastic) pipe.InitBuffer(positions_, TileBytes(4));
    }

    __aicore__ inline void Process() {
        if (Body::Skips(context_)) return;
        const ArithmeticMode mode;
        if constexpr (Body::kStochastic) InitRounder();
        while (walker_.Next()) {
            if constexpr (Body::Roles::kHasMemberScalar) NoteMember();
            CopyIn();
            Compute();
            CopyOut();
        }
    }

private:
    static constexpr uint32_t kOutputs = Body::Roles::kOutputs;
    static constexpr uint32_t kInputs = Body::Roles::kInputs;
    static constexpr uint32_t kFirstInput = Body::Roles::kFirstInput;

    __aicore__ inline uint32_t TileBytes(uint32_t width) const {
        return RoundUp(header_->tile_count * width, kRepeatBytes);
    }

    // The inputs' tiles lie side by side in one buffer, and so do the outputs'. Each buffer of a queue takes
    // an event id, and A2 has too few for four inputs with two buffers each. Returns the buffer's bytes.
    template <uint32_t kCount>
    __aicore__ inline uint32_t LayOut(uint32_t (&offsets)[kCount], uint32_t first_operand) const {
        uint32_t bytes = 0;
        for (uint32_t i = 0; i < kCount; ++i) {
            offsets[i] = bytes;
            bytes += TileBytes(Body::Width(first_operand + i));
        }
        return bytes;
    }

    __aicore__ inline void InitRounder() {
        const Bytes spread = positions_.template Get<uint8_t>();
        vec::Iota(spread, 0, header_->tile_count);
        vec::Muls<int32_t>(spread, spread, static_cast<int32_t>(StochasticRounder::kSpread),
                           header_->tile_count);
        context_.rounder.Init(spread);
    }

    __aicore__ inline void NoteMember() {
        if (walker_.place() == place_) return;
        place_ = walker_.place();
        Body::StartMember(context_, walker_.Tensor(Body::Roles::kOperands - 1));
    }

    __aicore__ inline void CopyIn() {
        const Bytes buffer = in_queue_.template AllocTensor<uint8_t>();
        for (uint32_t i = 0; i < kInputs; ++i) {
            const uint32_t operand = kFirstInput + i, width = Body::Width(operand);
            const Bytes tile = TileIn(buffer, in_offsets_, i);
            if (Body::kTakesNumber && pointers_[operand] == nullptr) {
                vec::Fill(tile, header_->scalars.constant, width, walker_.count() * width);
            } else {
                LoadRun(tile, walker_.Gm(operand, width), walker_.count() * width);
            }
        }
        in_queue_.EnQue(buffer);
    }

    __aicore__ inline void Compute() {
        Bytes in = in_queue_.template DeQue<uint8_t>();
        const Bytes out = out_queue_.template AllocTensor<uint8_t>();
        Bytes inputs[kInputs], outputs[kOutputs];
        for (uint32_t i = 0; i < kInputs; ++i) inputs[i] = TileIn(in, in_offsets_, i);
        for (uint32_t i = 0; i < kOutputs; ++i) outputs[i] = TileIn(out, out_offsets_, i);
        if constexpr (Body::kStochastic) {
            context_.rounder.MoveTo(context_.scalars.seed, walker_.place(),
                                    static_cast<uint32_t>(walker_.position()));
        }
        Body::Compute(outputs, inputs, context_, walker_.count());
        out_queue_.EnQue(out);
        in_queue_.FreeTensor(in);
    }

    __aicore__ inline void CopyOut() {
        Bytes buffer = out_queue_.template DeQue<uint8_t>();
        for (uint32_t i = 0; i < kOutputs; ++i) {
            const uint32_t width = Body::Width(i);
            StoreRun(walker_.Gm(i, width), TileIn(buffer, out_offsets_, i), walker_.count() * width);
        }
        out_queue_.FreeTensor(buffer);
    }

    template <uint32_t kCount>
    __aicore__ static inline Bytes TileIn(const Bytes& buffer, const uint32_t (&offsets)[kCount],
                                          uint32_t index) {
        return kCount == 1 ? buffer : buffer[offsets[index]];
    }

    const DenseHeader* header_;
    GM_ADDR* pointers_;
    DenseWalker<Tiling> walker_;
    typename Body::Context context_;
    uint32_t place_ = ~0u;  // Of the member whose number has been read.
    AscendC::TQue<AscendC::TPosition::VECIN, 1> in_queue_;
    AscendC::TQue<AscendC::TPosition::VECOUT, 1> out_queue_;
    uint32_t in_offsets_[kInputs];
    uint32_t out_offsets_[kOutputs];
    AscendC::TBuf<AscendC::TPosition::VECCALC> positions_;
};

}  // namespace ak
