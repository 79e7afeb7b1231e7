// Runs random programs through Deferred and, call by call, on plain memory. Global memory must end alike.
// They overlap, reuse and reinterpret the buffer far more freely than any kernel does.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <random>
#include <stdexcept>

#include "cpu/deferred.h"

// Only the baseline loops are linked.
namespace ak::cpu {
#define AK_BASELINE(name, ...) \
    namespace baseline {       \
    void name(__VA_ARGS__);    \
    }                          \
    void (*const name)(__VA_ARGS__) = baseline::name;
AK_HOST_LOOPS(AK_BASELINE)
const bool prefetches = true;
}  // namespace ak::cpu

using namespace ak::cpu;

namespace {

constexpr int64_t kSlotBytes = 16 << 10, kSlots = 5, kLocalBytes = (kSlots + 2) * kSlotBytes;
constexpr int64_t kAllBytes = kLocalBytes + (256 << 10);

// Marks on a byte. All but the first pass from a source to a result.
enum Mark : uint8_t { kJustLoaded = 1, kFromLatestLoad = 2, kArbitrary = 4 };

class Program {
public:
    explicit Program(uint32_t seed) : random_(seed) {
        static const std::vector<uint8_t> initial = [] {
            std::mt19937 bits;
            std::vector<uint8_t> bytes(kAllBytes);
            for (uint8_t& byte : bytes) byte = bits() % 3 == 0 ? 0 : bits();
            return bytes;
        }();
        lazy_ = plain_ = initial;
    }

    // Returns how many bytes differ.
    int64_t Run() {
        try {
            for (int call = 0; call < 40; ++call) {
                if (Below(8) == 0) count_ = Count();
                const int64_t choice = Below(10);
                if (Below(12) == 0) ComputeAndStoreSeveral();
                choice < 2   ? Load()
                : choice < 3 ? Broadcast()
                : choice < 8 ? Compute()
                             : Store(SourcePlace());
            }
        } catch (const std::logic_error&) {
            if (!stored_in_place_) throw;
        }
        deferred_.FinishStores();
        int64_t wrong = 0;
        for (int64_t i = kLocalBytes; i < kAllBytes; ++i)
            wrong += lazy_[i] != plain_[i] && !(marks_[i] & kArbitrary);
        return wrong;
    }

private:
    // Rows, by their offset in the memory.
    struct Copy {
        int64_t global, global_pitch, local_pitch, count, bytes;
    };

    int64_t Below(int64_t limit) { return random_() % limit; }
    int64_t Count() { return Below(2) ? 256 * (1 + Below(12)) : 1 + Below(3000); }
    int64_t Place() { return Below(kSlots) * kSlotBytes + (Below(6) == 0 ? 32 * Below(40) : 0); }
    int64_t SourcePlace() { return Below(2) ? latest_ : Place(); }
    Range At(int64_t offset, int64_t bytes) { return {&lazy_[offset], &lazy_[offset + bytes]}; }
    // The same rows, cut into two planes if they can be.
    Planes GlobalRows(const Copy& copy) {
        const int64_t planes = copy.count % 2 == 0 ? 2 : 1, rows = copy.count / planes;
        return {{&lazy_[copy.global], copy.global_pitch, rows, copy.bytes},
                planes,
                planes == 1 ? 0 : rows * copy.global_pitch};
    }

    Copy RandomCopy() {
        const int64_t total = count_ << Below(3), global = kLocalBytes + Below(64 << 10);
        if (Below(2)) return {global, total, total, 1, total};
        const int64_t bytes = 1 + Below(Below(2) ? 40 : 1500),
                      pitch = Below(2) ? bytes : (bytes + 31) / 32 * 32;
        return {global, bytes + Below(8), pitch, total / pitch + 1, bytes};
    }

    void Load() {
        const Copy copy = loaded_ = RandomCopy();
        const int64_t dst = latest_ = Place();
        deferred_.Load(&lazy_[dst], copy.local_pitch, GlobalRows(copy));
        for (int64_t i = 0; i < kLocalBytes; ++i) marks_[i] &= kArbitrary;
        std::fill_n(&marks_[dst], (copy.count - 1) * copy.local_pitch + copy.bytes, kArbitrary);
        for (int64_t row = 0; row < copy.count; ++row) {
            const int64_t to = dst + row * copy.local_pitch, from = copy.global + row * copy.global_pitch;
            std::memcpy(&plain_[to], &plain_[from], copy.bytes);
            for (int64_t i = 0; i < copy.bytes; ++i)
                marks_[to + i] = (marks_[from + i] & kArbitrary) | kJustLoaded;
        }
    }

    // Stores in a row wait for one another, and are evaluated in one pass.
    void ComputeAndStoreSeveral() {
        std::array<int64_t, 3> results;
        for (int64_t& result : results) Compute(), result = latest_;
        for (const int64_t result : results) Store(result);
    }

    void Store(int64_t src) {
        const bool in_place = loaded_.count != 0 && Below(3) == 0;
        Copy copy = in_place || (loaded_.count != 0 && Below(2)) ? loaded_ : RandomCopy();
        if (!in_place) copy.global += 1 + Below(Below(2) ? 64 : 100 << 10);
        deferred_.Store(&lazy_[src], copy.local_pitch, GlobalRows(copy), false);
        for (int64_t row = 0; row < copy.count; ++row) {
            const int64_t to = copy.global + row * copy.global_pitch, from = src + row * copy.local_pitch;
            std::memcpy(&plain_[to], &plain_[from], copy.bytes);
            std::memcpy(&marks_[to], &marks_[from], copy.bytes);
        }
        if (!in_place) return;
        // The one exception that Deferred states.
        stored_in_place_ = true;
        loaded_.count = 0;
        for (int64_t i = 0; i < kLocalBytes; ++i) marks_[i] |= marks_[i] & kFromLatestLoad ? kArbitrary : 0;
    }

    void Broadcast() {
        const uint32_t width = 1 << Below(4);
        const int64_t dst = latest_ = Place(), bytes = (4 * count_ + 7) / 8 * 8;
        const int64_t row_bytes = Below(2) ? bytes : 32 * (1 + Below(200));
        const uint8_t* values = &plain_[kAllBytes - 8192 + Below(1024)];
        deferred_.Broadcast(At(dst, bytes), values, width, row_bytes);
        for (int64_t i = 0; i < bytes; ++i) plain_[dst + i] = values[i / row_bytes * width + i % width];
        std::fill_n(&marks_[dst], bytes, 0);
    }

    Operation RandomOperation() {
        const Operation all[] = {
            {{Op::kSub, Type::kFloat, Type::kFloat, 0, count_}},
            {{Op::kMuls, Type::kFloat, Type::kFloat, 0, count_, {}, {}, {}, 0x3E99999A}},
            {{Op::kCast, Type::kFloat, Type::kBf16, 0, count_}},
            {{Op::kCast, Type::kBf16, Type::kFloat, 0, count_}},
            {{Op::kAnd, Type::kU16, Type::kU16, 0, 2 * count_}},
            {{Op::kAdds, Type::kI32, Type::kI32, 0, count_, {}, {}, {}, 12345}},
            {{Op::kCreateVecIndex, Type::kI32, Type::kI32, 0, count_, {}, {}, {}, 77}},
            {{Op::kCompares, Type::kU8, Type::kU8, static_cast<uint8_t>(Below(6)),
              (count_ + 255) / 256 * 256}},
            {{Op::kCompare, Type::kU8, Type::kU8, static_cast<uint8_t>(Below(6)),
              (count_ + 255) / 256 * 256}},
            {{Op::kSelect, Type::kU32, Type::kU32, 0, count_}, Select},
        };
        return all[Below(std::size(all))];
    }

    void Compute() {
        const Operation operation = RandomOperation();
        const Instruction& in = operation.instruction;
        const auto bytes = [&](int bits) { return (in.count * bits + 7) / 8; };
        const bool selects = in.op == Op::kSelect;
        const bool present[] = {in.op != Op::kCreateVecIndex,
                                in.op <= Op::kOr || in.op == Op::kCompare || (selects && Below(2)), selects};
        const int64_t dst = Place(), dst_bytes = bytes(operation.ResultBits());
        std::array<Range, 3> sources;
        Operation::Sources plain = {};
        std::vector<uint8_t> marks(dst_bytes);
        for (int index = 0; index < 3; ++index) {
            if (!present[index]) continue;
            const int bits = operation.SourceBits(index);
            const int64_t src = SourcePlace();
            sources[index] = At(src, bytes(bits));
            const bool same = src == dst && bits == operation.ResultBits();
            if (!same && sources[index].Overlaps(At(dst, dst_bytes))) return;
            plain[index] = &plain_[src];
            // A byte of the result depends on every byte of the elements that it covers.
            for (int64_t i = 0; i < dst_bytes; ++i) {
                const int64_t first = 8 * i / operation.ResultBits(),
                              last = (8 * i + 7) / operation.ResultBits();
                for (int64_t j = first * bits / 8; j < ((last + 1) * bits + 7) / 8; ++j)
                    marks[i] |= marks_[src + j];
            }
        }
        deferred_.Compute(operation, At(dst, dst_bytes), sources, Below(2));
        operation.Run(&plain_[dst], plain);
        for (int64_t i = 0; i < dst_bytes; ++i) {
            marks_[dst + i] = (marks[i] & ~kJustLoaded) | (marks[i] & kJustLoaded ? kFromLatestLoad : 0);
        }
        latest_ = dst;
    }

    std::mt19937 random_;
    std::vector<uint8_t> lazy_, plain_, marks_ = std::vector<uint8_t>(kAllBytes);  // The buffer comes first.
    Deferred deferred_;
    int64_t count_ = Count(), latest_ = 0;
    Copy loaded_ = {};
    bool stored_in_place_ = false;
};

}  // namespace

int main(int, char** arguments) {
    for (int seed = 0; seed < std::atoi(arguments[1]); ++seed) {
        if (const int64_t wrong = Program(seed).Run()) {
            std::printf("seed %d: %lld bytes differ\n", seed, static_cast<long long>(wrong));
            return 1;
        }
    }
}
