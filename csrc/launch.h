// One kernel launch, and the places where it can run. Plain C++: no Python, no torch and no device code.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "common/tiling.h"

namespace ak {

// The most that any entry takes. The build checks both.
constexpr uint32_t kMaxPointers = 10;
using ScalarBytes = std::array<uint8_t, 96>;

// Plain data, so that a task queue can keep a copy without holding a tensor.
struct Launch {
    uint32_t entry;  // Its place in AK_ENTRIES.
    uint32_t block_dim;
    const char* kernel;               // The name that profilers and fault messages give.
    uint8_t* pointers[kMaxPointers];  // In the entry's order; null where a number stands in.
    // For the cpu back end's choice of stores and pages.
    int64_t written_bytes;
    bool gapless;  // The launch writes one tensor, which has no gaps.
    uint32_t tiling_bytes;
    alignas(8) uint8_t tiling[kMaxTilingBytes];  // The entry's tiling struct.

    template <typename Tiling>
    const Tiling& TilingAs() const {
        static_assert(sizeof(Tiling) <= kMaxTilingBytes);
        return *reinterpret_cast<const Tiling*>(tiling);
    }
};

// A launch but for its addresses and numbers, so that it serves every call of one layout.
struct PackedPlan {
    Launch launch;
    uint32_t operands;        // Of each member.
    uint32_t members;         // 1, unless the launch serves a list.
    uint32_t device_scalars;  // Pointers after the operands, which all members share.
    uint32_t scalar_bytes;    // At the start of the tiling.
    uint32_t first_offset;    // The byte of the tiling at which the first member's addresses lie.
    uint32_t member_bytes;    // And from there to the next member's.

    uint32_t AddressCount() const { return members * operands + device_scalars; }

    // `addresses` holds each member's operands in turn, and then the device scalars.
    void Bind(const uintptr_t* addresses, const ScalarBytes& scalars, Launch& bound) const {
        std::memcpy(&bound, &launch, offsetof(Launch, tiling) + launch.tiling_bytes);
        std::memcpy(bound.tiling, scalars.data(), scalar_bytes);
        for (uint32_t i = 0; i < operands + device_scalars; ++i) {
            const uint32_t index = i < operands ? i : i + (members - 1) * operands;
            bound.pointers[i] = reinterpret_cast<uint8_t*>(addresses[index]);
        }
        // Later members travel in the tiling, as offsets from the first.
        for (uint32_t member = 1; member < members; ++member) {
            for (uint32_t operand = 0; operand < operands; ++operand) {
                const uint64_t offset = addresses[member * operands + operand] - addresses[operand];
                std::memcpy(bound.tiling + first_offset + member * member_bytes + operand * sizeof(offset),
                            &offset, sizeof(offset));
            }
        }
    }
};

class Target {
public:
    virtual ~Target() = default;
    // Called without the GIL, possibly from several threads at once.
    virtual void Run(const Launch& launch) = 0;
};

}  // namespace ak
