#include "cpu/deferred.h"

#include <stdexcept>

namespace ak::cpu {
namespace {

using Kind = Expression::Kind;

// A longer chain of instructions is cut in two.
constexpr int kMostParts = 32;
// An instruction and its three sources.
constexpr int kMostMadeByOneCall = 4;

Rows AsRows(Range range) { return Contiguous(range.begin, range.bytes()); }

}  // namespace

// The test may change a range that it keeps.
template <typename Test>
void Deferred::RemoveIf(Test test) {
    int kept = 0;
    for (int index = 0; index < count_; ++index) {
        if (!test(pending_[index])) pending_[kept++] = pending_[index];
    }
    count_ = kept;
}

// Brings the buffer up to date. The caller removes the range from the list.
void Deferred::Write(const Pending& pending) {
    if (pending.expression == nullptr) return;
    const Rows to = AsRows(pending.range);
    if (!evaluator_.Evaluate(*pending.expression, pending.first, to.bytes, to, false)) {
        throw std::logic_error("a pending expression reads its own destination");
    }
    pool_.evaluated |= pending.parts();
}

void Deferred::MakeRoom() {
    while (true) {
        ExpressionSet needed = 0;
        for (int index = 0; index < count_; ++index) needed |= pending_[index].parts();
        pool_.KeepOnly(needed);
        if (count_ < kMostPending && pool_.FreePlaces() >= kMostMadeByOneCall) return;
        Write(pending_[0]);
        RemoveIf([&](const Pending& pending) { return &pending == &pending_[0]; });
    }
}

void Deferred::Add(Range range, const Expression* expression) {
    BeforeWrite(range, true);
    pending_[count_++] = {range, expression, 0};
}

// The pending range that holds all of `range`, if there is one.
Deferred::Pending* Deferred::Holding(Range range) {
    for (int index = 0; index < count_; ++index) {
        Pending& pending = pending_[index];
        if (pending.expression != nullptr) {
            if (pending.range.Contains(range)) return &pending;
        } else if (pending.range.Contains({range.begin, range.begin + 1})) {
            throw std::logic_error("the kernel reads an intermediate result after storing over its source");
        }
    }
    return nullptr;
}

// What is computed a second time, such as a broadcast mask's bits, will be needed a third.
bool Deferred::IsWorthKeeping(const Expression& expression) const {
    return expression.kind == Kind::kComputed && (pool_.evaluated & expression.self) != 0;
}

const uint8_t* Deferred::BeforeRead(Range range) {
    if (range.begin == nullptr) return nullptr;
    const Pending* holder = Holding(range);
    if (holder && holder->expression->kind == Kind::kRows && holder->expression->rows.count == 1) {
        return holder->expression->rows.first + holder->first + (range.begin - holder->range.begin);
    }
    RemoveIf([&](const Pending& pending) {
        if (!pending.range.Overlaps(range)) return false;
        Write(pending);
        return true;
    });
    return range.begin;
}

void Deferred::BeforeWrite(Range range, bool every_byte) {
    const ExpressionSet readers = pool_.Reads([&](const Rows& rows) { return Overlap(rows, AsRows(range)); });
    RemoveIf([&](Pending& pending) {
        const bool overlaps = pending.range.Overlaps(range);
        if (overlaps && every_byte && range.begin <= pending.range.begin && pending.expression != nullptr) {
            if (pending.range.end <= range.end) return true;
            // A short tile follows a long one, whose end will most likely never be read.
            pending.first += range.end - pending.range.begin;
            pending.range.begin = range.end;
        }
        if (!pending.range.Overlaps(range) && (pending.parts() & readers) == 0) return false;
        Write(pending);
        return true;
    });
}

void Deferred::Forget(Range range) {
    RemoveIf([&](const Pending& pending) { return range.Contains(pending.range); });
}

void Deferred::Load(uint8_t* dst, int64_t pitch, const Rows& from) {
    MakeRoom();
    Add({dst, dst + (from.count - 1) * pitch + from.bytes}, pool_.Read(from, pitch));
}

void Deferred::Broadcast(Range dst, const uint8_t* values, uint32_t width, int64_t row_bytes) {
    MakeRoom();
    Add(dst, pool_.Broadcast(values, width, (dst.bytes() + row_bytes - 1) / row_bytes, row_bytes));
}

const Expression* Deferred::ExpressionFor(Range range) {
    if (range.begin == nullptr) return nullptr;
    const Pending* holder = Holding(range);
    if (holder && holder->range.begin == range.begin && holder->first == 0 &&
        !IsWorthKeeping(*holder->expression)) {
        return holder->expression;
    }
    return pool_.Read(Contiguous(const_cast<uint8_t*>(BeforeRead(range)), range.bytes()), range.bytes());
}

void Deferred::Compute(const Operation& operation, Range dst, const std::array<Range, 3>& sources,
                       bool in_one_buffer) {
    MakeRoom();
    std::array<const Expression*, 3> inputs;
    // Scratch bytes that are up to date were written for this tile. The next tile will overwrite them, and
    // so would force a pending result to be written after all.
    bool saves_work = !in_one_buffer || sources[0].begin == nullptr;
    for (int index = 0; index < 3; ++index) {
        const Expression* input = inputs[index] = ExpressionFor(sources[index]);
        saves_work |= input && (input->kind != Kind::kRows || input->rows.first != sources[index].begin);
    }
    const Expression* result = pool_.Compute(operation, inputs);
    const ExpressionSet in_the_way =
        pool_.Reads([&](const Rows& rows) { return Overlap(rows, AsRows(dst)); });
    if (saves_work && (result->parts & in_the_way) == 0 &&
        __builtin_popcountll(result->parts) <= kMostParts) {
        return Add(dst, result);
    }
    const Operation::Sources ready = {BeforeRead(sources[0]), BeforeRead(sources[1]), BeforeRead(sources[2])};
    BeforeWrite(dst, true);
    operation.Run(dst.begin, ready);
}

void Deferred::Store(uint8_t* src, int64_t row_pitch, const Rows& rows, bool streaming) {
    const Range range = {src, src + (rows.count - 1) * row_pitch + rows.bytes};
    const bool one_run = rows.count == 1 || (rows.pitch == rows.bytes && row_pitch == rows.bytes);
    const Rows to = one_run ? Contiguous(rows.first, range.bytes()) : rows;
    const int64_t pitch = one_run ? to.bytes : row_pitch;

    const Pending* holder = Holding(range);
    // A tile that came in several loads may leave in one store, with a row for each.
    if (holder == nullptr && rows.count > 1 && rows.count <= count_ &&
        Holding({src, src + rows.bytes}) != nullptr) {
        for (int64_t row = 0; row < rows.count; ++row) {
            Store(src + row * row_pitch, rows.bytes, Contiguous(rows.first + row * rows.pitch, rows.bytes),
                  streaming);
        }
        return;
    }
    const Expression* stored = holder && !IsWorthKeeping(*holder->expression) ? holder->expression : nullptr;
    const int64_t first = stored ? holder->first + (src - holder->range.begin) : 0;
    const ExpressionSet overwritten = pool_.Reads([&](const Rows& read) { return Overlap(read, to); });
    if (overwritten != 0) {
        const ExpressionSet replaced = pool_.Reads([&](const Rows& read) { return read == to; });
        const ExpressionSet spent = (pool_.evaluated | (stored ? stored->parts : 0)) & ~overwritten;
        RemoveIf([&](Pending& pending) {
            if ((pending.parts() & overwritten) == 0 || pending.range.Overlaps(range)) return false;
            if ((pending.parts() & overwritten & ~replaced) == 0 && (pending.expression->self & spent) != 0) {
                pending.expression = nullptr;
                return false;
            }
            Write(pending);
            return true;
        });
    }

    if (stored && evaluator_.Evaluate(*stored, first, pitch, to, streaming)) {
        pool_.evaluated |= stored->parts;
        if ((stored->parts & overwritten) == 0) return;
        // Its source is gone, but the result itself can be read back.
        Forget(Holding(range)->range);
        return Load(src, pitch, to);
    }
    RemoveIf([&](const Pending& pending) {
        if (!pending.range.Overlaps(range)) return false;
        Write(pending);
        return true;
    });
    CopyRows(to.first, to.pitch, {src, pitch, to.count, to.bytes}, streaming);
}

}  // namespace ak::cpu
