// The host's own conversions to and from float64. They give the bits of common/float64.h, NaNs included.
#include "cpu/per_isa/lanes.h"

namespace ak::cpu::AK_ISA {
namespace {

constexpr double kTwoTo63 = 0x1p63;

uint32_t ToFloatBits(double value) {
    const uint32_t bits = BitCast<uint32_t>(static_cast<float>(value));
    return (bits & 0x7FFFFFFF) > 0x7F800000 ? bits & 0xFFC00000 : bits;
}

// The processor would make a signalling NaN quiet.
uint64_t ToDoubleBits(float value) {
    const uint64_t quiet = uint64_t{value != value && (BitCast<uint32_t>(value) & 1 << 22) == 0} << 51;
    return BitCast<uint64_t>(static_cast<double>(value)) & ~quiet;
}

int64_t ToSigned(double value) {
    const bool inside = value > -kTwoTo63 && value < kTwoTo63;
    const int64_t outside = value > 0 ? INT64_MAX : value < 0 ? INT64_MIN : 0;
    const auto converted = static_cast<int64_t>(inside ? value : 0.0);
    return inside ? converted : outside;
}

// A negative value wraps.
uint64_t ToUnsigned(double value) {
    const bool high = value >= kTwoTo63;
    return static_cast<uint64_t>(ToSigned(high ? value - kTwoTo63 : value)) + (uint64_t{high} << 63);
}

template <typename To, typename From, typename Function>
void Each(const Instruction& in, uint8_t* dst, const uint8_t* src, Function convert) {
    Stream<To>(dst, in.count, [=](auto i) { return convert(Get<From>(src, i)); }, Operand<From>{src});
}

}  // namespace

void FromFloat64(const Instruction& in, uint8_t* dst, const uint8_t* src, const uint8_t*, const uint8_t*) {
    if (in.dst_type == Type::kFloat)
        return Each<uint32_t, double>(in, dst, src, [](auto x) { return ToFloatBits(x); });
    if (in.dst_type == Type::kI64)
        return Each<int64_t, double>(in, dst, src, [](auto x) { return ToSigned(x); });
    Each<uint64_t, double>(in, dst, src, [](auto x) { return ToUnsigned(x); });
}

void ToFloat64(const Instruction& in, uint8_t* dst, const uint8_t* src, const uint8_t*, const uint8_t*) {
    if (in.src_type == Type::kFloat)
        return Each<uint64_t, float>(in, dst, src, [](auto x) { return ToDoubleBits(x); });
    if (in.src_type == Type::kI64) return Each<double, int64_t>(in, dst, src, [](auto x) { return x; });
    Each<double, uint64_t>(in, dst, src, [](auto x) { return x; });
}

}  // namespace ak::cpu::AK_ISA
