#include "sim/control_register.h"

#include "sim/instruction_rules.h"
#include "sim/simulator.h"

namespace ak::sim {
namespace {

constexpr uint64_t kKeepNanAndInf = uint64_t{1} << 48;
constexpr uint64_t kSaturateArithmetic = uint64_t{1} << 53;
constexpr uint64_t kWrapCasts = uint64_t{1} << 59;
constexpr uint64_t kModeBits = kKeepNanAndInf | kSaturateArithmetic | kWrapCasts;
// The other bits, as Huawei's headers reset them on the 950. Without bit 60, its casts ignore 48 and 59.
constexpr uint64_t kOtherBits = uint64_t{1} << 60 | 8;

bool IsNarrowFloat(Type type) { return IsFloat(type) && type != Type::kFloat; }

bool MayLoseNanOrInf(const Instruction& in) {
    if (!IsNarrowFloat(in.src_type) && !IsNarrowFloat(in.dst_type)) return false;
    if (in.op == Op::kCast) return IsFloat(in.src_type) && IsFloat(in.dst_type);
    return in.op <= Op::kAbs || in.op == Op::kCreateVecIndex || IsReduction(in.op);
}

bool IsIntegerArithmetic(const Instruction& in) {
    switch (in.op) {
        case Op::kAdd:
        case Op::kSub:
        case Op::kMul:
        case Op::kAdds:
        case Op::kMuls:
        case Op::kShiftLeft:
        case Op::kAbs:
        case Op::kCreateVecIndex:
            return !IsFloat(in.src_type);
        default:
            return false;
    }
}

bool MayOverflowAnInteger(const Instruction& in) {
    if (in.op != Op::kCast || IsFloat(in.dst_type)) return false;
    return IsFloat(in.src_type) || Width(in.dst_type) <= Width(in.src_type);
}

}  // namespace

ControlRegister::ControlRegister(int arch, uint32_t core_index)
    : arch_(arch),
      at_start_(kOtherBits | (core_index % 2 == 1 ? kKeepNanAndInf : kSaturateArithmetic | kWrapCasts)),
      value_(at_start_) {}

uint64_t ControlRegister::Read() {
    known_ = kModeBits;
    return value_;
}

void ControlRegister::Write(uint64_t value, Site site) {
    if ((value & ~kModeBits) != kOtherBits) {
        Fail(rule::kControlBit, site, "this changes a bit of CTRL other than 48, 53 and 59");
    }
    value_ = value;
    known_ = kModeBits;
    last_write_ = site;
}

uint64_t ControlRegister::AfterOpenPipe(uint64_t value) const {
    return arch_ == kA2 ? value : value & ~(kSaturateArithmetic | kWrapCasts);
}

void ControlRegister::OpenPipe() {
    value_ = AfterOpenPipe(value_);
    if (arch_ != kA2) known_ |= kSaturateArithmetic | kWrapCasts;
}

void ControlRegister::RequireModeFor(const Instruction& in, Site site) const {
    if (in.op == Op::kStrided) return RequireModeFor(Unstrided(in, 1), site);
    const uint64_t ones = known_ & value_, zeros = known_ & ~value_;
    const char* need = nullptr;
    if (MayLoseNanOrInf(in) && !(ones & kKeepNanAndInf)) {
        need = "NaN and Inf survive only with CTRL[48] = 1";
    } else if (IsIntegerArithmetic(in) && !(zeros & kSaturateArithmetic)) {
        need = "integers wrap only with CTRL[53] = 0";
    } else if (MayOverflowAnInteger(in) && !(zeros & kWrapCasts)) {
        need = "casts to integers saturate only with CTRL[59] = 0";
    }
    if (need) Fail(rule::kControlBit, site, need, ", which the kernel did not set");
}

void ControlRegister::RequireRestored() const {
    if (last_write_ && value_ != at_start_ && value_ != AfterOpenPipe(at_start_)) {
        Fail(rule::kControlBit, *last_write_, "CTRL is not restored, so the next kernel would inherit it");
    }
}

}  // namespace ak::sim
