// A queue whose current buffer stays in hand until the next is needed, so one tile can serve many.
#pragma once

#include "common/vec.h"

namespace ak {

template <typename Queue>
class TileQueue {
public:
    __aicore__ inline void Init(AscendC::TPipe& pipe, uint32_t buffers, uint32_t bytes) {
        pipe.InitBuffer(queue_, static_cast<uint8_t>(buffers), bytes);
    }

    // Gives up the current buffer for one that the producing pipe may write.
    __aicore__ inline const Bytes& Alloc() {
        Free();
        tile_ = queue_.template AllocTensor<uint8_t>();
        held_ = true;
        return tile_;
    }

    // Makes the consuming pipe wait for what was written.
    __aicore__ inline const Bytes& HandOver() {
        queue_.EnQue(tile_);
        tile_ = queue_.template DeQue<uint8_t>();
        return tile_;
    }

    __aicore__ inline void Free() {
        if (held_) queue_.FreeTensor(tile_);
        held_ = false;
    }

    __aicore__ inline const Bytes& tile() const { return tile_; }

private:
    Queue queue_;
    Bytes tile_;
    bool held_ = false;
};

using InQueue = TileQueue<AscendC::TQue<AscendC::TPosition::VECIN, 1>>;
using OutQueue = TileQueue<AscendC::TQue<AscendC::TPosition::VECOUT, 1>>;
// From MTE2 straight to MTE3, for bits that the vector pipe need not see.
using ThroughQueue = TileQueue<AscendC::TQueBind<AscendC::TPosition::VECIN, AscendC::TPosition::VECOUT, 1>>;

// A tile of one repeated number. It is written only as far as it is read, and again only if a later store
// reads further.
class FillTile {
public:
    __aicore__ inline void Init(AscendC::TPipe& pipe, uint32_t bytes) { queue_.Init(pipe, 1, bytes); }

    __aicore__ inline const Bytes& Get(const uint32_t (&pattern)[4], uint32_t bytes) {
        if (bytes > written_) {
            vec::Fill(queue_.Alloc(), pattern, 16, bytes);
            queue_.HandOver();
            written_ = bytes;
        }
        return queue_.tile();
    }

    __aicore__ inline void Free() { queue_.Free(); }

private:
    OutQueue queue_;
    uint32_t written_ = 0;
};

}  // namespace ak
