// Formulas for bytes of the unified buffer that have not been written yet.
#pragma once

#include <array>
#include <vector>

#include "ascendc/core.h"
#include "cpu/rows.h"
#include "cpu/vector_math.h"

namespace ak::cpu {

// For a loop that takes a whole block of values as one element: the bits of one, each a power of two.
struct BlockBits {
    int result = 0;  // 0 for any other loop.
    std::array<int, 2> sources = {};
};

// A vector instruction, and the loop that runs it.
struct Operation {
    Instruction instruction;
    Loop loop = nullptr;  // Null for Execute.
    BlockBits block_bits = {};

    // In the order src0, src1, bits.
    using Sources = std::array<const uint8_t*, 3>;
    void Run(uint8_t* dst, const Sources& sources) const {
        if (loop == nullptr) return Execute(instruction, dst, sources[0], sources[1]);
        loop(instruction, dst, sources[0], sources[1], sources[2]);
    }

    // Of one element, for an element-wise instruction.
    int ResultBits() const {
        if (block_bits.result != 0) return block_bits.result;
        return IsComparison(instruction.op) ? 1 : 8 * Width(instruction.dst_type);
    }
    int SourceBits(int source) const {
        if (source == 2) return 1;
        return block_bits.result != 0 ? block_bits.sources[source] : 8 * Width(instruction.src_type);
    }
};

// A set of the expressions in one pool, a bit for each.
using ExpressionSet = unsigned __int128;

inline int SizeOf(ExpressionSet set) { return __builtin_popcountll(set) + __builtin_popcountll(set >> 64); }
inline int FirstOf(ExpressionSet set) {
    return static_cast<uint64_t>(set) != 0 ? __builtin_ctzll(set) : 64 + __builtin_ctzll(set >> 64);
}

// An expression never changes once made. Its bytes are numbered from 0, as they would lie in the buffer.
struct Expression {
    enum class Kind : uint8_t {
        kRows,       // The rows of `memory`, one every `pitch` bytes. The bytes between them are arbitrary.
        kBroadcast,  // Each of `values`, `width` bytes wide, repeated to fill `pitch` bytes.
        kComputed,   // An element-wise `operation` on `sources`.
    };

    Kind kind;
    ExpressionSet self;
    ExpressionSet parts;  // Itself, and all that it is computed from.
    Planes memory;
    int64_t pitch;
    uint32_t width;
    std::vector<uint8_t> values;
    Operation operation;
    std::array<const Expression*, 3> sources;
};

class ExpressionPool {
public:
    static constexpr int kCapacity = 128;

    // Each takes one free slot.
    const Expression* Read(const Planes& memory, int64_t pitch) {
        Expression& made = Make(Expression::Kind::kRows);
        made.memory = Merged(memory, pitch);
        made.pitch = RowCount(made.memory) == 1 ? made.memory.rows.bytes : pitch;
        reads_ |= made.self;
        return &made;
    }

    const Expression* Broadcast(const uint8_t* values, uint32_t width, int64_t count, int64_t pitch) {
        Expression& made = Make(Expression::Kind::kBroadcast);
        made.values.assign(values, values + count * width);
        made.width = width;
        made.pitch = pitch;
        return &made;
    }

    const Expression* Compute(const Operation& operation, const std::array<const Expression*, 3>& sources) {
        Expression& made = Make(Expression::Kind::kComputed);
        made.operation = operation;
        made.sources = sources;
        for (const Expression* source : sources) made.parts |= source ? source->parts : 0;
        return &made;
    }

    int FreeSlots() const { return kCapacity - SizeOf(taken_); }

    void KeepOnly(ExpressionSet kept) {
        taken_ &= kept;
        reads_ &= kept;
        evaluated &= kept;
    }

    // The expressions of kind kRows whose memory passes the test.
    template <typename Test>
    ExpressionSet Reads(Test test) const {
        ExpressionSet found = 0;
        for (ExpressionSet rest = reads_; rest != 0; rest &= rest - 1) {
            const Expression& read = slots_[FirstOf(rest)];
            if (test(read.memory)) found |= read.self;
        }
        return found;
    }

    // For the pool's owner to note which have been evaluated at least once.
    ExpressionSet evaluated = 0;

private:
    Expression& Make(Expression::Kind kind) {
        const int slot = FirstOf(~taken_);
        Expression& made = slots_[slot];
        made.kind = kind;
        made.self = made.parts = ExpressionSet{1} << slot;
        taken_ |= made.self;
        return made;
    }

    std::array<Expression, kCapacity> slots_;
    ExpressionSet taken_ = 0;
    ExpressionSet reads_ = 0;
};

}  // namespace ak::cpu
