// Ascend C's keywords, scalar types and enumerations.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "ascendc/core.h"
#include "ascendc/half.h"

// The device-language check defines these first, as real attributes.
#ifndef __aicore__
#define __aicore__
#define __global__
#define __vector__
#define __gm__
#endif
#define GM_ADDR __gm__ uint8_t*

// Both architectures link into one module, and some parameter structs differ between them.
#if __NPU_ARCH__ == 2201
#define AK_ARCH_NAMESPACE dav_2201
#elif __NPU_ARCH__ == 3510
#define AK_ARCH_NAMESPACE dav_3510
#else
#error "define __NPU_ARCH__ as 2201 or 3510"
#endif

struct half {
    half() = default;
    explicit half(float value) : bits(ak::ascendc::FloatToHalf(value)) {}
    uint16_t bits;
};

struct bfloat16_t {
    uint16_t bits;
};

// CANN 8.5 does not even name these for A2.
#if __NPU_ARCH__ == 3510
struct fp8_e4m3fn_t {
    uint8_t bits;
};

struct fp8_e5m2_t {
    uint8_t bits;
};
#endif

// The scalar unit's square root, which CANN's compiler declares outside any namespace. It is a template so
// that it can stand beside the one in <math.h>, which Python's headers include.
template <typename = void>
float sqrt(float value) {
    return __builtin_sqrtf(value);
}

enum pipe_t { PIPE_S, PIPE_MTE2, PIPE_V, PIPE_MTE3, PIPE_ALL };

namespace AscendC {
inline namespace AK_ARCH_NAMESPACE {

enum class TPosition : uint8_t { GM, VECIN, VECOUT, VECCALC };
enum class RoundMode : uint8_t {
    CAST_NONE,
    CAST_RINT,
    CAST_FLOOR,
    CAST_CEIL,
    CAST_ROUND,
    CAST_TRUNC,
    CAST_ODD
};
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };

// The two hex digits are the pipe that sets the flag and the pipe that waits.
enum class HardEvent : uint8_t {
    S_MTE2 = 0x01,
    S_V = 0x02,
    S_MTE3 = 0x03,
    MTE2_S = 0x10,
    MTE2_V = 0x12,
    MTE2_MTE3 = 0x13,
    V_S = 0x20,
    V_MTE2 = 0x21,
    V_MTE3 = 0x23,
    MTE3_S = 0x30,
    MTE3_MTE2 = 0x31,
    MTE3_V = 0x32,
};

using TEventID = int8_t;

namespace host {

using namespace ak::ascendc;

template <typename T>
constexpr Type TypeOf() {
    if constexpr (std::is_same_v<T, half>) {
        return Type::kHalf;
    } else if constexpr (std::is_same_v<T, bfloat16_t>) {
        return Type::kBf16;
    } else if constexpr (std::is_same_v<T, float>) {
        return Type::kFloat;
#if __NPU_ARCH__ == 3510
    } else if constexpr (std::is_same_v<T, fp8_e4m3fn_t>) {
        return Type::kE4m3;
    } else if constexpr (std::is_same_v<T, fp8_e5m2_t>) {
        return Type::kE5m2;
#endif
    } else {
        static_assert(std::is_integral_v<T> && !std::is_same_v<T, bool>, "not a vector element type");
        return static_cast<Type>(2 * __builtin_ctz(sizeof(T)) + std::is_unsigned_v<T>);
    }
}

template <typename T>
uint64_t BitsOf(const T& value) {
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof(T));
    return bits;
}

constexpr Pipe Setter(HardEvent event) { return static_cast<Pipe>(static_cast<int>(event) >> 4); }
constexpr Pipe Waiter(HardEvent event) { return static_cast<Pipe>(static_cast<int>(event) & 15); }

}  // namespace host

#define AK_SITE host::Site site = host::Site::Here()

}  // namespace AK_ARCH_NAMESPACE
}  // namespace AscendC
