// A contiguous cast between any dtypes with a short route. Its steps are data, as a strided entry's are, so
// one entry serves every such pair. Its walk is a dense entry's, so a small launch is quick.
#pragma once

#include "common/control.h"
#include "common/dense_walker.h"
#include "common/run_step.h"

namespace ak {

// The header's `mode` is the bytes of an element of x. `temp` holds two planes of words, which take the
// steps' results in turn, and a third for the steps' own use. The plan leaves out those that the route does
// not need.
template <typename Tiling, typename Body>
class DenseRouteKernel {
public:
    __aicore__ inline void Init(AscendC::TPipe& pipe, GM_ADDR* pointers, const Tiling& tiling) {
        const DenseHeader& header = tiling.header;
        tiling_ = &tiling;
        walker_.Init(pointers, tiling);
        x_width_ = header.mode;
        y_width_ = tiling.route[tiling.step_count - 1].width;
        plane_bytes_ = RoundUp(4 * header.tile_count, kRepeatBytes);
        pipe.InitBuffer(in_queue_, header.buffers, RoundUp(header.tile_count * x_width_, kRepeatBytes));
        pipe.InitBuffer(out_queue_, header.buffers, RoundUp(header.tile_count * y_width_, kRepeatBytes));
        InitContext<Body>(context_, pipe, pointers, tiling.scalars, header.mode, header.temp_bytes);
        planes_ = context_.temp;
        if (header.temp_bytes > 2 * plane_bytes_) context_.temp = planes_[2 * plane_bytes_];
    }

    __aicore__ inline void Process() {
        const ArithmeticMode mode;
        while (walker_.Next()) {
            CopyIn();
            Compute();
            CopyOut();
        }
    }

private:
    __aicore__ inline void CopyIn() {
        const Bytes x = in_queue_.template AllocTensor<uint8_t>();
        LoadRun(x, walker_.Gm(1, walker_.position() * x_width_, true), walker_.count() * x_width_);
        in_queue_.EnQue(x);
    }

    __aicore__ inline void Compute() {
        Bytes x = in_queue_.template DeQue<uint8_t>();
        const Bytes y = out_queue_.template AllocTensor<uint8_t>();
        Bytes src = x;
        for (uint32_t i = 0; i < tiling_->step_count; ++i) {
            const Bytes dst = i + 1 == tiling_->step_count ? y : planes_[i % 2 * plane_bytes_];
            const typename Tiling::Step& step = tiling_->route[i];
            Convert<false>(static_cast<StepOp>(step.op), {dst, src, step.width, walker_.count()}, context_);
            src = dst;
        }
        out_queue_.EnQue(y);
        in_queue_.FreeTensor(x);
    }

    __aicore__ inline void CopyOut() {
        Bytes y = out_queue_.template DeQue<uint8_t>();
        StoreRun(walker_.Gm(0, walker_.position() * y_width_, false), y, walker_.count() * y_width_);
        out_queue_.FreeTensor(y);
    }

    const Tiling* tiling_;
    DenseWalker<Tiling> walker_;
    Context context_;
    Bytes planes_;
    uint32_t plane_bytes_;
    uint32_t x_width_;
    uint32_t y_width_;
    AscendC::TQue<AscendC::TPosition::VECIN, 1> in_queue_;
    AscendC::TQue<AscendC::TPosition::VECOUT, 1> out_queue_;
};

}  // namespace ak
