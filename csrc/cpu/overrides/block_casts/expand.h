// The cpu back end's build finds this before the chips' block_casts/expand.h.
//
// One loop does it all, so the store can run it from global memory to global memory.
#pragma once

#include "block_casts/tables.h"
#include "common/block_scales.h"

namespace ak {

template <typename Out>
void ExpandOnHost(int code_bits, const Bytes& y, const Bytes& codes, const Bytes& table, const Bytes& scales,
                  const Blocks& blocks, uint32_t count) {
    cpu::HostCore& core = cpu::HostCore::Current();
    const int size = blocks.padded_size();
    core.Compute({{ascendc::Op::kCast, AscendC::host::TypeOf<Out>(), ascendc::Type::kU8,
                   static_cast<uint8_t>(blocks.shift()), blocks.In(count), y.ref, codes.ref, scales.ref,
                   core.TableAddress(table.ref, 4 << code_bits)},
                  code_bits == 4 ? cpu::ExpandNibbleBlocks : cpu::ExpandByteBlocks,
                  {size * 8 * int{sizeof(Out)}, {size * code_bits, 32}}});
}

template <typename Out>
void ExpandBytes(const Bytes& y, const Bytes& codes, const Bytes& table, const Bytes& scales,
                 const Bytes& /*work*/, const Blocks& blocks, uint32_t count) {
    ExpandOnHost<Out>(8, y, codes, table, scales, blocks, count);
}

template <typename Out>
struct NibbleExpander {
    static constexpr uint32_t kLastingBytes = 0;

    static void Prepare(const Bytes& /*room*/, const Blocks&) {}

    static void Expand(const Bytes& y, const Bytes& packed, const Bytes& table, const Bytes& scales,
                       const Bytes& /*room*/, const Blocks& blocks, uint32_t count) {
        ExpandOnHost<Out>(4, y, packed, table, scales, blocks, count);
    }
};

}  // namespace ak
