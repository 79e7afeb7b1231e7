// Queued operands. Each keeps its current buffer until it needs the next, so a broadcast tile is loaded
// and converted once. With two buffers, the next copy overlaps the work on this one.
#pragma once

#include "common/operand.h"
#include "common/route.h"

namespace ak {

template <typename Queue>
class Slot {
public:
    __aicore__ inline void Init(const Workspace& space, uint32_t buffers, uint32_t bytes) {
        space.pipe.InitBuffer(queue_, static_cast<uint8_t>(buffers), bytes);
    }

    __aicore__ inline ~Slot() { Release(); }

    // Gives up the current buffer for one that the producing pipe may write.
    __aicore__ inline const Bytes& Renew() {
        Release();
        tile_ = queue_.template AllocTensor<uint8_t>();
        held_ = true;
        return tile_;
    }

    // Makes the consuming pipe wait for what was written.
    __aicore__ inline void Publish() {
        queue_.EnQue(tile_);
        tile_ = queue_.template DeQue<uint8_t>();
    }

    __aicore__ inline void Release() {
        if (held_) queue_.FreeTensor(tile_);
        held_ = false;
    }

    __aicore__ inline const Bytes& tile() const { return tile_; }

private:
    Queue queue_;
    Bytes tile_;
    bool held_ = false;
};

using InputSlot = Slot<AscendC::TQue<AscendC::TPosition::VECIN, 1>>;
using OutputSlot = Slot<AscendC::TQue<AscendC::TPosition::VECOUT, 1>>;
// From the load pipe straight to the store pipe.
using RelaySlot = Slot<AscendC::TQueBind<AscendC::TPosition::VECIN, AscendC::TPosition::VECOUT, 1>>;

class Input {
public:
    __aicore__ inline void Init(const Workspace& space, uint32_t index, GM_ADDR address) {
        operand_.Bind(space.tiling, index, address);
        slot_.Init(space, operand_.access().buffers, operand_.access().buffer_bytes);
    }

    // Starts the load, unless the tile in hand still serves. Returns whether it did.
    __aicore__ inline bool Fetch(const Workspace& space, const Walker& walker) {
        const Access& access = operand_.access();
        fresh_ = walker.Moved(access.reload_dims);
        if (!fresh_) return false;
        // A tile that may be kept must suit the largest that follows.
        kept_ = (~access.reload_dims & walker.FastDims()) != 0;
        count_ = kept_ ? space.tiling.tile_count : walker.Count();
        if (access.constant) {
            vec::Fill(slot_.Renew(), space.tiling.scalars.constant, count_ * access.width);
        } else {
            operand_.Load(slot_.Renew(), walker);
        }
        return true;
    }

    // Runs the route on a newly fetched tile. Only a route that ends in the output uses `output`.
    __aicore__ inline void Convert(const Workspace& space, const Bytes& output = Bytes()) {
        if (!fresh_) return;
        const Access& access = operand_.access();
        // Building the offsets here hides them behind the first load.
        if (!prepared_) PrepareRoute(space, access);
        prepared_ = true;
        slot_.Publish();
        ready_ = RunRoute(space, access, access.route, slot_.tile(), output, count_);
        // The next load need not wait for the rest of this tile's work.
        if (access.route.count != 0) slot_.Release();
    }

    // Call when the body has read the tile.
    __aicore__ inline void Consumed() {
        if (!kept_) slot_.Release();
    }

    __aicore__ inline const Bytes& tile() const { return ready_; }
    __aicore__ inline bool fresh() const { return fresh_; }
    __aicore__ inline uint32_t count() const { return count_; }

private:
    Operand operand_;
    InputSlot slot_;
    Bytes ready_;
    uint32_t count_ = 0;
    bool fresh_ = false;
    bool kept_ = false;
    bool prepared_ = false;
};

class Output {
public:
    __aicore__ inline void Init(const Workspace& space, uint32_t index, GM_ADDR address) {
        operand_.Bind(space.tiling, index, address);
        slot_.Init(space, operand_.access().buffers, operand_.access().buffer_bytes);
    }

    __aicore__ inline const Bytes& Begin() { return slot_.Renew(); }
    __aicore__ inline void End() { slot_.Publish(); }
    __aicore__ inline void Store(const Walker& walker) const { operand_.Store(slot_.tile(), walker); }

private:
    Operand operand_;
    OutputSlot slot_;
};

}  // namespace ak
