// Deferred execution: the cpu back end writes the unified buffer only when it has to.
//
// A chip overlaps its copies with its arithmetic. A host does that only within one loop, and it can compute
// on global memory where it lies. So a load, a broadcast or an element-wise instruction usually runs nothing.
// Its destination becomes *pending*: an expression records what those bytes should hold. A store evaluates
// the expression straight into global memory. Any other use first writes the pending bytes to the buffer.
//
// A store of a computed run may wait too, until the next call that is not a store. So a kernel's several
// outputs are evaluated in one pass, and what they share is computed once.
//
// These hold between calls, and make the result that of running every call in order:
//  1. Pending ranges do not overlap. Every other byte of the buffer is up to date.
//  2. The memory that a pending expression reads has not changed since the kernel's call. Before anything
//     writes it, in the buffer or in global memory, the ranges that depend on it are written.
//  3. No pending expression reads buffer bytes that are themselves pending: it refers to their expression.
//     So pending ranges can be written in any order.
//
// There is one exception to 2. When a store replaces exactly what a load read, as an in-place kernel's does,
// the intermediate results that have been computed from it are dropped, since saving them would double the
// work. So a kernel must compute them afresh for the next tile. A read that starts in one throws.
#pragma once

#include <array>

#include "cpu/evaluator.h"
#include "cpu/expression.h"

namespace ak::cpu {

// Consecutive bytes of the unified buffer.
struct Range {
    uint8_t* begin = nullptr;
    uint8_t* end = nullptr;

    int64_t bytes() const { return end - begin; }
    bool Overlaps(const Range& other) const { return begin < other.end && other.begin < end; }
    bool Contains(const Range& other) const { return begin <= other.begin && other.end <= end; }
};

class Deferred {
public:
    // Each of these may leave its destination pending.
    // The bytes between the rows of `dst` must hold nothing that is needed.
    void Load(uint8_t* dst, int64_t pitch, const Planes& from);
    void Broadcast(Range dst, const uint8_t* values, uint32_t width, int64_t row_bytes);
    // A source that the operation lacks is empty. `in_one_buffer` says that all its operands share one.
    void Compute(const Operation& operation, Range dst, const std::array<Range, 3>& sources,
                 bool in_one_buffer);

    void Store(uint8_t* src, int64_t pitch, const Planes& to, bool streaming);
    // Runs the stores that wait. Only the end of a kernel needs to call it.
    void FinishStores() {
        if (waiting_.count != 0) RunWaitingStores();
    }

    void RunNow(const Operation& operation, Range dst, const std::array<Range, 3>& sources);
    // For other work that is done at once. The first returns where the bytes are, which may be global memory.
    const uint8_t* BeforeRead(Range range);
    void BeforeWrite(Range range, bool every_byte);

    // The bytes will not be read before they are next written.
    void Forget(Range range);
    // For a new kernel. The last may have ended in an exception.
    void ForgetAll();

private:
    static constexpr int kMostPending = 32, kMostWaiting = 4;

    struct Pending {
        Range range;
        const Expression* expression;  // Null if it was dropped.
        int64_t first;                 // The expression's byte at which the range begins.

        ExpressionSet parts() const { return expression ? expression->parts : 0; }
    };

    // The stores that wait, and the bytes of the buffer that each was asked to store.
    struct Waiting {
        std::array<Evaluator::Output, kMostWaiting> outputs;
        std::array<Range, kMostWaiting> sources;
        int count;
    };

    void MakeRoom();
    void Add(Range range, const Expression* expression);
    Pending* Holding(Range range);
    const Expression* ExpressionFor(Range range);
    bool IsWorthKeeping(const Expression& expression) const;
    void Write(const Pending& pending);
    void WriteOverlapping(Range range);
    bool CanWait(const Pending* holder, Range src, const Planes& to) const;
    void RunWaitingStores();
    template <typename Test>
    ExpressionSet BeforeStore(const Planes& to, ExpressionSet stored, Test is_stored);
    template <typename Test>
    void RemoveIf(Test test);

    ExpressionPool pool_;
    Evaluator evaluator_;
    std::array<Pending, kMostPending> pending_;  // Oldest first.
    int count_ = 0;
    Waiting waiting_ = {};
};

}  // namespace ak::cpu
