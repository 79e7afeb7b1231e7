// A vector core, as our Ascend C sees it. Every Ascend C call becomes one call on a Core: the host core
// just executes it, and the simulator's core also holds it to a chip's rules.
#pragma once

#include <cstdint>

namespace ak::ascendc {

constexpr uint32_t kBlockBytes = 32;
constexpr uint32_t kRepeatBytes = 256;

// The kernel line that made a call. As a default argument, Here() names the caller.
struct Site {
    const char* file;
    int line;
    static constexpr Site Here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        return {file, line};
    }
};

enum class Type : uint8_t {
    kI8,
    kU8,
    kI16,
    kU16,
    kI32,
    kU32,
    kI64,
    kU64,
    kHalf,
    kBf16,
    kFloat,
    kE4m3,
    kE5m2
};

constexpr uint32_t Width(Type type) {
    constexpr uint8_t widths[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 1, 1};
    return widths[static_cast<int>(type)];
}

enum class Pipe : uint8_t { kScalar, kLoad, kVector, kStore, kAll };
enum class Position : uint8_t { kGlobal, kVecIn, kVecOut, kVecCalc };
enum class Round : uint8_t { kNone, kRint, kFloor, kCeil, kRound, kTrunc, kOdd };
enum class Comparison : uint8_t { kLess, kGreater, kEqual, kAtMost, kAtLeast, kNotEqual };

struct LocalRef {
    int32_t buffer = -1;
    uint32_t lease = 0;  // Which AllocTensor of that buffer this came from.
    int64_t offset = 0;  // Bytes.
};

struct GlobalRef {
    uint8_t* base = nullptr;  // As given to SetGlobalBuffer.
    int64_t offset = 0;       // Bytes.
    bool bypass_l2 = false;
};

// DataCopyPad, or DataCopy between global memory and the buffer.
struct Transfer {
    GlobalRef global;
    LocalRef local;
    uint32_t element_bytes;
    uint32_t bursts;
    uint32_t burst_bytes;
    int64_t global_gap;        // Bytes from the end of one burst to the start of the next.
    int64_t local_gap_blocks;  // Likewise, after the burst is rounded up to a block.
    bool padded = true;        // False for DataCopy, whose rules differ.
};

// Up to kCast, each element of the result depends on that element of the sources alone.
enum class Op : uint8_t {
    // dst = src0 op src1
    kAdd,
    kSub,
    kMul,
    kDiv,
    kAxpy,  // dst = src0 * scalar + src1, where src1 is dst
    kMin,
    kMax,
    kAnd,
    kOr,
    // dst = src0 op scalar
    kAdds,
    kMuls,
    kMins,
    kMaxs,
    kShiftLeft,
    kShiftRight,
    // dst = op(src0)
    kNot,
    kSqrt,
    kAbs,
    kCast,
    kDuplicate,       // dst = scalar
    kCreateVecIndex,  // dst[i] = scalar + i
    kGather,          // dst[i] = the element `scalar + src1[i]` bytes into src0
    kCompares,        // bit i of dst = src0[i] compared with scalar, by the Comparison in `mode`
    kCompare,         // the same, with src1[i] in place of scalar
    kSelect,  // dst[i] = src0[i] if bit i of `bits` is set, else src1[i], or scalar if there is no src1
    // These take `count` repeats, not elements.
    kDuplicateMasked,  // dst = scalar in the lanes of `lanes`
    kGatherMask,       // dst = the lanes of src0 that the built-in pattern `mode` keeps, packed
    kBrcb,             // block i of dst = src0[i], eight to a repeat
    kCopy,             // dst = src0 in the first `scalar` lanes of each repeat
    kTranspose,        // row j of dst = lane j of 16 source blocks; `block` strides go from row to row
    // These read the first `scalar` lanes of each repeat. A maximum keeps NaN.
    kStrided,         // dst = src0 op src1, where `mode` is the Op, and each operand has its own strides
    kBlockReduceMax,  // dst = the largest of each block. dst_strides.repeat counts groups of eight results
    kWholeReduceMax,  // dst = the largest of each repeat. dst_strides.repeat counts results
};

constexpr bool IsComparison(Op op) { return op == Op::kCompares || op == Op::kCompare; }
constexpr bool IsReduction(Op op) { return op == Op::kBlockReduceMax || op == Op::kWholeReduceMax; }
constexpr int64_t ResultsPerRepeat(Op reduction) { return reduction == Op::kBlockReduceMax ? 8 : 1; }

// In blocks, from start to start.
struct Strides {
    uint16_t block = 1;
    uint16_t repeat = 8;

    bool operator==(Strides other) const { return block == other.block && repeat == other.repeat; }
};

struct Instruction {
    Op op;
    Type dst_type;
    Type src_type;
    uint8_t mode = 0;  // A Round for kCast.
    int64_t count = 0;
    LocalRef dst = {};
    LocalRef src0 = {};
    LocalRef src1 = {};
    uint64_t scalar = 0;  // The scalar's bits, zero-extended.
    uint64_t lanes[2] = {};
    Strides dst_strides = {};
    Strides src_strides = {};
    Strides src1_strides = {};
    LocalRef bits = {};
    uint64_t earlier_scalar = 0;  // Of an instruction that the host has fused into this one.
};

// The plain form of a kStrided instruction, for `count` elements that lie side by side.
constexpr Instruction Unstrided(const Instruction& in, int64_t count) {
    return {static_cast<Op>(in.mode), in.dst_type, in.src_type, 0, count};
}

// From the first result of a reduction to the end of its last.
constexpr int64_t ReducedBytes(const Instruction& in) {
    return ((in.count - 1) * in.dst_strides.repeat + 1) * ResultsPerRepeat(in.op) * Width(in.dst_type);
}

class Core {
public:
    virtual ~Core() = default;

    int64_t block_index = 0;
    int64_t block_count = 1;

    virtual void OpenPipe(Site site) = 0;
    virtual void ClosePipe() noexcept = 0;
    virtual LocalRef InitScratch(Position position, uint32_t bytes, Site site) = 0;
    // Returns the queue's id. Data flows from `source` to `destination`.
    virtual int32_t InitQueue(Position source, Position destination, int32_t depth, uint32_t buffers,
                              uint32_t bytes, Site site) = 0;
    virtual LocalRef Alloc(int32_t queue, Site site) = 0;
    virtual void EnQue(int32_t queue, LocalRef tensor, Site site) = 0;
    virtual LocalRef DeQue(int32_t queue, Site site) = 0;
    virtual void Free(int32_t queue, LocalRef tensor, Site site) = 0;

    virtual void Load(const Transfer& transfer, Site site) = 0;
    virtual void Store(const Transfer& transfer, Site site) = 0;
    virtual void Vector(const Instruction& instruction, Site site) = 0;
    virtual void GetValue(LocalRef tensor, void* value, uint32_t bytes, Site site) = 0;
    virtual void SetValue(LocalRef tensor, const void* value, uint32_t bytes, Site site) = 0;

    // A core that runs every call in order, in IEEE mode, has nothing to do for the rest.
    virtual void Slice(LocalRef, Site) {}
    virtual void Barrier(Pipe, Site) {}
    virtual void SetFlag(Pipe /*from*/, Pipe /*to*/, int32_t /*id*/, Site) {}
    virtual void WaitFlag(Pipe /*from*/, Pipe /*to*/, int32_t /*id*/, Site) {}
    virtual int32_t TakeEvent(Pipe /*from*/, Pipe /*to*/, bool /*reserve*/, Site) { return 0; }
    virtual void ReleaseEvent(Pipe /*from*/, Pipe /*to*/, int32_t /*id*/, Site) {}
    virtual void SetControl(uint64_t /*value*/, Site) {}
    virtual uint64_t GetControl() { return 0; }
    virtual void ResetMask() {}
    // A call that the chip would accept and silently get wrong, seen from its arguments alone.
    virtual void Trap(const char* /*what*/, Site) {}
};

inline thread_local Core* current_core = nullptr;

}  // namespace ak::ascendc
