// Elements that come in blocks, each with a scale of its own. Tiles and cores split on whole blocks, so
// nothing is reduced across either.
//
// In UB a block takes a power of two of elements, and at least 32. A block that is shorter than that, such
// as a tensor's last, is alone in its tile.
#pragma once

#include "common/body.h"

namespace ak {

// How many values an operand with tiles has.
enum class Extent : uint8_t { kElement, kNibble, kBlock };

class Blocks {
public:
    __aicore__ inline void Init(const DenseHeader& header) {
        size_ = static_cast<uint32_t>(header.row_length);
        nibble_word_ = 1u << header.mode;
        shift_ = 5;
        while (padded_size() < size_) ++shift_;
        capacity_ = Padded(header.tile_count);
    }

    __aicore__ inline uint32_t size() const { return size_; }
    __aicore__ inline uint32_t padded_size() const { return 1u << shift_; }
    __aicore__ inline uint32_t shift() const { return shift_; }        // log2 of the padded size.
    __aicore__ inline uint32_t capacity() const { return capacity_; }  // Elements that a tile has room for.

    // The blocks in a tile of `count` elements, and the elements that those take in UB.
    __aicore__ inline uint32_t In(uint32_t count) const { return (count + padded_size() - 1) >> shift_; }
    __aicore__ inline uint32_t Padded(uint32_t count) const { return In(count) << shift_; }

    template <typename Count>
    __aicore__ inline Count Values(Extent extent, Count elements) const {
        if (extent == Extent::kBlock) return CeilDiv<Count>(elements, size_);
        return extent == Extent::kNibble ? CeilDiv<Count>(elements, 2 * nibble_word_) * nibble_word_
                                         : elements;
    }

    // The index of the value at which a tile starts.
    __aicore__ inline int64_t First(Extent extent, int64_t position) const {
        return Values(extent, position);
    }

private:
    uint32_t size_;
    uint32_t nibble_word_;  // Nibbles fill whole words of this many bytes. The mode gives its log2.
    uint32_t shift_;
    uint32_t capacity_;
};

template <typename OwnScalars>
struct BlockContext : BasicContext<OwnScalars> {
    Blocks blocks;
};

// A dense body with blocks also has
//
//     Extent ExtentOf(uint32_t operand)
//
// `context.temp` keeps its contents from tile to tile.
template <typename OperandRoles>
struct BlockBody : Body<OperandRoles> {
    using Context = BlockContext<typename OperandRoles::Scalars>;
    static constexpr bool kHasBlocks = true;

    // Runs before a core's first tile, to load or build tables. `pointers` are the entry's.
    __aicore__ static inline void Prepare(Context&, AscendC::TPipe&, GM_ADDR* /*pointers*/) {}

    // Returns how many of the next `count` elements make a tile.
    __aicore__ static inline uint32_t StartTile(Context& context, GM_ADDR* /*pointers*/, int64_t /*position*/,
                                                uint32_t count) {
        const uint32_t whole = count & -context.blocks.padded_size();
        return whole != 0 ? whole : count;
    }
};

// For Prepare. The vector pipe may read the table at once.
__aicore__ inline void LoadTable(const Bytes& table, AscendC::TPipe& pipe, GM_ADDR address, uint32_t bytes) {
    LoadRun(table, InGm(address, 0, false), bytes);
    Synchronise<AscendC::HardEvent::MTE2_V>(pipe);
}

}  // namespace ak
