// Element-by-element vector instructions.
#include "cpu/per_isa/lanes.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace ak::cpu::AK_ISA {
namespace {

// Integers wrap on the chip; in C++ only unsigned ones of at least int's width do.
template <typename V>
auto Wrapping(V value) {
    if constexpr (std::is_integral_v<V>) {
        return static_cast<std::conditional_t<sizeof(V) == 8, uint64_t, uint32_t>>(value);
    } else {
        return value;
    }
}

template <typename T>
void Bitwise(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b) {
    using U = std::make_unsigned_t<T>;
    constexpr uint64_t kBits = 8 * sizeof(T);
    const int64_t n = in.count;
    const unsigned by = static_cast<unsigned>(in.scalar < kBits ? in.scalar : kBits - 1);
    const U kept = in.scalar < kBits ? static_cast<U>(~U{0}) : U{0};
    // Huawei documents that a signed left shift keeps the sign bit.
    constexpr U kSign = std::is_signed_v<T> ? static_cast<U>(U{1} << (kBits - 1)) : U{0};
    switch (in.op) {
        case Op::kAnd:
            return Generate<U>(dst, n, [=](auto i) { return Get<U>(a, i) & Get<U>(b, i); });
        case Op::kOr:
            return Generate<U>(dst, n, [=](auto i) { return Get<U>(a, i) | Get<U>(b, i); });
        case Op::kNot:
            return Generate<U>(dst, n, [=](auto i) { return ~Get<U>(a, i); });
        case Op::kShiftLeft:
            return Generate<U>(dst, n, [=](auto i) {
                return (Wrapping(Get<U>(a, i)) << by & kept & ~kSign) | (Get<U>(a, i) & kSign);
            });
        case Op::kShiftRight:
            return Generate<T>(dst, n,
                               [=](auto i) { return Get<T>(a, i) >> by & (kSign ? T(-1) : T(kept)); });
        default:
            NotImplemented();
    }
}

void OnlyForFloat(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b) {
    const auto scalar = AsFloat(in.scalar);
    switch (in.op) {
        case Op::kAxpy:  // Rounded twice, because not every host can fuse it.
            return Generate<float>(dst, in.count,
                                   [=](auto i) { return Get<float>(a, i) * scalar + Get<float>(b, i); });
        case Op::kDiv:
            return Generate<float>(dst, in.count,
                                   [=](auto i) { return Get<float>(a, i) / Get<float>(b, i); });
        case Op::kSqrt:
            return Generate<float>(dst, in.count, [=](auto i) { return __builtin_sqrtf(Get<float>(a, i)); });
        default:
            NotImplemented();
    }
}

// Returns how many elements it did.
int64_t SubtractHalves([[maybe_unused]] uint8_t* dst, [[maybe_unused]] const uint8_t* a,
                       [[maybe_unused]] const uint8_t* b, [[maybe_unused]] int64_t count) {
    int64_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8) {
        const __m256 difference = _mm256_sub_ps(_mm256_cvtph_ps(Get<__m128i>(a + 2 * i, 0)),
                                                _mm256_cvtph_ps(Get<__m128i>(b + 2 * i, 0)));
        Put(dst + 2 * i, 0, _mm256_cvtps_ph(difference, _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    return i;
}

template <typename T>
void Compute(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b) {
    using V = typename Element<T>::Value;
    int64_t n = in.count;
    if (std::is_same_v<T, Half> && in.op == Op::kSub) {
        const int64_t done = SubtractHalves(dst, a, b, n);
        dst += 2 * done, a += 2 * done, b += 2 * done, n -= done;
    }
    const V s = Read<T>(reinterpret_cast<const uint8_t*>(&in.scalar), 0);
    const auto x = [=](int64_t i) { return Read<T>(a, i); };
    const auto y = [=](int64_t i) { return Read<T>(b, i); };
    switch (in.op) {
        case Op::kAdd:
            return Generate<T>(dst, n, [=](auto i) { return Wrapping(x(i)) + Wrapping(y(i)); });
        case Op::kSub:
            return Stream<T>(
                dst, n, [=](auto i) { return Wrapping(x(i)) - Wrapping(y(i)); }, Operand<T>{a},
                Operand<T>{b});
        case Op::kMul:
            return Generate<T>(dst, n, [=](auto i) { return Wrapping(x(i)) * Wrapping(y(i)); });
        case Op::kMin:
            return Generate<T>(dst, n, [=](auto i) { return Smaller(x(i), y(i)); });
        case Op::kMax:
            return Generate<T>(dst, n, [=](auto i) { return Larger(x(i), y(i)); });
        case Op::kAdds:
            return Generate<T>(dst, n, [=](auto i) { return Wrapping(x(i)) + Wrapping(s); });
        case Op::kMuls:
            return Generate<T>(dst, n, [=](auto i) { return Wrapping(x(i)) * Wrapping(s); });
        case Op::kMins:
            return Generate<T>(dst, n, [=](auto i) { return Smaller(x(i), s); });
        case Op::kMaxs:
            return Generate<T>(dst, n, [=](auto i) { return Larger(x(i), s); });
        case Op::kAbs:
            return Generate<T>(dst, n,
                               [=](auto i) { return x(i) <= 0 ? 0 - Wrapping(x(i)) : Wrapping(x(i)); });
        case Op::kCreateVecIndex:
            return Generate<T>(dst, n, [=](auto i) { return Wrapping(s) + Wrapping(static_cast<V>(i)); });
        default:
            if constexpr (std::is_integral_v<T>) return Bitwise<T>(in, dst, a, b);
            if constexpr (std::is_same_v<T, float>) return OnlyForFloat(in, dst, a, b);
            NotImplemented();
    }
}

}  // namespace

void Execute(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1) {
    switch (in.op) {
        case Op::kCast:
            return Convert(in, dst, src0);
        case Op::kDuplicate:
        case Op::kDuplicateMasked:
        case Op::kGather:
        case Op::kGatherMask:
        case Op::kBrcb:
        case Op::kCopy:
        case Op::kTranspose:
            return Rearrange(in, dst, src0, src1);
        case Op::kCompares:
        case Op::kCompare:
            return Compare(in, dst, src0, src1);
        case Op::kStrided:
            return ExecuteStrided(in, dst, src0, src1);
        case Op::kBlockReduceMax:
        case Op::kWholeReduceMax:
            return ReduceMax(in, dst, src0);
        default:
            return WithElementType(in.src_type,
                                   [&](auto element) { Compute<decltype(element)>(in, dst, src0, src1); });
    }
}

}  // namespace ak::cpu::AK_ISA
