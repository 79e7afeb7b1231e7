// The kernel for operands that are each one run of memory. Its dtypes are fixed at compile time, so it is
// little code and few arguments, which is what a small launch's time depends on.
//
// Beyond those of body.h, a dense body has
//
//     uint32_t Width(uint32_t operand)
//     void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context, uint32_t count)
//
// With kHasMemberScalar it also has
//
//     void StartMember(Context& context, GM_ADDR number)
//
// A body with kHasBlocks derives from BlockBody, in blocks.h.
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
        tiling_ = &tiling;
        pointers_ = pointers;
        walker_.Init(pointers, tiling);
        if constexpr (Body::kHasBlocks) {
            pipe_ = &pipe;
            context_.blocks.Init(header);
        }
        pipe.InitBuffer(in_queue_, header.buffers, LayOut(in_offsets_, kFirstInput));
        pipe.InitBuffer(out_queue_, header.buffers, LayOut(out_offsets_, 0));
        InitContext<Body>(context_, pipe, pointers, tiling.scalars, header.mode, header.temp_bytes);
        if constexpr (Body::kStochastic) {
            pipe.InitBuffer(positions_, RoundUp(4 * header.tile_count, kRepeatBytes));
        }
    }

    __aicore__ inline void Process() {
        if (Body::Skips(context_)) return;
        const ArithmeticMode mode;
        if constexpr (Body::kStochastic) InitRounder();
        if constexpr (Body::kHasBlocks) Body::Prepare(context_, *pipe_, pointers_);
        if constexpr (Body::kMayStream) {
            // A store past L2 holds HBM for long. So the next load goes first, or the vector pipe would idle.
            for (bool has_result = false;; has_result = true) {
                const bool has_tile = NextTile();
                if (has_tile) CopyIn();
                if (has_result) CopyOut();
                if (!has_tile) return;
                Compute();
                for (uint32_t i = 0; i < kOutputs; ++i) destinations_[i] = Destination(i);
            }
        } else {
            while (NextTile()) {
                CopyIn();
                Compute();
                CopyOut();
            }
        }
    }

private:
    static constexpr uint32_t kOutputs = Body::Roles::kOutputs;
    static constexpr uint32_t kInputs = Body::Roles::kInputs;
    static constexpr uint32_t kFirstInput = Body::Roles::kFirstInput;

    struct Span {
        GmBytes gm;
        uint32_t bytes;
    };

    __aicore__ inline bool NextTile() {
        if constexpr (Body::kHasMemberScalar || Body::kHasBlocks) {
            if (!walker_.Next()) return false;
            if constexpr (Body::kHasMemberScalar) NoteMember();
            if constexpr (Body::kHasBlocks) {
                walker_.Shorten(Body::StartTile(context_, pointers_, walker_.position(), walker_.count()));
            }
            return true;
        }
        return walker_.Next();
    }

    // How many of an operand's values stand for its first `elements`.
    template <typename Count>
    __aicore__ inline Count Values(uint32_t operand, Count elements) const {
        if constexpr (Body::kHasBlocks) return context_.blocks.Values(Body::ExtentOf(operand), elements);
        return elements;
    }

    __aicore__ inline GmBytes Gm(uint32_t operand, uint32_t width) const {
        int64_t first = walker_.position();
        if constexpr (Body::kHasBlocks) first = context_.blocks.First(Body::ExtentOf(operand), first);
        return walker_.Gm(operand, first * width, Body::kMayStream || operand != 0);
    }

    __aicore__ inline Span Destination(uint32_t operand) const {
        const uint32_t width = Body::Width(operand);
        return {Gm(operand, width), Values(operand, walker_.count()) * width};
    }

    // The inputs' tiles lie side by side in one buffer, and so do the outputs'. Each buffer of a queue takes
    // an event id, and A2 has too few for four inputs with two buffers each. Returns the buffer's bytes.
    template <uint32_t kCount>
    __aicore__ inline uint32_t LayOut(uint32_t (&offsets)[kCount], uint32_t first_operand) const {
        uint32_t bytes = 0, capacity = tiling_->header.tile_count;
        if constexpr (Body::kHasBlocks) capacity = context_.blocks.capacity();
        for (uint32_t i = 0; i < kCount; ++i) {
            offsets[i] = bytes;
            const uint32_t operand = first_operand + i;
            bytes += RoundUp(Values(operand, capacity) * Body::Width(operand), kRepeatBytes);
        }
        return bytes;
    }

    __aicore__ inline void InitRounder() {
        const Bytes spread = positions_.template Get<uint8_t>();
        vec::Iota(spread, 0, tiling_->header.tile_count);
        vec::Muls<int32_t>(spread, spread, static_cast<int32_t>(StochasticRounder::kSpread),
                           tiling_->header.tile_count);
        context_.rounder.Init(spread);
    }

    __aicore__ inline void NoteMember() {
        if (walker_.member() == member_) return;
        member_ = walker_.member();
        Body::StartMember(context_, walker_.Tensor(Body::Roles::kOperands - 1));
    }

    __aicore__ inline void CopyIn() {
        const Bytes buffer = in_queue_.template AllocTensor<uint8_t>();
        for (uint32_t i = 0; i < kInputs; ++i) {
            const uint32_t operand = kFirstInput + i, width = Body::Width(operand);
            const uint32_t bytes = Values(operand, walker_.count()) * width;
            const Bytes tile = TileIn(buffer, in_offsets_, i);
            if constexpr (Body::kTakesNumber) {
                if (pointers_[operand] == nullptr) {
                    vec::Fill(tile, tiling_->scalars.constant, width, bytes);
                    continue;
                }
            }
            LoadRun(tile, Gm(operand, width), bytes);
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
            const Span to = Body::kMayStream ? destinations_[i] : Destination(i);
            StoreRun(to.gm, TileIn(buffer, out_offsets_, i), to.bytes);
        }
        out_queue_.FreeTensor(buffer);
    }

    template <uint32_t kCount>
    __aicore__ static inline Bytes TileIn(const Bytes& buffer, const uint32_t (&offsets)[kCount],
                                          uint32_t index) {
        return kCount == 1 ? buffer : buffer[offsets[index]];
    }

    AscendC::TPipe* pipe_;
    const Tiling* tiling_;
    GM_ADDR* pointers_;
    DenseWalker<Tiling> walker_;
    Span destinations_[kOutputs];  // With kMayStream: of the tile that is still to be stored.
    typename Body::Context context_;
    uint32_t member_ = ~0u;  // Of the member whose number has been read.
    AscendC::TQue<AscendC::TPosition::VECIN, 1> in_queue_;
    AscendC::TQue<AscendC::TPosition::VECOUT, 1> out_queue_;
    uint32_t in_offsets_[kInputs];
    uint32_t out_offsets_[kOutputs];
    AscendC::TBuf<AscendC::TPosition::VECCALC> positions_;
};

}  // namespace ak
