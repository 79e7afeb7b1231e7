// The cpu back end's build finds this before the chips' common/float64.h.
//
// A chip needs up to a hundred instructions on 32-bit words for each of these, and the host has its own.
#pragma once

#include "common/vec.h"

namespace ak {

inline void CastOnHost(cpu::Loop loop, ascendc::Type to, ascendc::Type from, const Bytes& dst,
                       const Bytes& src, uint32_t count) {
    cpu::HostCore::Current().Compute({{ascendc::Op::kCast, to, from, 0, count, dst.ref, src.ref}, loop});
}

inline void DoubleToFloat(const Bytes& dst, const Bytes& src, const Bytes& /*temp*/, uint32_t count) {
    CastOnHost(cpu::FromFloat64, ascendc::Type::kFloat, ascendc::Type::kU64, dst, src, count);
}

inline void FloatToDouble(const Bytes& dst, const Bytes& src, const Bytes& /*temp*/, uint32_t count) {
    CastOnHost(cpu::ToFloat64, ascendc::Type::kU64, ascendc::Type::kFloat, dst, src, count);
}

inline void DoubleToInt64(const Bytes& dst, const Bytes& src, bool is_signed, const Bytes& /*temp*/,
                          uint32_t count) {
    CastOnHost(cpu::FromFloat64, is_signed ? ascendc::Type::kI64 : ascendc::Type::kU64, ascendc::Type::kU64,
               dst, src, count);
}

inline void Int64ToDouble(const Bytes& dst, const Bytes& src, bool is_signed, const Bytes& /*temp*/,
                          uint32_t count) {
    CastOnHost(cpu::ToFloat64, ascendc::Type::kU64, is_signed ? ascendc::Type::kI64 : ascendc::Type::kU64,
               dst, src, count);
}

}  // namespace ak
