// Loops that stand for several vector instructions, which fusion.cpp finds. Each gives the bits that the
// instructions would give one after another, without storing and loading what lies between them.
#include "cpu/per_isa/lanes.h"

namespace ak::cpu::AK_ISA {
namespace {

template <typename Function>
void WithFloatOrBf16(Type type, Function function) {
    return type == Type::kBf16 ? function(Bf16{}) : function(float{});
}

template <bool kSquares>
void AddWeighted(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b) {
    const float a_factor = AsFloat(in.scalar), b_factor = AsFloat(in.earlier_scalar);
    WithFloatOrBf16(in.src_type, [&](auto element) {
        using T = decltype(element);
        Generate<float>(dst, in.count, [=](auto i) {
            const float scaled = Get<float>(b, i) * b_factor;
            return Read<T>(a, i) * a_factor + (kSquares ? scaled * scaled : scaled);
        });
    });
}

}  // namespace

void SubtractOneValue(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b,
                      const uint8_t*) {
    Stream<float>(
        dst, in.count, [a, value = Get<float>(b, 0)](auto i) { return Get<float>(a, i) - value; },
        Operand<float>{a});
}

void SubtractScaled(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b, const uint8_t*) {
    const auto factor = AsFloat(in.scalar);
    WithFloatOrBf16(in.src_type, [&](auto element) {
        using T = decltype(element);
        Stream<float>(
            dst, in.count, [=](auto i) { return Get<float>(a, i) - Read<T>(b, i) * factor; },
            Operand<float>{a}, Operand<T>{b});
    });
}

void SubtractRows(const Planes& to, const Planes& a, const Planes& b, bool is_one_value, float factor) {
    const auto for_each_row = [=](auto subtract) {
        for (int64_t plane = 0; plane < to.count; ++plane) {
            const Rows z = Plane(to, plane), x = Plane(a, plane), y = Plane(b, plane);
            for (int64_t row = 0; row < z.count; ++row) {
                subtract(z.first + row * z.pitch, x.first + row * x.pitch, y.first + row * y.pitch);
            }
        }
    };
    const auto subtract_with_step = [=](auto step) {
        const auto subtract = [=](int64_t count, uint8_t* z, const uint8_t* x, const uint8_t* y) {
            Generate<float>(z, count,
                            [=](auto i) { return Get<float>(x, i) - Get<float>(y, i * step) * factor; });
        };
        const int64_t count = to.rows.bytes / sizeof(float);
        if (count == 1) return for_each_row([=](auto... rows) { subtract(1, rows...); });
        for_each_row([=](auto... rows) { subtract(count, rows...); });
    };
    if (is_one_value) return subtract_with_step(std::integral_constant<int, 0>());
    subtract_with_step(std::integral_constant<int, 1>());
}

void AddScaled(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b, const uint8_t*) {
    AddWeighted<false>(in, dst, a, b);
}

void AddScaledSquare(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b,
                     const uint8_t*) {
    AddWeighted<true>(in, dst, a, b);
}

void DivideByRoot(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b, const uint8_t*) {
    Generate<float>(dst, in.count, [a, b, addend = AsFloat(in.earlier_scalar)](auto i) {
        return Get<float>(a, i) / (__builtin_sqrtf(Get<float>(b, i)) + addend);
    });
}

void HashOfSum(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b, const uint8_t*) {
    const uint32_t first_key = in.earlier_scalar, second_key = in.scalar;
    Generate<uint32_t>(dst, in.count, [=](auto i) {
        const uint32_t y = Get<uint32_t>(a, i) + first_key + Get<uint32_t>(b, i);
        return ((y * y >> 15) + second_key) * y;
    });
}

void HighHalvesOfSum(const Instruction& in, uint8_t* dst, const uint8_t* a, const uint8_t* b,
                     const uint8_t*) {
    Generate<uint16_t>(dst, in.count, [a, b, limit = static_cast<int32_t>(in.earlier_scalar)](auto i) {
        const int32_t word = Get<int32_t>(a, i);
        return (static_cast<uint32_t>(word < limit ? word : limit) + Get<uint32_t>(b, i)) >> 16;
    });
}

}  // namespace ak::cpu::AK_ISA
