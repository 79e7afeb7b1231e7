// Reading a call's arguments: their layout, which finds its plan, and their memory, which is checked each
// time.
#pragma once

#include <optional>

#include "native/cache.h"
#include "native/site.h"

namespace ak::native {

// A number that the kernel gets by value. See Scalar in _calls/operands.py.
struct Number {
    c10::ScalarType dtype;
    bool is_one;
    bool in_tensor;
    int64_t bits[2];
    int64_t position = 0;  // Among the overload's arguments.
};

// Whether its keys are a dense tensor's on the CPU or an NPU, with no lazy bit, name, wrapper or subclass.
bool IsPlain(const at::Tensor& tensor);

// Null for any other argument. `device` is the call's.
std::optional<Number> NumberIn(const c10::IValue& argument, const Parameter& parameter, c10::Device device);

// Tensors whose spans meet: slots, and bytes from the lowest. See Cluster in _calls/memory.py.
using Cluster = std::vector<std::pair<int64_t, int64_t>>;

class Arguments {
public:
    enum class Kind { kPlain, kOnSeveralDevices, kUnusual };

    // Without `with_shapes`, the key has only whether a tensor is 0-d.
    Arguments(const Site& site, c10::ArrayRef<c10::IValue> values, bool with_shapes = true);

    // Fills `addresses`, and `clusters` if a written tensor lies among others. False if a storage is too
    // short, or an NPU tensor is in a private format.
    bool Locate();

    // The first tensor, if it is dense, has several elements, and all others but 0-d ones lie as it does.
    const at::Tensor* CommonDenseLayout() const;

    // Whether every tensor is contiguous, and none with dims is broadcast to the first.
    bool AreContiguous() const;

    size_t SlotCount() const { return slots_.size(); }

    const c10::IValue& operator[](const Parameter& parameter) const { return values[parameter.position]; }

    const Site& site;
    const c10::ArrayRef<c10::IValue> values;
    Kind kind = Kind::kPlain;  // The rest is complete only if it is plain.
    c10::Device device = c10::kCPU;
    int64_t parallelism = 0;  // See devices.h.
    Key key;
    c10::SmallVector<Number, 4> numbers;
    c10::SmallVector<uintptr_t, 8> addresses;  // By slot; see _calls/call.py.
    std::vector<Cluster> clusters;

private:
    struct Slot {
        const at::Tensor* tensor;  // Null where the slot holds none on the device.
        bool written;
    };

    void Add(const Parameter& parameter);
    void AddTensor(const at::Tensor& tensor, bool written);

    bool with_shapes_;
    c10::SmallVector<Slot, 8> slots_;
};

}  // namespace ak::native
