#include "cpu/evaluator.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "cpu/fusion.h"

namespace ak::cpu {
namespace {

using Kind = Expression::Kind;

// Of the widest step. Longer strips spread the cost of starting each loop, but all must fit any L1 cache.
constexpr int64_t kLongestStrip = 4096, kShortestStrip = 1024, kAllStrips = 24 << 10;
// Shorter rows of a destination are computed several at a time, and then copied to their places.
constexpr int64_t kLongRowBytes = 512;
// With so many instructions, memory would lie idle for most of each strip.
constexpr int kLongChain = 3;
constexpr int kNever = std::numeric_limits<int>::max();

int Log2(int64_t power) { return __builtin_ctzll(power); }
int64_t Scaled(int64_t bytes, int scale) { return scale < 0 ? bytes >> -scale : bytes << scale; }

// The fewest bytes of an expression that can be evaluated.
int64_t UnitBytes(const Expression& expression) {
    if (expression.kind != Kind::kComputed) return expression.kind == Kind::kBroadcast ? expression.width : 1;
    const Instruction& instruction = expression.operation.instruction;
    if (IsComparison(instruction.op)) return kRepeatBytes / Width(instruction.src_type) / 8;
    return expression.operation.ResultBits() / 8;
}

// The row and the column of a byte, in an expression that has rows. Most have one, and division is slow.
std::pair<int64_t, int64_t> Locate(const Expression& expression, int64_t byte) {
    if (byte < expression.pitch) return {0, byte};
    return {byte / expression.pitch, byte % expression.pitch};
}

// The rows from this one to the end of its plane.
Rows RowsFrom(const Planes& memory, int64_t row) {
    const int64_t plane = row < memory.rows.count ? 0 : row / memory.rows.count;
    Rows rest = Plane(memory, plane);
    row -= plane * rest.count;
    rest.first += row * rest.pitch;
    rest.count -= row;
    return rest;
}

// Where some bytes of a kRows expression lie in memory, if they are all in one row.
uint8_t* InOneRow(const Expression& read, int64_t first, int64_t bytes) {
    const auto [row, column] = Locate(read, first);
    const bool inside = row < RowCount(read.memory) && column + bytes <= read.memory.rows.bytes;
    return inside ? RowsFrom(read.memory, row).first + column : nullptr;
}

// Copies some bytes of a kRows expression, and leaves out those that are arbitrary.
void CopyPart(const Expression& read, int64_t first, int64_t bytes, uint8_t* to, bool streaming) {
    const int64_t end = std::min(first + bytes, BufferBytes(read.memory, read.pitch));
    auto [row, column] = Locate(read, first);
    for (int64_t at = first; at < end; at = row * read.pitch, column = 0) {
        Rows part = RowsFrom(read.memory, row);
        if (column != 0 || at + part.bytes > end) {
            part = Contiguous(part.first + column, std::min(part.bytes - column, end - at));
        } else if (at + BufferBytes({part}, read.pitch) > end) {
            part.count = (end - at + read.pitch - part.bytes) / read.pitch;
        }
        if (part.bytes > 0) CopyRows(to + (at - first), read.pitch, part, streaming);
        row += part.count;
    }
}

// Returns false if the rows of the two sides do not line up.
bool CopyDirectly(const Expression& read, int64_t first, int64_t pitch, const Rows& to, bool streaming) {
    if (uint8_t* from = InOneRow(read, first, BufferBytes({to}, pitch))) {
        CopyRows(to.first, to.pitch, {from, pitch, to.count, to.bytes}, streaming);
    } else if (to.count == 1 || (Dense(to) && pitch == to.bytes)) {
        CopyPart(read, first, to.count * to.bytes, to.first, streaming);
    } else if ((from = InOneRow(read, first, to.bytes)) != nullptr && pitch == read.pitch &&
               RowsFrom(read.memory, first / pitch).count >= to.count) {
        CopyRows(to.first, to.pitch, {from, read.memory.rows.pitch, to.count, to.bytes}, streaming);
    } else {
        return false;
    }
    return true;
}

// Where the bytes that each row of `to` takes from an expression lie in memory, if they lie as regularly.
std::optional<Planes> RowsBeside(const Expression& read, int64_t first, int64_t pitch, const Planes& to) {
    if (read.kind != Kind::kRows) return std::nullopt;
    const Rows& rows = to.rows;
    if (uint8_t* run = InOneRow(read, first, BufferBytes(to, pitch))) {
        return Planes{{run, pitch, rows.count, rows.bytes}, to.count, rows.count * pitch};
    }
    const Planes& own = read.memory;
    const bool alike = first == 0 && read.pitch == pitch && own.count == to.count &&
                       own.rows.count == rows.count && own.rows.bytes == rows.bytes;
    return alike ? std::optional(own) : std::nullopt;
}

void WriteBroadcast(const Expression& broadcast, int64_t first, int64_t bytes, uint8_t* to) {
    const int64_t rows = broadcast.values.size() / broadcast.width;
    for (int64_t row = first / broadcast.pitch, done = 0; done < bytes; ++row) {
        const int64_t end = row + 1 < rows ? std::min(bytes, (row + 1) * broadcast.pitch - first) : bytes;
        Fill(to + done, &broadcast.values[std::min(row, rows - 1) * broadcast.width], broadcast.width,
             end - done);
        done = end;
    }
}

}  // namespace

void Evaluator::Clear() {
    steps_.clear();
    added_ = 0;
    granule_ = 1;
}

// Returns the step that gives the expression, after those of its sources.
int Evaluator::AddSteps(const Expression* expression, int scale) {
    if (expression == nullptr) return -1;
    for (int index = (added_ & expression->self) != 0 ? steps_.size() : 0; index-- > 0;) {
        if (steps_[index].expression == expression && steps_[index].scale == scale) return index;
    }
    Step step = {expression, scale, expression->operation};
    step.from_broadcasts = expression->kind != Kind::kRows;
    if (expression->kind == Kind::kComputed) {
        const Inputs inputs = Fuse(*expression, step.operation);
        for (int index = 0; index < 3; ++index) {
            const int widening = Log2(inputs.element_bits[index]) - Log2(step.operation.ResultBits());
            step.sources[index] = AddSteps(inputs.expressions[index], scale + widening);
        }
        step.from_broadcasts = step.operation.instruction.op != Op::kCreateVecIndex;
        for (const int source : step.sources) {
            if (source < 0) continue;
            steps_[source].last_reader = steps_.size();
            step.from_broadcasts &= steps_[source].from_broadcasts;
        }
    }
    granule_ = std::max(granule_, Scaled(UnitBytes(*expression), -scale));
    added_ |= expression->self;
    steps_.push_back(step);
    return steps_.size() - 1;
}

// An intermediate result's room is used again once it has been read, so a long chain needs only a few.
void Evaluator::ShareOutRoom(bool prefetches_strips) {
    const auto is_intermediate = [](const Step& step) {
        return step.expression->kind == Kind::kComputed && !step.from_broadcasts;
    };
    int widest = 0, rooms = 0, instructions = 0;
    free_rooms_.clear();
    streams_.clear();
    for (int index = 0; index < static_cast<int>(steps_.size()); ++index) {
        Step& step = steps_[index];
        widest = std::max(widest, step.scale);
        instructions += is_intermediate(step);
        if (is_intermediate(step) && !free_rooms_.empty()) {
            step.room = free_rooms_.back();
            free_rooms_.pop_back();
        } else {
            step.room = rooms++;
        }
        for (const int source : step.sources) {
            if (source < 0 || steps_[source].last_reader != index || !is_intermediate(steps_[source]))
                continue;
            free_rooms_.push_back(steps_[source].room);
            steps_[source].last_reader = kNever;  // This step may read it twice.
        }
        if (step.expression->kind == Kind::kRows && RowCount(step.expression->memory) == 1) {
            streams_.push_back({step.expression->memory.rows.first, step.scale});
        }
    }
    int64_t bytes = kLongestStrip;
    while (bytes > kShortestStrip && bytes * rooms > kAllStrips) bytes /= 2;
    strip_ = std::max(bytes >> widest, granule_);
    prefetched_bytes_ = prefetches_strips && instructions >= kLongChain
                            ? (strip_ / instructions + kLineBytes) & -kLineBytes
                            : 0;

    // A strip may be widened to a granule at each end.
    room_bytes_ = (((strip_ + 2 * granule_) << widest) + kLineBytes - 1) & -kLineBytes;
    memory_.resize(std::max<size_t>(memory_.size(), rooms * room_bytes_ + kLineBytes));
    rooms_ = memory_.data() + -reinterpret_cast<uintptr_t>(memory_.data()) % kLineBytes;
}

// A strip may overwrite the bytes that it has just read, and no others.
bool Evaluator::CanWrite(int64_t first, int64_t pitch, const Planes& to, int scale) const {
    return std::all_of(steps_.begin(), steps_.end(), [&](const Step& step) {
        const Expression& read = *step.expression;
        if (read.kind != Kind::kRows || !Overlap(read.memory, to)) return true;
        return read.memory == to && step.scale == scale && first == 0 && read.pitch == pitch;
    });
}

int Evaluator::LastReaderOf(const Planes& memory) const {
    int last = 0;
    for (const Step& step : steps_) {
        if (step.expression->kind == Kind::kRows && Overlap(step.expression->memory, memory)) {
            last = std::max(last, step.last_reader);
        }
    }
    return last;
}

void Evaluator::Prefetch(int64_t first, int64_t bytes) const {
    for (const Stream& stream : streams_) {
        const int64_t end = Scaled(first + bytes, stream.scale);
        for (int64_t at = Scaled(first, stream.scale); at < end; at += kLineBytes) {
            __builtin_prefetch(stream.first + at);
        }
    }
    asm volatile("");  // Or GCC finds that the function has no effect, and drops its calls.
}

// `first` is a multiple of the granule. The root's result goes to `into`, unless that is null.
const uint8_t* Evaluator::RunSteps(int64_t first, int64_t bytes, uint8_t* into) {
    const int64_t rounded = (bytes + granule_ - 1) & -granule_;
    int64_t prefetched = prefetched_bytes_ != 0 ? 0 : bytes;
    for (Step& step : steps_) {
        const Expression& expression = *step.expression;
        const bool is_final = into != nullptr && &step == &steps_.back();
        const int64_t start = Scaled(first, step.scale),
                      length = is_final ? bytes : Scaled(rounded, step.scale);
        uint8_t* const dst = is_final                                     ? into
                             : step.output != nullptr && rounded == bytes ? step.output + start
                                                                          : rooms_ + step.room * room_bytes_;
        step.result = dst;
        step.unchanged = !is_final && length <= step.ready_bytes;
        if (expression.kind == Kind::kRows) {
            const uint8_t* in_place = InOneRow(expression, start, length);
            if (in_place != nullptr) {
                step.result = in_place;
            } else {
                CopyPart(expression, start, length, dst, false);
            }
            continue;
        }
        if (expression.kind == Kind::kBroadcast) {
            const auto [row, column] = Locate(expression, start);
            const bool one_row = column + length <= expression.pitch;
            step.unchanged &= one_row && row == step.row;
            step.row = one_row ? row : -1;
            if (!step.unchanged) WriteBroadcast(expression, start, length, dst);
        } else {
            Operation::Sources sources = {};
            for (int index = 0; index < 3; ++index) {
                if (step.sources[index] < 0) continue;
                sources[index] = steps_[step.sources[index]].result;
                step.unchanged &= steps_[step.sources[index]].unchanged;
            }
            Instruction& instruction = step.operation.instruction;
            const int to_elements = 3 - Log2(step.operation.ResultBits());
            instruction.count = Scaled(length, to_elements);
            if (instruction.op == Op::kCreateVecIndex) {
                instruction.scalar = expression.operation.instruction.scalar + Scaled(start, to_elements);
                step.unchanged = false;
            }
            if (!step.unchanged) step.operation.Run(dst, sources);
            if (prefetched < bytes) {
                Prefetch(first + strip_ + prefetched, std::min(prefetched_bytes_, bytes - prefetched));
                prefetched += prefetched_bytes_;
            }
        }
        if (!step.unchanged) step.ready_bytes = is_final ? 0 : length;
    }
    return steps_.back().result;
}

// A single loop needs no room, so it can run until an input's row ends. Returns how many bytes it wrote,
// which is 0 unless that is a long way.
int64_t Evaluator::RunOneLoop(int64_t first, int64_t bytes, uint8_t* into) {
    Step& root = steps_.back();
    if (root.sources[0] < 0 || (first & (granule_ - 1)) != 0) return 0;
    Operation operation = root.operation;
    Operation::Sources sources = {};
    for (int index = 0; index < 3; ++index) {
        if (root.sources[index] < 0) continue;
        const Step& step = steps_[root.sources[index]];
        const Expression& input = *step.expression;
        if (input.kind == Kind::kComputed) return 0;
        const auto [row, column] = Locate(input, Scaled(first, step.scale));
        if (input.kind == Kind::kRows) {
            sources[index] = RowsFrom(input.memory, row).first + column;
        } else {
            operation.loop = LoopForOneValue(root.operation, index, input.width);
            if (operation.loop == nullptr) return 0;
            sources[index] = &input.values[row * input.width];
        }
        const int64_t row_bytes = input.kind == Kind::kRows ? input.memory.rows.bytes : input.pitch;
        bytes = std::min(bytes, Scaled(std::max<int64_t>(row_bytes - column, 0), -step.scale));
    }
    bytes &= -granule_;
    if (bytes < kLongRowBytes) return 0;
    operation.instruction.count = Scaled(bytes, 3 - Log2(operation.ResultBits()));
    operation.Run(into, sources);
    return bytes;
}

void Evaluator::WriteStrip(int64_t first, int64_t pitch, const Rows& to, bool streaming) {
    const Step& root = steps_.back();
    const int64_t skipped = first & (granule_ - 1), bytes = (to.count - 1) * pitch + to.bytes;
    if (to.count == 1 && skipped == 0 && !streaming && root.expression->kind == Kind::kComputed &&
        (bytes & (UnitBytes(*root.expression) - 1)) == 0) {
        RunSteps(first, bytes, to.first);
    } else {
        auto* result = const_cast<uint8_t*>(RunSteps(first - skipped, skipped + bytes, nullptr));
        CopyRows(to.first, to.pitch, {result + skipped, pitch, to.count, to.bytes}, streaming);
    }
}

void Evaluator::WriteRows(int64_t first, int64_t pitch, const Rows& to, bool streaming) {
    const Expression& root = *steps_.back().expression;
    if (root.kind == Kind::kRows && CopyDirectly(root, first, pitch, to, streaming)) return;
    if (to.count > 1 && to.bytes < std::min(kLongRowBytes, strip_)) {
        const int64_t together = (strip_ - to.bytes) / pitch + 1;
        for (int64_t row = 0; row < to.count; row += together) {
            const Rows some = {to.first + row * to.pitch, to.pitch, std::min(together, to.count - row),
                               to.bytes};
            WriteStrip(first + row * pitch, pitch, some, streaming);
        }
        return;
    }
    for (int64_t row = 0; row < to.count; ++row) {
        for (int64_t done = 0, bytes; done < to.bytes; done += bytes) {
            const int64_t from = first + row * pitch + done;
            uint8_t* const into = to.first + row * to.pitch + done;
            bytes = streaming ? 0 : RunOneLoop(from, to.bytes - done, into);
            if (bytes != 0) continue;
            bytes = std::min(strip_, to.bytes - done);
            WriteStrip(from, bytes, Contiguous(into, bytes), streaming);
        }
    }
}

// Copying short rows together and back takes longer than subtracting them. Returns false, with nothing done,
// for any other expression.
bool Evaluator::SubtractInShortRows(int64_t first, int64_t pitch, const Planes& to) const {
    const Step& root = steps_.back();
    if (root.sources[1] < 0 || RowCount(to) == 1 || to.rows.bytes >= kLongRowBytes) return false;
    const std::optional<float> factor = FactorOfFloatSubtraction(root.operation);
    if (!factor || (first | pitch | to.rows.bytes) % sizeof(float) != 0) return false;
    const Expression &a = *steps_[root.sources[0]].expression, &b = *steps_[root.sources[1]].expression;
    const bool is_one_value =
        b.kind == Kind::kBroadcast && b.values.size() == sizeof(float) && b.width == sizeof(float);
    const std::optional<Planes> a_rows = RowsBeside(a, first, pitch, to);
    const std::optional<Planes> b_rows = is_one_value
                                             ? Planes{{const_cast<uint8_t*>(b.values.data()), 0, 0, 0}}
                                             : RowsBeside(b, first, pitch, to);
    if (a_rows && b_rows) SubtractRows(to, *a_rows, *b_rows, is_one_value, *factor);
    return a_rows && b_rows;
}

bool Evaluator::Evaluate(const Expression& root, int64_t first, int64_t pitch, const Planes& to,
                         bool streaming) {
    if (root.kind == Kind::kRows) {
        if (Overlap(root.memory, to)) return false;
        if (to.count == 1 && CopyDirectly(root, first, pitch, to.rows, streaming)) return true;
    }
    Clear();
    AddSteps(&root, 0);
    if (!CanWrite(first, pitch, to, 0)) return false;
    if (!streaming && SubtractInShortRows(first, pitch, to)) return true;
    ShareOutRoom(prefetches);
    for (int64_t plane = 0; plane < to.count; ++plane) {
        WriteRows(first + plane * to.rows.count * pitch, pitch, Plane(to, plane), streaming);
    }
    return true;
}

bool Evaluator::EvaluateTogether(const Output* outputs, int count) {
    const int64_t total = outputs[0].bytes;
    Clear();
    output_steps_.clear();
    for (int index = 0; index < count; ++index) {
        output_steps_.push_back(
            AddSteps(outputs[index].expression, Log2(outputs[index].bytes) - Log2(total)));
    }
    for (int index = 0; index < count; ++index) {
        Step& step = steps_[output_steps_[index]];
        const Planes to = {Contiguous(outputs[index].to, outputs[index].bytes)};
        if (!CanWrite(0, to.rows.bytes, to, step.scale)) return false;
        // Otherwise it waits in its room until the strip's last step has run.
        if (!step.from_broadcasts && LastReaderOf(to) <= output_steps_[index]) step.output = to.rows.first;
        step.last_reader = kNever;
    }
    // Each input is read in one short burst for each strip, which a processor's own prefetching cannot
    // follow. Asking for the next strip was measured to help on both Intel's and AMD's.
    ShareOutRoom(true);
    for (int64_t first = 0; first < total; first += strip_) {
        const int64_t bytes = std::min(strip_, total - first);
        RunSteps(first, bytes, nullptr);
        for (int index = 0; index < count; ++index) {
            const Step& step = steps_[output_steps_[index]];
            uint8_t* const to = outputs[index].to + Scaled(first, step.scale);
            const Rows strip = Contiguous(const_cast<uint8_t*>(step.result), Scaled(bytes, step.scale));
            if (strip.first != to) CopyRows(to, strip.bytes, strip, false);
        }
    }
    return true;
}

}  // namespace ak::cpu
