// The kernel for operands of any layout and dtype. What it does to a tile is data: the steps in its tiling.
// For `var -= row`, with an fp32 matrix and one bf16 row, they are:
//
//     CopyIn     var's tile                  the row, only for a core's first tile
//     Compute                                Bf16ToFloat, Repeat: likewise
//                Body: subtracts the two
//     CopyOut    the result, over var's tile
//
// Beyond those of body.h, a strided body that does more than move has
//
//     void Compute(const Bytes& dst, const Bytes* inputs, const Context&, uint32_t width, uint32_t count)
#pragma once

#include "common/control.h"
#include "common/run_step.h"
#include "common/tile_copy.h"
#include "common/tile_queue.h"
#include "common/walker.h"

namespace ak {

template <typename Tiling, typename Body>
class StridedKernel {
public:
    __aicore__ inline void Init(AscendC::TPipe& pipe, GM_ADDR* pointers, const Tiling& tiling) {
        const StridedHeader& header = tiling.header;
        tiling_ = &tiling;
        pointers_ = pointers;
        walker_.Init(tiling);
        if (Body::kOnlyMoves && (header.fills || OnlyFills())) fill_.Init(pipe, output().buffer_bytes);
        if (PassesThrough()) {
            if (!OnlyFills()) through_.Init(pipe, input(0).buffers, input(0).buffer_bytes);
            return;
        }
        for (uint32_t i = 0; i < kInputs; ++i) {
            if (input(i).buffers != 0) in_queues_[i].Init(pipe, input(i).buffers, input(i).buffer_bytes);
        }
        out_queue_.Init(pipe, output().buffers, output().buffer_bytes);
        if (header.scratch_bytes != 0) {
            AscendC::TBuf<AscendC::TPosition::VECCALC> buffer;
            pipe.InitBuffer(buffer, header.scratch_bytes);
            scratch_ = buffer.template Get<uint8_t>();
        }
        InitContext<Body>(context_, pipe, pointers, tiling.scalars, header.mode, header.temp_bytes);
    }

    __aicore__ inline void Process() {
        const ArithmeticMode mode;
        while (walker_.Next()) {
            const bool fills = OnlyFills() || (Body::kRolls && tiling_->header.fills && walker_.Wraps());
            // If no input has changed, the last result is stored again.
            if (!fills && (CopyIn() || Rounds())) Compute();
            CopyOut(fills);
        }
        for (uint32_t i = 0; i < kInputs; ++i) in_queues_[i].Free();
        out_queue_.Free();
        if constexpr (Body::kOnlyMoves) {
            through_.Free();
            fill_.Free();
        }
    }

private:
    static constexpr uint32_t kInputs = Body::Roles::kInputs;
    using OwnWalker = Walker<Tiling, Body::kRolls>;

    __aicore__ inline const Access& output() const { return tiling_->accesses[0]; }
    __aicore__ inline const Access& input(uint32_t i) const { return tiling_->accesses[1 + i]; }
    // A copy that needs no step stores the very buffer that it loaded, and leaves the vector pipe out.
    __aicore__ inline bool PassesThrough() const {
        return Body::kOnlyMoves && tiling_->header.step_count == 0;
    }
    __aicore__ inline bool OnlyFills() const { return PassesThrough() && input(0).constant; }
    __aicore__ inline bool Rounds() const { return Body::kMayRound && output().table_width != 0; }

    __aicore__ inline Bytes At(Location location) const {
        return location >= kQueueLocation ? tiles_[location - kQueueLocation]
                                          : scratch_[location * kBlockBytes];
    }

    // Loads each input whose elements differ from the last tile's, and returns whether there was one. So a
    // broadcast input is loaded and converted once for many tiles.
    __aicore__ inline bool CopyIn() {
        fresh_ = 1;
        for (uint32_t i = 0; i < kInputs; ++i) {
            const Access& access = input(i);
            if (access.buffers == 0 || !walker_.Moved(access.reload_dims)) continue;
            fresh_ |= 2u << i;
            const Bytes tile = PassesThrough() ? through_.Alloc() : in_queues_[i].Alloc();
            if (access.constant) {
                vec::Fill(tile, context_.scalars.constant, 16, access.buffer_bytes);
            } else {
                TileCopy<OwnWalker>(walker_, access).Load(tile, pointers_);
            }
        }
        return fresh_ != 1;
    }

    __aicore__ inline void Compute() {
        if (PassesThrough()) {
            tiles_[0] = through_.HandOver();
            return;
        }
        // Not in Init: here the vector pipe builds Gather's tables while the first load is under way.
        if (!has_tables_) BuildTables();
        for (uint32_t i = 0; i < kInputs; ++i) {
            if ((fresh_ >> (1 + i) & 1) != 0) tiles_[1 + i] = in_queues_[i].HandOver();
        }
        tiles_[0] = out_queue_.Alloc();
        if (Rounds()) context_.rounder.MoveTo(context_.scalars.seed, walker_.place(), walker_.Position());

        const uint32_t count = walker_.Span(output(), ~0u);
        for (uint32_t index = 0; index < tiling_->header.step_count; ++index) {
            const Step& step = tiling_->steps[index];
            if ((fresh_ >> step.access & 1) != 0)
                Run(step, (step.count != 0 ? step.count : count) * step.lanes);
        }

        tiles_[0] = out_queue_.HandOver();
        for (uint32_t i = 0; i < kInputs; ++i) {
            if (!input(i).held) in_queues_[i].Free();
        }
    }

    __aicore__ inline void Run(const Step& step, uint32_t count) {
        const Bytes dst = At(step.dst);
        if constexpr (!Body::kOnlyMoves) {
            if (static_cast<StepOp>(step.op) == StepOp::kBody) {
                Bytes inputs[kInputs];
                for (uint32_t i = 0; i < kInputs; ++i) inputs[i] = At(input(i).result);
                return Body::Compute(dst, inputs, context_, step.width, count);
            }
        }
        const Bytes src = At(step.src);
        if (Body::kMayRound && static_cast<StepOp>(step.op) == StepOp::kRoundStochastically) {
            return context_.rounder.Round(dst, src, context_.temp, count);
        }
        const StepOperands operands = {dst, src, step.width, count};
        if (Convert<Tiling::kHasWideSteps>(static_cast<StepOp>(step.op), operands, context_)) return;
        Rearrange(static_cast<StepOp>(step.op), operands, context_, tiling_->accesses[step.access], output(),
                  scratch_);
    }

    __aicore__ inline void BuildTables() {
        const StridedHeader& header = tiling_->header;
        for (uint32_t i = 0; i <= kInputs; ++i) {
            const Access& access = tiling_->accesses[i];
            if (access.table_width == 0) continue;
            TableAxis axes[kMaxAxes];
            for (uint32_t axis = 0; axis < header.axis_count; ++axis) {
                const auto& dim = tiling_->dims[header.axis_dims[axis]];
                const uint32_t increment = i == 0 ? dim.position_stride * StochasticRounder::kSpread
                                                  : access.pitch[axis] * access.table_width;
                axes[axis] = {output().pitch[axis], dim.tile, header.axis_shifts[axis], increment};
            }
            BuildTable<Body::kRolls>(At(access.table), axes, header.axis_count, access, context_.temp);
        }
        if (Rounds()) context_.rounder.Init(At(output().table));
        has_tables_ = true;
    }

    __aicore__ inline void CopyOut(bool fills) {
        const TileCopy<OwnWalker> copy(walker_, output());
        copy.Store(fills ? fill_.Get(tiling_->scalars.constant, copy.UniformBytes()) : tiles_[0], pointers_,
                   fills);
    }

    const Tiling* tiling_;
    GM_ADDR* pointers_;
    OwnWalker walker_;
    Context context_;
    Bytes scratch_;
    Bytes tiles_[1 + kInputs];  // Indexed like the tiling's accesses.
    uint32_t fresh_ = 0;        // Bit i: accesses[i] is new for this tile, so its steps run.
    bool has_tables_ = false;
    InQueue in_queues_[kInputs];
    OutQueue out_queue_;
    ThroughQueue through_;
    FillTile fill_;
};

// The body of a kernel that computes nothing: the destination is the source after its steps.
struct MoveBody : Body<Writes<2>> {
    static constexpr bool kOnlyMoves = true;
};

}  // namespace ak
