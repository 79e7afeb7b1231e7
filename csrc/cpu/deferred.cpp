#include "cpu/deferred.h"

#include <algorithm>
#include <stdexcept>

namespace ak::cpu {
namespace {

using Kind = Expression::Kind;

// A longer chain of instructions is cut in two.
constexpr int kMostParts = 100;
// An instruction and its three sources.
constexpr int kMostMadeByOneCall = 4;

Planes AsPlanes(Range range) { return {Contiguous(range.begin, range.bytes())}; }
Planes Destination(const Evaluator::Output& output) { return {Contiguous(output.to, output.bytes)}; }

int64_t OddPart(int64_t value) { return value >> __builtin_ctzll(value); }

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
    const Planes to = AsPlanes(pending.range);
    if (!evaluator_.Evaluate(*pending.expression, pending.first, to.rows.bytes, to, false)) {
        throw std::logic_error("a pending expression reads its own destination");
    }
    pool_.evaluated |= pending.parts();
}

void Deferred::WriteOverlapping(Range range) {
    RemoveIf([&](const Pending& pending) {
        if (!pending.range.Overlaps(range)) return false;
        Write(pending);
        return true;
    });
}

void Deferred::MakeRoom() {
    FinishStores();
    while (true) {
        ExpressionSet needed = 0;
        for (int index = 0; index < count_; ++index) needed |= pending_[index].parts();
        pool_.KeepOnly(needed);
        if (count_ < kMostPending && pool_.FreeSlots() >= kMostMadeByOneCall) return;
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

// A result that is asked for twice, such as a broadcast mask's bits, will likely be asked for again.
bool Deferred::IsWorthKeeping(const Expression& expression) const {
    return expression.kind == Kind::kComputed && (pool_.evaluated & expression.self) != 0;
}

const uint8_t* Deferred::BeforeRead(Range range) {
    if (range.begin == nullptr) return nullptr;
    FinishStores();
    const Pending* holder = Holding(range);
    if (holder && holder->expression->kind == Kind::kRows && RowCount(holder->expression->memory) == 1) {
        return holder->expression->memory.rows.first + holder->first + (range.begin - holder->range.begin);
    }
    WriteOverlapping(range);
    return range.begin;
}

void Deferred::BeforeWrite(Range range, bool every_byte) {
    FinishStores();
    if (count_ == 0) return;
    const ExpressionSet readers =
        pool_.Reads([&](const Planes& read) { return Overlap(read, AsPlanes(range)); });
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

void Deferred::ForgetAll() {
    count_ = 0;
    waiting_.count = 0;
    pool_.KeepOnly(0);
}

void Deferred::Load(uint8_t* dst, int64_t pitch, const Planes& from) {
    MakeRoom();
    Add({dst, dst + BufferBytes(from, pitch)}, pool_.Read(from, pitch));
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
    return pool_.Read({Contiguous(const_cast<uint8_t*>(BeforeRead(range)), range.bytes())}, range.bytes());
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
        saves_work |=
            input && (input->kind != Kind::kRows || input->memory.rows.first != sources[index].begin);
    }
    const Expression* result = pool_.Compute(operation, inputs);
    const ExpressionSet in_the_way =
        pool_.Reads([&](const Planes& read) { return Overlap(read, AsPlanes(dst)); });
    if (saves_work && (result->parts & in_the_way) == 0 && SizeOf(result->parts) <= kMostParts) {
        return Add(dst, result);
    }
    RunNow(operation, dst, sources);
}

void Deferred::RunNow(const Operation& operation, Range dst, const std::array<Range, 3>& sources) {
    const Operation::Sources ready = {BeforeRead(sources[0]), BeforeRead(sources[1]), BeforeRead(sources[2])};
    BeforeWrite(dst, true);
    operation.Run(dst.begin, ready);
}

// Saves or drops the pending ranges that read `to`, except those that are being stored. `stored` has the
// parts of those. Returns the expressions that read `to`.
template <typename Test>
ExpressionSet Deferred::BeforeStore(const Planes& to, ExpressionSet stored, Test is_stored) {
    const ExpressionSet overwritten = pool_.Reads([&](const Planes& read) { return Overlap(read, to); });
    if (overwritten == 0) return 0;
    const ExpressionSet replaced = pool_.Reads([&](const Planes& read) { return read == to; });
    const ExpressionSet spent = (pool_.evaluated | stored) & ~overwritten;
    RemoveIf([&](Pending& pending) {
        if ((pending.parts() & overwritten) == 0 || is_stored(pending.range)) return false;
        if ((pending.parts() & overwritten & ~replaced) == 0 && (pending.expression->self & spent) != 0) {
            pending.expression = nullptr;
            return false;
        }
        Write(pending);
        return true;
    });
    return overwritten;
}

// Whether a store can be evaluated together with those that already wait.
bool Deferred::CanWait(const Pending* holder, Range src, const Planes& to) const {
    if (holder == nullptr || holder->range.begin != src.begin || holder->first != 0 || RowCount(to) != 1 ||
        holder->expression->kind != Kind::kComputed || IsWorthKeeping(*holder->expression)) {
        return false;
    }
    const auto goes_with = [&](const Evaluator::Output& other) {
        return other.expression != holder->expression && OddPart(other.bytes) == OddPart(src.bytes()) &&
               !Overlap(Destination(other), to);
    };
    return waiting_.count < kMostWaiting &&
           std::all_of(waiting_.outputs.begin(), waiting_.outputs.begin() + waiting_.count, goes_with);
}

void Deferred::RunWaitingStores() {
    const Waiting stores = waiting_;
    const auto& [outputs, sources, count] = stores;
    waiting_.count = 0;
    const auto is_stored = [&](Range range) {
        return std::any_of(stores.sources.begin(), stores.sources.begin() + stores.count,
                           [&](Range src) { return src.Overlaps(range); });
    };
    ExpressionSet stored = 0, overwritten = 0;
    for (int i = 0; i < count; ++i) stored |= outputs[i].expression->parts;
    for (int i = 0; i < count; ++i) overwritten |= BeforeStore(Destination(outputs[i]), stored, is_stored);

    const bool done = count == 1 ? evaluator_.Evaluate(*outputs[0].expression, 0, outputs[0].bytes,
                                                       Destination(outputs[0]), false)
                                 : evaluator_.EvaluateTogether(outputs.data(), count);
    if (!done) {
        // Through the buffer, then. The kernel may have freed a source, which is then no longer pending.
        for (int i = 0; i < count; ++i) {
            Write({sources[i], outputs[i].expression, 0});
            WriteOverlapping(sources[i]);
        }
        for (int i = 0; i < count; ++i) CopyRows(outputs[i].to, 0, AsPlanes(sources[i]).rows, false);
        return;
    }
    pool_.evaluated |= stored;
    // The stores may have overwritten a result's sources. Then the result is read back from global memory.
    std::array<bool, kMostWaiting> reads_back = {};
    RemoveIf([&](const Pending& pending) {
        if ((pending.parts() & overwritten) == 0) return false;
        for (int i = 0; i < stores.count; ++i) reads_back[i] |= stores.sources[i].Overlaps(pending.range);
        return true;
    });
    for (int i = 0; i < count; ++i) {
        if (reads_back[i]) Load(sources[i].begin, outputs[i].bytes, Destination(outputs[i]));
    }
}

void Deferred::Store(uint8_t* src, int64_t row_pitch, const Planes& planes, bool streaming) {
    const Range range = {src, src + BufferBytes(planes, row_pitch)};
    const Planes to = Merged(planes, row_pitch);
    const int64_t pitch = RowCount(to) == 1 ? to.rows.bytes : row_pitch;

    const Pending* holder = Holding(range);
    if (!streaming && CanWait(holder, range, to)) {
        waiting_.outputs[waiting_.count] = {holder->expression, to.rows.first, to.rows.bytes};
        waiting_.sources[waiting_.count++] = range;
        return;
    }
    if (waiting_.count != 0) {
        RunWaitingStores();
        return Store(src, row_pitch, planes, streaming);
    }
    // A tile that came in several loads may leave in one store, with a row for each.
    const Rows& rows = planes.rows;
    if (holder == nullptr && planes.count == 1 && rows.count > 1 && rows.count <= count_ &&
        Holding({src, src + rows.bytes}) != nullptr) {
        for (int64_t row = 0; row < rows.count; ++row) {
            Store(src + row * row_pitch, rows.bytes, {Contiguous(rows.first + row * rows.pitch, rows.bytes)},
                  streaming);
        }
        return;
    }
    const Expression* stored = holder && !IsWorthKeeping(*holder->expression) ? holder->expression : nullptr;
    const int64_t first = stored ? holder->first + (src - holder->range.begin) : 0;
    const ExpressionSet overwritten =
        BeforeStore(to, stored ? stored->parts : 0, [&](Range other) { return other.Overlaps(range); });

    if (stored && evaluator_.Evaluate(*stored, first, pitch, to, streaming)) {
        pool_.evaluated |= stored->parts;
        if ((stored->parts & overwritten) == 0) return;
        // The store overwrote the result's source, so later reads take the result from global memory.
        Forget(Holding(range)->range);
        return Load(src, pitch, to);
    }
    WriteOverlapping(range);
    StorePlanes(to, src, pitch, streaming);
}

}  // namespace ak::cpu
