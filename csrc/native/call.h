// Running a call from what Python made of its layout.
#pragma once

#include <atomic>
#include <cstring>

#include "launch.h"
#include "native/arguments.h"

namespace ak::native {

// A plan without the room for tiling data that its entry leaves unused, which is most of it.
class TrimmedPlan {
public:
    explicit TrimmedPlan(const PackedPlan& plan)
        : bytes_(offsetof(Launch, tiling) + plan.launch.tiling_bytes + kTailBytes) {
        std::memcpy(bytes_.data(), reinterpret_cast<const char*>(&plan) + sizeof(Launch), kTailBytes);
        std::memcpy(bytes_.data() + kTailBytes, &plan.launch, bytes_.size() - kTailBytes);
    }

    void Restore(PackedPlan& plan) const {
        std::memcpy(reinterpret_cast<char*>(&plan) + sizeof(Launch), bytes_.data(), kTailBytes);
        std::memcpy(&plan.launch, bytes_.data() + kTailBytes, bytes_.size() - kTailBytes);
    }

    size_t HeapBytes() const { return bytes_.size(); }

private:
    static_assert(offsetof(PackedPlan, launch) == 0);
    static constexpr size_t kTailBytes = sizeof(PackedPlan) - sizeof(Launch);  // The fields after the launch.

    std::vector<char> bytes_;
};

// See PlannedLaunch and Call in _calls/planning.py.
struct PlannedLaunch {
    TrimmedPlan plan;
    std::vector<int64_t> slots;
    std::vector<int64_t> offsets;  // Bytes to add to each address. Empty for none.
    size_t encoder;                // Among the call's.
};

// Of the first result. Each later one has the next lower slot.
constexpr int64_t kResultSlot = -2;

struct Result {
    c10::DimVector sizes, strides;
    c10::ScalarType dtype;
    bool contiguous;
};

using Counter = std::atomic<int64_t>;

struct Call {
    Target* target = nullptr;  // Null if the native module does not run such calls.
    std::vector<PlannedLaunch> launches;
    c10::SmallVector<PyObject*, 1> encoders;  // Null for one that takes no numbers.
    c10::SmallVector<Result, 1> results;
    PyObject* resize = nullptr;
    Counter* passes = nullptr;  // Set if the drop-in leaves such calls to the built-in.
};

using MayPlan = bool (*)(const Arguments&);
inline bool Always(const Arguments&) { return true; }

// For plain arguments. If their layout is new, it asks Python, or returns null if `may_plan` forbids that.
std::shared_ptr<const Call> FindCall(Arguments& arguments, MayPlan may_plan = Always);

using Results = c10::SmallVector<at::Tensor, 2>;

// Checks the memory and the numbers, launches, and fills `results` with the tensors that the call makes.
// Returns false, with nothing written, if the call is one for Python after all.
bool Run(std::shared_ptr<const Call> call, Arguments& arguments, Results& results);

size_t CachedBytes();

}  // namespace ak::native
