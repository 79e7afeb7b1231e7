// LocalTensor and GlobalTensor: typed views of the unified buffer and of global memory.
#pragma once

#include "ascendc/types.h"

namespace AscendC {
inline namespace AK_ARCH_NAMESPACE {

namespace host {

// An operator cannot have a defaulted argument, so its operand records the calling line.
struct Index {
    Index(uint32_t value_in, Site site_in = Site::Here()) : value(value_in), site(site_in) {}
    uint32_t value;
    Site site;
};

inline LocalRef FromPhyAddr(uint64_t address) {
    return {static_cast<int8_t>(address >> 56), static_cast<uint32_t>(address >> 24),
            static_cast<int64_t>(address & 0xFFFFFF)};
}

}  // namespace host

template <typename T>
class LocalTensor {
public:
    LocalTensor operator[](const host::Index offset) const {
        LocalTensor moved = *this;
        moved.ref.offset += static_cast<int64_t>(offset.value * sizeof(T));
        host::current_core->Slice(moved.ref, offset.site);
        return moved;
    }

    template <typename U>
    LocalTensor<U> ReinterpretCast() const {
        return {ref};
    }

    // Only the low bits are an address, so that the simulator still knows the buffer.
    uint64_t GetPhyAddr() const {
        return uint64_t{static_cast<uint8_t>(ref.buffer)} << 56 | uint64_t{ref.lease} << 24 |
               static_cast<uint64_t>(ref.offset);
    }

    T GetValue(const uint32_t index, AK_SITE) const {
        T value;
        host::current_core->GetValue((*this)[{index, site}].ref, &value, sizeof(T), site);
        return value;
    }

    void SetValue(const uint32_t index, const T value, AK_SITE) const {
        host::current_core->SetValue((*this)[{index, site}].ref, &value, sizeof(T), site);
    }

    host::LocalRef ref;
};

// There is no GetValue or SetValue: on the chip they go through an incoherent scalar cache.
template <typename T>
class GlobalTensor {
public:
    void SetGlobalBuffer(__gm__ T* buffer) {
        ref = {reinterpret_cast<uint8_t*>(reinterpret_cast<uintptr_t>(buffer))};
    }

    void SetL2CacheHint(CacheMode mode) { ref.bypass_l2 = mode == CacheMode::CACHE_MODE_DISABLE; }

    GlobalTensor operator[](const uint64_t offset) const {
        GlobalTensor moved = *this;
        moved.ref.offset += static_cast<int64_t>(offset * sizeof(T));
        return moved;
    }

    host::GlobalRef ref;
};

}  // namespace AK_ARCH_NAMESPACE
}  // namespace AscendC
