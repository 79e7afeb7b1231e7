// Loop shapes that the compiler vectorises. Files in this folder are built once for each instruction
// set, so everything here has internal linkage.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <type_traits>

#include "ascendc/core.h"
#include "ascendc/half.h"
#include "cpu/float8.h"
#include "cpu/vector_math.h"

// Operands are identical or disjoint. Without this, working in place would take the scalar loop.
#if defined(__clang__)
#define AK_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define AK_INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 2")
#endif

namespace ak::cpu::AK_ISA {

void Compare(const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1);
void Convert(const Instruction& instruction, uint8_t* dst, const uint8_t* src);
void Execute(const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1);
void ExecuteStrided(const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1);
void Fill(uint8_t* to, const uint8_t* value, uint32_t width, int64_t bytes);
void Rearrange(const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1);
void ReduceMax(const Instruction& instruction, uint8_t* dst, const uint8_t* src);

namespace {

struct Half {
    uint16_t bits;
};
struct Bf16 {
    uint16_t bits;
};
struct E4m3 {
    uint8_t bits;
};
struct E5m2 {
    uint8_t bits;
};

// An operand may be global memory read in place, at any address.
template <typename T>
inline T Get(const uint8_t* memory, int64_t index) {
    T value;
    std::memcpy(&value, memory + index * sizeof(T), sizeof(T));
    return value;
}

template <typename T>
inline void Put(uint8_t* memory, int64_t index, T value) {
    std::memcpy(memory + index * sizeof(T), &value, sizeof(T));
}

// How an element is stored, and the type in which the host computes with it.
template <typename T>
struct Element {
    using Stored = T;
    using Value = T;
    static T Decode(T stored) { return stored; }
    static T Encode(T value) { return value; }
};
template <typename Bits, float (*kDecode)(Bits), Bits (*kEncode)(float)>
struct NarrowFloat {
    using Stored = Bits;
    using Value = float;
    static float Decode(Bits stored) { return kDecode(stored); }
    static Bits Encode(float value) { return kEncode(value); }
};
template <>
struct Element<Half> : NarrowFloat<uint16_t, HalfToFloat, FloatToHalf> {};
template <>
struct Element<Bf16> : NarrowFloat<uint16_t, Bf16ToFloat, FloatToBf16> {};
template <>
struct Element<E4m3> : NarrowFloat<uint8_t, E4m3ToFloat, FloatToE4m3> {};
template <>
struct Element<E5m2> : NarrowFloat<uint8_t, E5m2ToFloat, FloatToE5m2> {};

template <typename T>
inline auto Read(const uint8_t* memory, int64_t index) {
    return Element<T>::Decode(Get<typename Element<T>::Stored>(memory, index));
}

template <typename T, typename Function>
inline void Generate(uint8_t* dst, int64_t count, Function element) {
    AK_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
        Put(dst, i, Element<T>::Encode(static_cast<typename Element<T>::Value>(element(i))));
    }
}

constexpr int64_t kBlocks = kRepeatBytes / kBlockBytes;

inline int64_t BlockOffset(Strides strides, int64_t repeat, int64_t block) {
    return (repeat * strides.repeat + block * strides.block) * kBlockBytes;
}

// NaN wins.
template <typename V>
V Smaller(V a, V b) {
    return a != a || a < b ? a : b;
}
template <typename V>
V Larger(V a, V b) {
    return a != a || a > b ? a : b;
}

constexpr int64_t kAheadBytes = 4096;  // How far ahead loops prefetch.

// An array that a loop passes over from start to end.
template <typename T>
struct Operand {
    const uint8_t* first;

    void Prefetch(int64_t index, int64_t count) const {
        for (size_t line = 0; line < count * sizeof(T); line += kLineBytes) {
            __builtin_prefetch(first + index * sizeof(T) + line + kAheadBytes);
        }
    }
};

// Generate, for the loops that usually read global memory. Some processors look too few lines ahead on
// their own, and stop at the end of each page.
template <typename T, typename Function, typename... Operands>
inline void Stream(uint8_t* dst, int64_t count, Function element, Operands... operands) {
    constexpr int64_t kChunk = 64;
    // Prefetching may run past a strip, into the next, but not past a tile, into another thread's.
    constexpr int64_t kAhead = kAheadBytes / sizeof(T);
    const int64_t prefetched = count > 2 * kAhead ? count - kAhead : count;
    int64_t done = 0;
    for (; prefetches && done + kChunk <= prefetched; done += kChunk) {
        (operands.Prefetch(done, kChunk), ...);
        Generate<T>(dst + done * sizeof(T), kChunk, [=](auto i) { return element(done + i); });
    }
    Generate<T>(dst + done * sizeof(T), count - done, [=](auto i) { return element(done + i); });
}

[[noreturn]] inline void NotImplemented() {
    throw std::invalid_argument("the cpu back end lacks this vector instruction, type or rounding mode");
}

// Calls `function` with an unsigned integer of so many bytes.
template <typename Function>
inline void WithWidth(uint32_t width, Function function) {
    switch (width) {
        case 1:
            return function(uint8_t{});
        case 2:
            return function(uint16_t{});
        case 4:
            return function(uint32_t{});
        default:
            return function(uint64_t{});
    }
}

// Calls `function` with a value of the element type. Only Cast takes float8.
template <typename Function>
inline void WithElementType(Type type, Function function) {
    switch (type) {
        case Type::kI8:
            return function(int8_t{});
        case Type::kU8:
            return function(uint8_t{});
        case Type::kI16:
            return function(int16_t{});
        case Type::kU16:
            return function(uint16_t{});
        case Type::kI32:
            return function(int32_t{});
        case Type::kU32:
            return function(uint32_t{});
        case Type::kI64:
            return function(int64_t{});
        case Type::kU64:
            return function(uint64_t{});
        case Type::kHalf:
            return function(Half{});
        case Type::kBf16:
            return function(Bf16{});
        case Type::kFloat:
            return function(float{});
        default:
            NotImplemented();
    }
}

}  // namespace
}  // namespace ak::cpu::AK_ISA
