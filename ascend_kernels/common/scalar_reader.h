// Reads 0-d tensors. They come through UB, because the scalar unit's own cache of GM may be stale.
#pragma once

#include "common/run_copy.h"

namespace ak {

template <typename To, typename From>
__aicore__ inline To BitCast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    const union {
        From from;
        To to;
    } both = {from};
    return both.to;
}

__aicore__ inline float FloatFromBits(uint32_t bits) { return BitCast<float>(bits); }

// Makes one pipe wait for all that another has been given so far.
template <AscendC::HardEvent kEvent>
__aicore__ inline void Synchronise(AscendC::TPipe& pipe) {
    const auto id = static_cast<int32_t>(pipe.FetchEventID(kEvent));
    AscendC::SetFlag<kEvent>(id);
    AscendC::WaitFlag<kEvent>(id);
}

class ScalarReader {
public:
    __aicore__ inline void Init(AscendC::TPipe& pipe) {
        AscendC::TBuf<AscendC::TPosition::VECIN> buffer;
        pipe.InitBuffer(buffer, kBlockBytes);
        block_ = buffer.template Get<uint8_t>();
        pipe_ = &pipe;
    }

    template <uint32_t kWords>
    __aicore__ inline void Read(GM_ADDR address, uint32_t* words) const {
        LoadRun(block_, InGm(address, 0, false), 4 * kWords);
        Synchronise<AscendC::HardEvent::MTE2_S>(*pipe_);
        for (uint32_t i = 0; i < kWords; ++i) words[i] = vec::As<uint32_t>(block_).GetValue(i);
    }

    // Unlike Read, this may be called again: the next load waits until the block has been read.
    __aicore__ inline float ReadFloat(GM_ADDR address) const {
        uint32_t bits;
        Read<1>(address, &bits);
        Synchronise<AscendC::HardEvent::S_MTE2>(*pipe_);
        return FloatFromBits(bits);
    }

    // Returns the bits of the float that equals a bfloat16.
    __aicore__ inline uint32_t ReadBf16(GM_ADDR address) const {
        LoadRun(block_, InGm(address, 0, false), 2);
        Synchronise<AscendC::HardEvent::MTE2_S>(*pipe_);
        return static_cast<uint32_t>(vec::As<uint16_t>(block_).GetValue(0)) << 16;
    }

private:
    AscendC::TPipe* pipe_;
    Bytes block_;
};

template <uint32_t kWords>
__aicore__ inline void ReadUnlessNull(AscendC::TPipe& pipe, GM_ADDR address, uint32_t* words) {
    if (address == nullptr) return;
    ScalarReader reader;
    reader.Init(pipe);
    reader.Read<kWords>(address, words);
}

}  // namespace ak
