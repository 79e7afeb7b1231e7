// The tiling data: what Python decides, and a kernel receives by value. This is the only declaration of
// its layout, which the binding fills by field name. Plain data, for host and device compilers alike.
//
// GM is global memory, and UB a core's unified buffer. A tile is the part of an operand that is in UB at one
// time. The written operands come first, and operand 0 is called the destination.
#pragma once

#include <stdint.h>

namespace ak {

// The runtime copies a launch's arguments quickly up to 1,024 bytes on x86-64, and 4,096 on aarch64.
constexpr uint32_t kMaxTilingBytes = 4096;

// The numbers of a call. Every tiling starts with them, so a plan does not depend on their values.
// These are the usual ones. A kernel that needs others names a struct of its own in its Roles.
struct Scalars {
    uint32_t constant[4];  // A number's bits, repeated to 16 bytes.
    uint32_t alpha[2];     // A float, or a 64-bit integer.
    uint32_t seed[2];
};

// The roles of a kernel's operands. The first kOutputs are written, and kInputs from kFirstInput on are
// loaded in tiles. The last kUntiled are read by the body itself: a number for each member, or a table.
template <uint32_t kTiled, uint32_t kWritten, bool kReadsWritten, uint32_t kUntiled = 0,
          typename OwnScalars = ak::Scalars>
struct Roles {
    using Scalars = OwnScalars;
    static constexpr uint32_t kOperands = kTiled + kUntiled;
    static constexpr uint32_t kOutputs = kWritten;
    static constexpr uint32_t kFirstInput = kReadsWritten ? 0 : kWritten;
    static constexpr uint32_t kInputs = kTiled - kFirstInput;
    static constexpr bool kRoundsByPlace = true;  // Random bits may depend on a member's place in its list.
};
template <uint32_t kCount>
using Writes = Roles<kCount, 1, false>;
template <uint32_t kCount>
using Updates = Roles<kCount, 1, true>;

// How the blockDim cores share a launch. A granule is the least work that one core takes from another.
struct CoreSplit {
    int64_t granules_per_core;
    uint32_t longer_cores;  // The first cores take one granule more.
    uint32_t granule;       // Indices of the shared dimension in a granule.
};

// One member of a list.
template <uint32_t kOperands>
struct Member {
    // The cores split a list of flat members as if it were one long tensor, in which each member starts on a
    // granule. This is the index just past the member. It is 0 if all members have the tiling's own shape.
    uint32_t end;
    uint32_t place;              // In the caller's list. Stochastic rounding depends on it.
    int64_t offsets[kOperands];  // Bytes from the launch's pointers.
};

// Dense entries: every operand is one run of memory, which stands for the same `count` elements.

struct DenseHeader {
    CoreSplit split;
    int64_t count;
    int64_t row_length;  // Of the rows that are shifted, or of the blocks that each have a scale.
    int64_t shift;       // Negative only with a fill, which then goes to a row's end.
    uint32_t tile_count;
    uint32_t temp_bytes;
    uint32_t place;  // As Member::place, if the launch serves just one member of a list.
    uint8_t member_count;
    uint8_t buffers;    // In each queue.
    uint8_t bypass_l2;  // Bit set: the operands that are copied past the L2 cache.
    uint8_t mode;       // An option that the body defines.
};

template <typename OwnScalars>
struct DenseTiling {
    static constexpr bool kIsList = false;
    OwnScalars scalars;
    DenseHeader header;
};

// For a dense cast whose steps are data. With three pointers, its arguments fill two lines of 64 bytes.
struct RouteTiling : DenseTiling<Scalars> {
    struct Step {
        uint8_t op;
        uint8_t width;  // Bytes of each resulting value.
    } route[6];
    uint8_t step_count;
};

template <typename Roles, uint32_t kMemberBytes>
struct DenseListTiling {
    static constexpr bool kIsList = true;
    typename Roles::Scalars scalars;
    DenseHeader header;
    // The fields of each Member, in arrays of their own, so that a kernel that needs no places fits more.
    static constexpr bool kHasPlaces = Roles::kRoundsByPlace;
    static constexpr uint32_t kCapacity = kHasPlaces ? kMemberBytes / (8 + 8 * Roles::kOperands)
                                                     : (kMemberBytes - 8) / (4 + 8 * Roles::kOperands);
    uint32_t ends[kCapacity];
    uint32_t places[kHasPlaces ? kCapacity : 1];
    int64_t offsets[kCapacity][Roles::kOperands];
};

// A launch passes its whole tiling, used or not, and that takes about a microsecond for each 700 bytes.
template <typename Roles>
using ShortListTiling = DenseListTiling<Roles, 384>;
template <typename Roles>
using LongListTiling = DenseListTiling<Roles, 3960>;

// Strided entries walk over `rank` dimensions. Up to kMaxAxes of them, the axes, have more than one element
// in a tile. Each input is loaded in its own order, and vector steps then give it the destination's layout
// and the dtype that the body works in.

constexpr uint32_t kMaxAxes = 4;
constexpr uint8_t kNoAxis = 0xFF;

template <uint32_t kOperands>
struct Dim {
    int64_t size;
    int64_t shift;  // Of a roll, if the walk does it by cutting tiles at the wrap.
    uint32_t tile;
    uint32_t position_stride;    // In the destination's row-major order, modulo 2^32.
    int64_t strides[kOperands];  // Bytes.
};

// Where in UB a step reads or writes. Below kQueueLocation, it counts 32-byte blocks of the scratch buffer.
// kQueueLocation + i is the queue buffer that accesses[i] holds for the current tile.
using Location = uint16_t;
constexpr Location kQueueLocation = 0xFFF0;

// How one operand's tile is copied between GM and UB.
struct Access {
    uint8_t operand;
    uint8_t width;       // Bytes of an element.
    uint8_t run_axes;    // Bit set: the axes that one burst spans.
    uint8_t burst_axis;  // The axis along which one DataCopyPad repeats, or kNoAxis.
    uint8_t loop_axes;   // Bit set: the axes that need a DataCopyPad for each index.
    uint8_t buffers;     // In its queue; 0 if it has none.
    bool bypass_l2;
    bool constant;         // Not in GM: every element is Scalars::constant.
    bool rolled;           // A roll shifts this operand's addresses in GM, and not the other's.
    bool held;             // A broadcast input whose loaded tile serves later tiles, so it is not freed.
    uint8_t table_width;   // Bytes of each element that `table` points to; 0 if there is no table.
    Location result;       // Where an input is once its steps have run.
    Location table;        // An input's offsets for Gather, or the destination's positions for rounding.
    uint32_t reload_dims;  // Bit set: the tile is loaded again when the index of one of these changes.
    uint32_t buffer_bytes;
    uint32_t pitch[kMaxAxes];  // Elements between neighbours in UB.

    // For the rearrangement: the step that puts an input's loaded tile into the destination's order.
    // A table covers only `period` elements, and Gather uses it again and again along the tile.
    uint32_t loaded_count;  // Elements of the tile as it was loaded, gaps included.
    uint32_t period;        // Entries in the table or, without one, elements in a row.
    uint32_t period_bytes;  // How far the source moves on each time the table is used again.
    uint32_t fill_slot;     // The index in the tile at which a roll's fill is kept for Gather; 0 for none.
};

// One operation of the vector pipe on a whole tile. steps.h lists them.
struct Step {
    uint8_t op;     // A StepOp.
    uint8_t width;  // Bytes of one value of the result.
    uint8_t lanes;  // Values in one element: 2 for the parts of a complex number.
    // The step runs only for tiles that load accesses[access] anew. 0, the destination, means every tile.
    uint8_t access;
    Location src;
    Location dst;
    uint32_t count;  // Elements; 0 for as many as this tile has.
};

struct StridedHeader {
    CoreSplit split;  // Cores divide the dimensions up to split_dim, and each walks all of the rest.
    int64_t rows;     // Tiles across the dimensions before split_dim.
    // For roll without dims, of a source with gaps. The walk then follows the source, and each tile is stored
    // `flat_shift` bytes further on in the contiguous destination, wrapping round at `flat_bytes`. Each
    // Dim::shift holds a coordinate of the source element that lands at the destination's start.
    int64_t flat_shift;
    int64_t flat_bytes;
    uint32_t tile_count;     // Elements of a full tile, padding included.
    uint32_t scratch_bytes;  // For the results of steps, and for tables.
    uint32_t temp_bytes;     // For a step's intermediate values.
    uint8_t rank;
    uint8_t split_dim;
    uint8_t axis_count;
    uint8_t step_count;
    uint8_t axis_dims[kMaxAxes];    // Innermost first.
    int32_t axis_shifts[kMaxAxes];  // A roll's shifts along the axes that Gather rolls within the tile.
    bool fills;                     // A roll writes Scalars::constant in place of the elements that wrap.
    uint8_t mode;                   // An option that the body defines.
};

template <typename Roles, bool kWide, uint32_t kMaxSteps, uint32_t kMaxRank, uint32_t kMaxMembers>
struct BasicStridedTiling {
    static constexpr bool kHasWideSteps = kWide;
    static constexpr bool kIsList = kMaxMembers > 1;
    static constexpr uint32_t kRank = kMaxRank;
    Scalars scalars;
    StridedHeader header;
    Access accesses[1 + Roles::kInputs];  // The destination's, then each input's.
    Step steps[kMaxSteps];
    Dim<Roles::kOperands> dims[kMaxRank];  // Slowest first.
    Member<Roles::kOperands> members[kMaxMembers];
};

// Arguments and code both take time to reach a core, so the most common entry has few of either.
template <typename Roles>
using StridedTiling = BasicStridedTiling<Roles, false, 12, 8, 1>;
// Also has the steps that take much code: float64, float8 and A2's 64-bit products.
template <typename Roles>
using WideTiling = BasicStridedTiling<Roles, true, 24, 6, 1>;
// Any rank, and lists. A member of four operands is larger, and no such kernel has a list form.
template <typename Roles>
using GeneralTiling = BasicStridedTiling<Roles, true, 24, 32, Roles::kOperands <= 2 ? 80 : 13>;

}  // namespace ak
