// What Python decides and every kernel receives by value. This is the only declaration of the layout:
// the binding fills it by field name. Plain data, so host and device compilers both include it.
//
// A launch walks over `rank` dimensions in tiles. Up to kMaxAxes of them, the axes, have more than one
// element in a tile. Each input is loaded in its own memory order and then follows a route of vector
// steps, which leaves it with the destination's layout and the dtype that the kernel works in.
#pragma once

#include <stdint.h>

namespace ak {

constexpr uint32_t kMaxPointers = 8;
constexpr uint32_t kMaxTilingBytes = 4096;

// The numbers of a call. Every tiling starts with them, so a plan does not depend on their values.
struct Scalars {
    uint32_t constant[4];  // A number's bits, repeated to 16 bytes.
    uint32_t alpha[2];
    uint32_t seed[2];
};

constexpr uint32_t kMaxOperands = 4;
constexpr uint32_t kMaxRank = 32;
constexpr uint32_t kMaxAxes = 4;
constexpr uint32_t kMaxSteps = 32;
constexpr uint32_t kTableWords = 240;

// The table starts with the dimensions, slowest first. Strides are in bytes, one for each operand.
enum DimWord : uint32_t {
    kDimSize,
    kDimTile,
    kDimShift,
    kDimStrides,
    kDimWords = kDimStrides + kMaxOperands
};

// Segments follow: tensors of one layout, which differ in the step dimension's size and in address.
// Only kernels with two operands take more than one.
enum SegmentWord : uint32_t { kSegmentSize, kSegmentOffsets, kSegmentWords = kSegmentOffsets + 2 };

struct Axis {
    uint32_t dim;
    uint32_t pitch;  // Elements between neighbours in the destination's tile.
    int32_t shift;   // A roll inside the tile.
};

constexpr uint16_t kIntoOutput = 0xFFFF;

struct Step {
    uint8_t op;     // A StepOp.
    uint8_t lanes;  // Values in one element: 2 for the parts of a complex number.
    uint8_t width;  // Bytes of one value of the result.
    uint16_t dst;   // Scratch block, or kIntoOutput.
};

struct Route {
    uint8_t first;
    uint8_t count;
};

constexpr uint8_t kNoAxis = 0xFF;

// How one operand's tile travels between global memory and the unified buffer.
struct Access {
    uint8_t width;
    uint8_t run_axes;    // Bit set: axes that one burst spans.
    uint8_t burst_axis;  // The axis along which one copy repeats, or kNoAxis.
    uint8_t loop_axes;   // Bit set: axes that need a copy for each index.
    uint8_t buffers;
    bool bypass_l2;
    bool constant;  // Not in memory: every element is Tiling::constant.
    bool rolled;    // Addressed at shifted coordinates.
    Route route;
    uint32_t reload_dims;  // Bit set: the tile is kept until one of these dimensions moves.
    uint32_t buffer_bytes;
    uint32_t pitch[kMaxAxes];  // Elements between neighbours as loaded.
    uint32_t loaded_count;     // Elements before the route rearranges them; 0 if it does not.

    // The rearrangement, if there is one.
    uint32_t period;        // Gather: entries of the offset table. Otherwise: elements in a row.
    uint32_t period_bytes;  // How far the source moves on each time the table is used again.
    uint32_t table;         // Scratch byte of the offset table.
    uint32_t fill_slot;     // The loaded element that stands for wrapped ones; 0 for none.
};

struct Tiling {
    Scalars scalars;
    uint32_t key;
    uint32_t rank;
    uint32_t step_dim;  // Cores share the dimensions up to this one. Later ones they walk whole.
    uint32_t granule;   // Cores meet at multiples of this in the step dimension.
    uint32_t segments;
    uint32_t axis_count;
    uint32_t tile_count;  // Elements of a full tile, padding included.
    uint32_t scratch_bytes;
    uint32_t temp_bytes;
    uint32_t result;  // Scratch byte that the kernel's body may use.
    bool fills;       // Roll: wrapped elements take the constant.
    Route finish;     // From the working dtype back to the destination's.
    int64_t rows;     // Tiles across the dimensions before the step dimension.
    int64_t granules;
    // A roll of the flattened tensor whose source cannot be flattened. The walk follows the source, each
    // dimension's shift word holds the coordinate of the element that lands first, and the contiguous
    // destination of `flat_bytes` moves by `flat_shift` bytes.
    int64_t flat_shift;
    int64_t flat_bytes;
    Axis axes[kMaxAxes];  // Innermost first.
    Access access[kMaxOperands];
    Step steps[kMaxSteps];
    int64_t table[kTableWords];
};

// The runtime's ordinary argument slot is 2,624 bytes. Leave room for the pointers and its own additions.
static_assert(sizeof(Tiling) <= 2560, "the tiling must fit one argument slot");

}  // namespace ak
