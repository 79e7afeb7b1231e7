#include "native/arguments.h"

#include <c10/util/strides.h>

#include <algorithm>
#include <cstring>

#include "native/devices.h"

namespace ak::native {
namespace {

// The low byte of each argument's first word in a key, so that no two calls share their words.
enum Tag : int64_t { kNone, kTensor, kTensors, kNumber, kIntegers, kInteger, kString };

constexpr size_t kWordsForEachMember = 12;  // Enough for a matrix in each of two lists.

// Bytes from the first element to just past the last.
int64_t SpanOf(const c10::TensorImpl& tensor) {
    if (tensor.numel() == 0) return 0;
    const c10::IntArrayRef sizes = tensor.sizes(), strides = tensor.strides();
    int64_t last = 0;
    for (size_t dim = 0; dim < sizes.size(); ++dim) last += (sizes[dim] - 1) * strides[dim];
    return (last + 1) * tensor.itemsize();
}

bool StorageHolds(const c10::TensorImpl& tensor, int64_t span) {
    return tensor.storage_offset() * tensor.itemsize() + span <= tensor.storage().nbytes();
}

template <typename T>
Number NumberOf(T value) {
    Number number = {c10::CppTypeToScalarType<T>::value, value == T{1}, false, {}};
    std::memcpy(number.bits, &value, sizeof(value));
    return number;
}

struct Extent {
    uintptr_t start, end;
    size_t slot;
    bool written;
};

std::vector<Cluster> FindClusters(c10::SmallVectorImpl<Extent>& extents) {
    // The usual call of one source needs no sorting.
    if (extents.size() == 2 && (extents[0].end <= extents[1].start || extents[1].end <= extents[0].start))
        return {};
    std::sort(extents.begin(), extents.end(), [](const Extent& a, const Extent& b) {
        return std::tie(a.start, a.slot) < std::tie(b.start, b.slot);
    });
    std::vector<Cluster> clusters;
    for (auto first = extents.begin(), next = first; first != extents.end(); first = next) {
        bool written = false;
        for (uintptr_t end = first->end; next != extents.end() && next->start < end; ++next) {
            end = std::max(end, next->end);
            written |= next->written;
        }
        if (!written || next - first == 1) continue;
        Cluster& cluster = clusters.emplace_back();
        for (auto each = first; each != next; ++each)
            cluster.emplace_back(each->slot, each->start - first->start);
    }
    std::sort(clusters.begin(), clusters.end());
    return clusters;
}

}  // namespace

bool IsPlain(const at::Tensor& tensor) {
    constexpr c10::DispatchKeySet kCpu(c10::DispatchKey::CPU), kNpu(c10::DispatchKey::PrivateUse1);
    const c10::DispatchKeySet keys =
        tensor.key_set() - c10::autograd_dispatch_keyset_with_ADInplaceOrView - c10::autocast_dispatch_keyset;
    const bool dense = keys == kCpu || (keys == kNpu && IsNpuLoaded());
    return dense && tensor.has_storage() && !c10::isQIntType(tensor.scalar_type());
}

std::optional<Number> NumberIn(const c10::IValue& argument, const Parameter& parameter, c10::Device device) {
    if (!argument.isTensor()) {
        if (!parameter.takes_number) return std::nullopt;
        if (argument.isInt()) return NumberOf(argument.toInt());
        if (argument.isDouble()) return NumberOf(argument.toDouble());
        if (argument.isBool()) return NumberOf(argument.toBool());
        return std::nullopt;
    }
    const at::Tensor& tensor = argument.toTensor();
    const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
    // ATen passes a Python number as such a tensor.
    if (impl.is_wrapped_number() && IsPlain(tensor)) {
        if (impl.dtype() == c10::kLong) return NumberOf(*static_cast<const int64_t*>(impl.data()));
        if (impl.dtype() == c10::kDouble) return NumberOf(*static_cast<const double*>(impl.data()));
        if (impl.dtype() == c10::kBool) return NumberOf(*static_cast<const bool*>(impl.data()));
        return std::nullopt;
    }
    if (!parameter.takes_number || device.is_cpu() || !IsPlain(tensor) || !impl.is_cpu() || impl.dim() != 0 ||
        !StorageHolds(impl, impl.itemsize())) {
        return std::nullopt;
    }
    Number number = {tensor.scalar_type(), false, true, {}};
    std::memcpy(number.bits, impl.data(), impl.itemsize());
    return number;
}

Arguments::Arguments(const Site& site, c10::ArrayRef<c10::IValue> values, bool with_shapes)
    : site(site), values(values), with_shapes_(with_shapes) {
    const c10::IValue* leader = &values[0];
    if (leader->isList() && !leader->toListRef().empty()) leader = leader->toListRef().data();
    if (!leader->isTensor() || !leader->toTensor().defined()) {
        kind = Kind::kUnusual;
        return;
    }
    device = leader->toTensor().device();
    key.push_back(reinterpret_cast<intptr_t>(&site));
    for (const Parameter& parameter : site.parameters) Add(parameter);
}

void Arguments::Add(const Parameter& parameter) {
    const c10::IValue& argument = (*this)[parameter];
    if (std::optional<Number> number = NumberIn(argument, parameter, device)) {
        key.push_back(kNumber | static_cast<int64_t>(number->dtype) << 8 | number->is_one << 16 |
                      number->in_tensor << 17);
        number->position = parameter.position;
        numbers.push_back(*number);
    } else if (argument.isTensor()) {
        return AddTensor(argument.toTensor(), parameter.written);
    } else if (argument.isTensorList()) {
        key.reserve(key.size() + kWordsForEachMember * argument.toListRef().size());
        key.append({kTensors, static_cast<int64_t>(argument.toListRef().size())});
        for (const c10::IValue& member : argument.toListRef())
            AddTensor(member.toTensor(), parameter.written);
        return;
    } else if (argument.isList()) {
        key.append({kIntegers, static_cast<int64_t>(argument.toListRef().size())});
        for (const c10::IValue& member : argument.toListRef()) {
            if (!member.isInt()) kind = Kind::kUnusual;  // It is symbolic.
            key.push_back(member.isInt() ? member.toInt() : 0);
        }
    } else if (argument.isInt() || argument.isBool()) {
        key.append({kInteger, argument.isInt() ? argument.toInt() : argument.toBool()});
    } else if (argument.isString()) {
        key.append({kString, static_cast<int64_t>(argument.toStringRef().size())});
        for (const char character : argument.toStringRef()) key.push_back(character);
    } else if (argument.isNone()) {
        key.push_back(kNone);
    } else {
        kind = Kind::kUnusual;
    }
    slots_.push_back({nullptr, false});
}

void Arguments::AddTensor(const at::Tensor& tensor, bool written) {
    const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
    if (!IsPlain(tensor) || impl.is_wrapped_number()) {
        kind = Kind::kUnusual;
        return;
    }
    if (kind == Kind::kPlain && impl.device() != device) kind = Kind::kOnSeveralDevices;
    slots_.push_back({&tensor, written});
    const c10::IntArrayRef sizes = impl.sizes(), strides = impl.strides();
    const size_t rank = with_shapes_ ? sizes.size() : !sizes.empty();
    key.push_back(kTensor | static_cast<int64_t>(tensor.scalar_type()) << 8 | rank << 16);
    for (size_t dim = 0; with_shapes_ && dim < rank; ++dim) {
        key.push_back(sizes[dim]);
        key.push_back(strides[dim]);
    }
}

const at::Tensor* Arguments::CommonDenseLayout() const {
    const at::Tensor& first = *slots_[0].tensor;
    if (first.numel() < 2 || !first.is_non_overlapping_and_dense()) return nullptr;
    // A dim of size 1 may have any stride, which some results keep and others do not.
    if (first.is_contiguous() && first.strides() != c10::IntArrayRef(c10::contiguous_strides(first.sizes())))
        return nullptr;
    const bool common = std::all_of(slots_.begin() + 1, slots_.end(), [&](const Slot& slot) {
        const at::Tensor* other = slot.tensor;
        return other == nullptr || other->dim() == 0 ||
               (other->sizes() == first.sizes() && other->strides() == first.strides());
    });
    return common ? &first : nullptr;
}

bool Arguments::AreContiguous() const {
    const at::Tensor& first = *slots_[0].tensor;
    const bool in_list = values[0].isList();
    return std::all_of(slots_.begin(), slots_.end(), [&](const Slot& slot) {
        const at::Tensor* each = slot.tensor;
        return each == nullptr ||
               (each->is_contiguous() && (in_list || each->dim() == 0 || each->numel() == first.numel()));
    });
}

bool Arguments::Locate() {
    c10::SmallVector<Extent, 8> extents;
    addresses.assign(slots_.size(), 0);
    // Asking to write gives a copy-on-write tensor memory of its own, which moves its views too. So the
    // written tensors come first.
    for (const bool written : {true, false}) {
        for (size_t slot = 0; slot < slots_.size(); ++slot) {
            if (slots_[slot].tensor == nullptr || slots_[slot].written != written) continue;
            if (!device.is_cpu() && !HasPlainFormat(*slots_[slot].tensor)) return false;
            c10::TensorImpl& tensor = *slots_[slot].tensor->unsafeGetTensorImpl();
            const int64_t span = SpanOf(tensor);
            if (span == 0) continue;
            if (!StorageHolds(tensor, span)) return false;
            addresses[slot] = reinterpret_cast<uintptr_t>(written ? tensor.mutable_data() : tensor.data());
            extents.push_back({addresses[slot], addresses[slot] + span, slot, written});
        }
    }
    if (site.writes) clusters = FindClusters(extents);
    for (const Cluster& cluster : clusters) {
        key.push_back(cluster.size());
        for (const auto& [slot, offset] : cluster) key.append({slot, offset});
    }
    return true;
}

}  // namespace ak::native
