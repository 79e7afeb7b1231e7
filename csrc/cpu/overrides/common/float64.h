// The cpu back end's build finds this before the chips' common/float64.h.
//
// A chip needs up to a hundred instructions on 32-bit words for each of these, and the host has its own.
#pragma once

#include "common/vec.h"

namespace ak {

inline void CastOnHost(cpu::Loop loop, cpu::Type to, cpu::Type from, const Bytes& dst, const Bytes& src,
                       uint32_t count) {
    cpu::HostCore::Current().Compute({{cpu::Op::kCast, to, from, 0, count, dst.ref, src.ref}, loop});
}

inline void DoubleToFloat(const Bytes& dst, const Bytes& src, const Bytes& /*temp*/, uint32_t count) {
    CastOnHost(cpu::FromFloat64, cpu::Type::kFloat, cpu::Type::kU64, dst, src, count);
}

inline void FloatToDouble(const Bytes& dst, const Bytes& src, const Bytes& /*temp*/, uint32_t count) {
    CastOnHost(cpu::ToFloat64, cpu::Type::kU64, cpu::Type::kFloat, dst, src, count);
}

inline void DoubleToInt64(const Bytes& dst, const Bytes& src, bool is_signed, const Bytes& /*temp*/,
                          uint32_t count) {
    CastOnHost(cpu::FromFloat64, is_signed ? cpu::Type::kI64 : cpu::Type::kU64, cpu::Type::kU64, dst, src,
               count);
}

inline void Int64ToDouble(const Bytes& dst, const Bytes& src, bool is_signed, const Bytes& /*temp*/,
                          uint32_t count) {
    CastOnHost(cpu::ToFloat64, cpu::Type::kU64, is_signed ? cpu::Type::kI64 : cpu::Type::kU64, dst, src,
               count);
}

}  // namespace ak
