#include "cpu/deferred.h"

#include <utility>

#include "cpu/half.h"
#include "cpu/vector_math.h"

namespace ak::cpu {
namespace {

bool Apart(const uint8_t* a, int64_t a_bytes, const uint8_t* b, int64_t b_bytes) {
    return a == nullptr || a + a_bytes <= b || b + b_bytes <= a;
}

}  // namespace

bool Deferred::Entry::Reads(const uint8_t* first, int64_t bytes) const {
    return !Apart(src0, Read(), first, bytes) || !Apart(src1, Read(), first, bytes);
}

// A loop may overwrite the element that it has just read, and no other.
bool Deferred::Entry::CanWrite(const uint8_t* first, int64_t bytes) const {
    const auto safe = [&](const uint8_t* source) {
        return Apart(source, Read(), first, bytes) || (source == first && Read() == bytes);
    };
    return safe(src0) && safe(src1);
}

bool Deferred::Entry::Overwrites(const Entry& earlier) const {
    return dst == earlier.dst && Written() >= earlier.Written() && !Reads(dst, earlier.Written());
}

// The pairs that have a loop of their own.
bool Deferred::Entry::Continues(const Entry& earlier) const {
    const Instruction &first = earlier.instruction, &second = instruction;
    if (first.count != second.count || first.dst_type != second.dst_type) return false;
    if (first.op == Op::kMuls && second.op == Op::kSub && first.dst_type == Type::kFloat) {
        return src1 == earlier.dst && Apart(src0, Read(), src1, Read());
    }
    return first.op == Op::kAnd && second.op == Op::kOr && dst == earlier.dst && src0 == dst &&
           Apart(src1, Read(), dst, Read());
}

void Deferred::Add(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1) {
    if (in.op > Op::kCast) {
        Flush();
        return Execute(in, dst, src0, src1);
    }
    const Entry next = {in, dst, src0, src1};
    if (size_ == 1 && next.Overwrites(entries_[0])) size_ = 0;
    if (size_ == 2 || (size_ == 1 && !next.Continues(entries_[0]))) Flush();
    entries_[size_++] = next;
}

void Deferred::Flush() {
    const int size = std::exchange(size_, 0);
    if (size == 2 && entries_[0].instruction.op == Op::kAnd) {
        return Blend(entries_[1].dst, entries_[0].src0, entries_[0].src1, entries_[1].src1,
                     entries_[1].Written());
    }
    for (int index = 0; index < size; ++index) {
        const Entry& entry = entries_[index];
        Execute(entry.instruction, entry.dst, entry.src0, entry.src1);
    }
}

bool Deferred::Redirect(const uint8_t* result, int64_t bytes, uint8_t* to) {
    if (size_ == 0) return false;
    Entry &first = entries_[0], &last = entries_[size_ - 1];
    if (last.dst != result || last.Written() != bytes || !first.CanWrite(to, bytes) ||
        !last.CanWrite(to, bytes)) {
        return false;
    }
    last.dst = to;
    if (size_ == 2 && first.instruction.op == Op::kMuls && first.dst != result && !first.Reads(to, bytes)) {
        const auto factor = BitCast<float>(static_cast<uint32_t>(first.instruction.scalar));
        SubtractScaled(to, last.src0, first.src0, factor, last.instruction.count);
        // The product is still owed, but the next tile's will most likely overwrite it unread.
        size_ = 1;
    } else {
        Flush();
    }
    return true;
}

}  // namespace ak::cpu
