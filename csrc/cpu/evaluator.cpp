#include "cpu/evaluator.h"

#include <algorithm>
#include <utility>

#include "cpu/fusion.h"

namespace ak::cpu {
namespace {

using Kind = Expression::Kind;

// Of the widest step. Longer strips spread the cost of starting each loop, but all must fit any L1 cache.
constexpr int64_t kLongestStrip = 4096, kShortestStrip = 1024, kAllStrips = 24 << 10;
// Shorter rows of a destination are computed several at a time, and then copied to their places.
constexpr int64_t kLongRowBytes = 512;

int Log2(int64_t power) { return __builtin_ctzll(power); }
int64_t Scaled(int64_t bytes, int scale) { return scale < 0 ? bytes >> -scale : bytes << scale; }

// The fewest bytes of an expression that can be evaluated.
int64_t UnitBytes(const Expression& expression) {
    if (expression.kind != Kind::kComputed) return expression.kind == Kind::kBroadcast ? expression.width : 1;
    const Instruction& instruction = expression.operation.instruction;
    if (instruction.op == Op::kCompares) return kRepeatBytes / Width(instruction.src_type) / 8;
    return Width(instruction.dst_type);
}

// The row and the column of a byte, in an expression that has rows. Most have one, and division is slow.
std::pair<int64_t, int64_t> Locate(const Expression& expression, int64_t byte) {
    if (byte < expression.pitch) return {0, byte};
    return {byte / expression.pitch, byte % expression.pitch};
}

// Where some bytes of a kRows expression lie in memory, if they are all in one row.
uint8_t* InOneRow(const Expression& read, int64_t first, int64_t bytes) {
    const auto [row, column] = Locate(read, first);
    const bool inside = row < read.rows.count && column + bytes <= read.rows.bytes;
    return inside ? read.rows.first + row * read.rows.pitch + column : nullptr;
}

// Copies some bytes of a kRows expression, and leaves out those that are arbitrary.
void CopyPart(const Expression& read, int64_t first, int64_t bytes, uint8_t* to, bool streaming) {
    const Rows& rows = read.rows;
    const int64_t end = std::min(first + bytes, (rows.count - 1) * read.pitch + rows.bytes);
    for (int64_t at = first; at < end;) {
        const auto [row, column] = Locate(read, at);
        const int64_t whole = column == 0 ? (end - at + read.pitch - rows.bytes) / read.pitch : 0;
        const Rows part = {rows.first + row * rows.pitch + column, rows.pitch, std::max<int64_t>(whole, 1),
                           std::min(rows.bytes - column, end - at)};
        if (part.bytes > 0) CopyRows(to + (at - first), read.pitch, part, streaming);
        at = (row + part.count) * read.pitch;
    }
}

// Returns false if the rows of the two sides do not line up.
bool CopyDirectly(const Expression& read, int64_t first, int64_t pitch, const Rows& to, bool streaming) {
    if (uint8_t* from = InOneRow(read, first, (to.count - 1) * pitch + to.bytes)) {
        CopyRows(to.first, to.pitch, {from, pitch, to.count, to.bytes}, streaming);
    } else if (to.count == 1) {
        CopyPart(read, first, to.bytes, to.first, streaming);
    } else if ((from = InOneRow(read, first, to.bytes)) != nullptr && pitch == read.pitch) {
        CopyRows(to.first, to.pitch, {from, read.rows.pitch, to.count, to.bytes}, streaming);
    } else {
        return false;
    }
    return true;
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

// Returns the step that gives the expression, after those of its sources.
int Evaluator::AddSteps(const Expression* expression, int scale) {
    if (expression == nullptr) return -1;
    for (size_t index = 0; index < steps_.size(); ++index) {
        if (steps_[index].expression == expression && steps_[index].scale == scale) return index;
    }
    Step step = {expression, scale, expression->operation, {-1, -1, -1}, nullptr, nullptr, false, -1, 0};
    if (expression->kind == Kind::kComputed) {
        const Inputs inputs = Fuse(*expression, step.operation);
        for (int index = 0; index < 3; ++index) {
            const int widening = Log2(inputs.element_bits[index]) - Log2(step.operation.ResultBits());
            step.sources[index] = AddSteps(inputs.expressions[index], scale + widening);
        }
    }
    granule_ = std::max(granule_, Scaled(UnitBytes(*expression), -scale));
    steps_.push_back(step);
    return steps_.size() - 1;
}

void Evaluator::ShareOutRoom() {
    int widest = 0;
    for (const Step& step : steps_) widest = std::max(widest, step.scale);
    int64_t bytes = kLongestStrip;
    while (bytes > kShortestStrip && bytes * static_cast<int64_t>(steps_.size()) > kAllStrips) bytes /= 2;
    strip_ = std::max(bytes >> widest, granule_);

    // A strip may be widened to a granule at each end.
    const size_t each = (((strip_ + 2 * granule_) << widest) + kLineBytes - 1) / kLineBytes * kLineBytes;
    if (room_.size() < steps_.size() * each + kLineBytes) room_.resize(steps_.size() * each + kLineBytes);
    uint8_t* next = room_.data() + -reinterpret_cast<uintptr_t>(room_.data()) % kLineBytes;
    for (Step& step : steps_) step.room = std::exchange(next, next + each);
}

// A strip may overwrite the bytes that it has just read, and no others.
bool Evaluator::CanWrite(int64_t first, int64_t pitch, const Rows& to) const {
    return std::all_of(steps_.begin(), steps_.end(), [&](const Step& step) {
        const Expression& read = *step.expression;
        if (read.kind != Kind::kRows || !Overlap(read.rows, to)) return true;
        return read.rows == to && step.scale == 0 && first == 0 && read.pitch == pitch;
    });
}

// `first` is a multiple of the granule. The root's result goes to `into`, unless that is null.
const uint8_t* Evaluator::RunSteps(int64_t first, int64_t bytes, uint8_t* into) {
    const int64_t rounded = (bytes + granule_ - 1) & -granule_;
    for (Step& step : steps_) {
        const Expression& expression = *step.expression;
        const bool is_final = into != nullptr && &step == &steps_.back();
        const int64_t start = Scaled(first, step.scale),
                      length = is_final ? bytes : Scaled(rounded, step.scale);
        uint8_t* const dst = is_final ? into : step.room;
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
            sources[index] = input.rows.first + row * input.rows.pitch + column;
        } else {
            operation.loop = LoopForOneValue(root.operation, index, input.width);
            if (operation.loop == nullptr) return 0;
            sources[index] = &input.values[row * input.width];
        }
        const int64_t row_bytes = input.kind == Kind::kRows ? input.rows.bytes : input.pitch;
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

bool Evaluator::Evaluate(const Expression& root, int64_t first, int64_t pitch, const Rows& to,
                         bool streaming) {
    if (root.kind == Kind::kRows) {
        if (Overlap(root.rows, to)) return false;
        if (CopyDirectly(root, first, pitch, to, streaming)) return true;
    }
    steps_.clear();
    granule_ = 1;
    AddSteps(&root, 0);
    if (!CanWrite(first, pitch, to)) return false;
    ShareOutRoom();

    if (to.count > 1 && to.bytes < std::min(kLongRowBytes, strip_)) {
        const int64_t together = (strip_ - to.bytes) / pitch + 1;
        for (int64_t row = 0; row < to.count; row += together) {
            const Rows some = {to.first + row * to.pitch, to.pitch, std::min(together, to.count - row),
                               to.bytes};
            WriteStrip(first + row * pitch, pitch, some, streaming);
        }
        return true;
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
    return true;
}

}  // namespace ak::cpu
