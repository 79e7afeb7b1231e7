#include "sim/instruction_rules.h"

#include <vector>

#include "sim/simulator.h"

namespace ak::sim {
namespace {

constexpr int64_t kRepeatBlocks = kRepeatBytes / kBlockBytes;
constexpr int64_t kMaxRepeats = 255;
constexpr int64_t kMax12Bits = 4095;

// Sets of types, and of rounding modes.
template <typename Enum>
constexpr uint32_t Bit(Enum value) {
    return 1u << static_cast<int>(value);
}
constexpr uint32_t I8 = Bit(Type::kI8), U8 = Bit(Type::kU8), I16 = Bit(Type::kI16), U16 = Bit(Type::kU16),
                   I32 = Bit(Type::kI32), U32 = Bit(Type::kU32), I64 = Bit(Type::kI64), U64 = Bit(Type::kU64),
                   F16 = Bit(Type::kHalf), BF16 = Bit(Type::kBf16), F32 = Bit(Type::kFloat);
constexpr uint32_t kFloat8 = Bit(Type::kE4m3) | Bit(Type::kE5m2);
constexpr uint32_t kArithmetic = I16 | I32 | F16 | F32;
constexpr uint32_t k1Byte = I8 | U8, k8Bytes = I64 | U64;
constexpr uint32_t k2Or4Bytes = I16 | U16 | F16 | BF16 | I32 | U32 | F32;
constexpr uint32_t kIntegers = k1Byte | I16 | U16 | I32 | U32 | k8Bytes;
constexpr uint32_t kNone = Bit(Round::kNone);
constexpr uint32_t kRounded =
    Bit(Round::kRint) | Bit(Round::kFloor) | Bit(Round::kCeil) | Bit(Round::kRound) | Bit(Round::kTrunc);

struct OpRule {
    const char* name;
    int sources;
    uint32_t types;
    uint32_t more_types_on_950;
};

OpRule RuleFor(Op op) {
    // clang-format off
    switch (op) {
        case Op::kAdd:             return {"Add",            2, kArithmetic, kIntegers | BF16};
        case Op::kSub:             return {"Sub",            2, kArithmetic, kIntegers | BF16};
        case Op::kMul:             return {"Mul",            2, kArithmetic, U16 | U32 | k8Bytes | BF16};
        case Op::kDiv:             return {"Div",            2, F32, 0};
        case Op::kAxpy:            return {"Axpy",           2, F32, 0};
        case Op::kMin:             return {"Min",            2, kArithmetic, kIntegers | BF16};
        case Op::kMax:             return {"Max",            2, kArithmetic, kIntegers | BF16};
        case Op::kAnd:             return {"And",            2, I16 | U16, kIntegers};
        case Op::kOr:              return {"Or",             2, I16 | U16, kIntegers};
        case Op::kAdds:            return {"Adds",           1, kArithmetic, k1Byte | k8Bytes | BF16};
        case Op::kMuls:            return {"Muls",           1, kArithmetic, k8Bytes | BF16};
        case Op::kMins:            return {"Mins",           1, kArithmetic, k1Byte | k8Bytes | BF16};
        case Op::kMaxs:            return {"Maxs",           1, kArithmetic, k1Byte | k8Bytes | BF16};
        case Op::kShiftLeft:       return {"ShiftLeft",      1, I16 | U16 | I32 | U32, kIntegers};
        case Op::kShiftRight:      return {"ShiftRight",     1, I16 | U16 | I32 | U32, kIntegers};
        case Op::kNot:             return {"Not",            1, I16 | U16, kIntegers};
        case Op::kSqrt:            return {"Sqrt",           1, F32, 0};
        case Op::kAbs:             return {"Abs",            1, F16 | F32, I8 | I16 | I32 | I64};
        case Op::kCast:            return {"Cast",           1, ~0u, 0};
        case Op::kDuplicate:       return {"Duplicate",      0, k2Or4Bytes, k1Byte | k8Bytes};
        case Op::kCreateVecIndex:  return {"CreateVecIndex", 0, kArithmetic, I8 | I64};
        case Op::kGather:          return {"Gather",         2, k2Or4Bytes, k1Byte};
        case Op::kCompares:        return {"CompareScalar",  1, F16 | F32 | I32, kIntegers | BF16};
        case Op::kCompare:         return {"Compare",        2, F16 | F32 | I32, kIntegers | BF16};
        case Op::kSelect:          return {"Select",         2, F16 | F32, kIntegers | BF16};
        case Op::kDuplicateMasked: return {"Duplicate with a mask", 0, k2Or4Bytes, 0};
        case Op::kGatherMask:      return {"GatherMask",     1, k2Or4Bytes, k1Byte};
        case Op::kBrcb:            return {"Brcb",           1, k2Or4Bytes, k1Byte | k8Bytes};
        case Op::kCopy:            return {"Copy",           1, k2Or4Bytes, k1Byte | k8Bytes};
        case Op::kTranspose:       return {"TransDataTo5HD", 1, k2Or4Bytes & ~BF16, BF16};
        case Op::kStrided:         return {"form with a mask", 2, k2Or4Bytes, 0};
        case Op::kBlockReduceMax:  return {"BlockReduceMax", 1, F16 | F32, 0};
        case Op::kWholeReduceMax:  return {"WholeReduceMax", 1, F16 | F32, 0};
    }
    // clang-format on
    __builtin_unreachable();
}

struct CastRule {
    uint32_t from, to, modes_on_a2, modes_on_950;
};

// Where the 950's code accepts CAST_NONE and its documents do not, the documents decide.
// clang-format off
constexpr CastRule kCasts[] = {
    {k1Byte, F16,                   kNone,            kNone},
    {I8,     I16 | I32,             0,                kNone},
    {U8,     U16 | U32,             0,                kNone},
    {I16,    F16,                   kRounded | kNone, kRounded},
    {I16,    F32,                   kNone,            kNone},
    {I16,    U8 | I32 | U32,        0,                kNone},
    {U16,    U8 | U32,              0,                kNone},
    {I32,    F32,                   kRounded | kNone, kRounded},
    {I32,    I16 | I64,             kNone,            kNone},
    {I32,    U8 | U16,              0,                kNone},
    {U32,    U8 | I16 | U16,        0,                kNone},
    {I64,    F32,                   kRounded,         kRounded},
    {I64,    I32,                   kNone,            kNone},
    {F16,    k1Byte,                kRounded | kNone, kRounded},
    {F16,    I16 | I32,             kRounded,         kRounded},
    {F16,    BF16,                  0,                kRounded},
    {F16 | BF16, F32,               kNone,            kNone},
    {BF16,   I32,                   kRounded,         kRounded},
    {BF16,   F16,                   0,                kRounded},
    {F32,    F16,                   kRounded | kNone | Bit(Round::kOdd), kRounded | kNone | Bit(Round::kOdd)},
    {F32,    BF16 | F32 | I16 | I32 | I64, kRounded,  kRounded},
    {F32,    kFloat8,               0,                Bit(Round::kRint)},
    {kFloat8, F32,                  0,                kNone},
};
// clang-format on

const char* Name(Type type) {
    constexpr const char* names[] = {"int8",   "uint8", "int16",    "uint16", "int32",  "uint32", "int64",
                                     "uint64", "half",  "bfloat16", "float",  "e4m3fn", "e5m2"};
    return names[static_cast<int>(type)];
}

const char* ChipName(int arch) { return arch == kA2 ? "A2" : "the 950"; }

void RequireLegalCast(const Instruction& in, int arch, Site site) {
    if (in.src_type == Type::kI32 && in.dst_type == Type::kHalf) {
        Fail(rule::kControlBit, site, "Cast from int32 to half scales by a register that was not set");
    }
    uint32_t modes = 0;
    for (const CastRule& cast : kCasts) {
        if (cast.from & Bit(in.src_type) && cast.to & Bit(in.dst_type)) {
            modes = arch == kA2 ? cast.modes_on_a2 : cast.modes_on_950;
        }
    }
    if (modes == 0) {
        Fail(rule::kUnsupportedType, site, ChipName(arch), " has no Cast from ", Name(in.src_type), " to ",
             Name(in.dst_type));
    }
    constexpr const char* names[] = {"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};
    RequireRange("the rounding mode", in.mode, 0, std::size(names) - 1, site);
    if (!(modes & Bit(in.mode))) {
        Fail(rule::kRoundingMode, site, ChipName(arch), " has no CAST_", names[in.mode], " from ",
             Name(in.src_type), " to ", Name(in.dst_type));
    }
    if (in.src_type == in.dst_type && arch == kA2) {
        Fail(rule::kSilentTrap, site, "Cast from float to float rounds to an integer, and loses -0 on A2");
    }
}

void RequireLegalComparison(const Instruction& in, int arch, Site site) {
    const char* name = RuleFor(in.op).name;
    const auto comparison = static_cast<Comparison>(in.mode);
    RequireRange("the comparison", in.mode, 0, static_cast<int>(Comparison::kNotEqual), site);
    if (in.dst_type != Type::kU8)
        Fail(rule::kUnsupportedType, site, "our Ascend C writes the bits of ", name, " only as uint8");
    if (in.count * Width(in.src_type) % kRepeatBytes != 0) {
        Fail(rule::kSilentTrap, site, name, " drops the elements after the last whole 256 bytes");
    }
    if (arch != kA2) return;
    if (in.src_type == Type::kI32 && comparison != Comparison::kEqual) {
        Fail(rule::kUnsupportedType, site, "A2 compares int32 only for equality");
    }
    if (comparison == Comparison::kNotEqual) Fail(rule::kSilentTrap, site, "on A2, NE gives 0 for NaN");
}

void RequireLegalReduction(const Instruction& in, Site site) {
    const int64_t width = Width(in.src_type), lanes = kRepeatBytes / width;
    RequireRange("the mask", in.scalar, 1, lanes, site);
    if (in.op == Op::kBlockReduceMax && BlocksFor(in.scalar * width) < kRepeatBlocks) {
        Fail(rule::kSilentTrap, site, "the chips differ in the maximum of a block that is wholly masked");
    }
    const int64_t alignment = ResultsPerRepeat(in.op) * width;
    if (in.dst.offset % alignment != 0) {
        Fail(rule::kMisaligned, site, "the destination does not start on a multiple of ", alignment,
             " bytes");
    }
}

void RequireLegalStrided(const Instruction& in, int arch, Site site) {
    RequireLegal(Unstrided(in, 1), arch, site);
    RequireRange("the mask", in.scalar, 1, kRepeatBytes / Width(in.src_type), site);
    std::vector<int64_t> written;
    for (int64_t repeat = 0; repeat < in.count; ++repeat) {
        for (int64_t block = 0; block < BlocksFor(in.scalar * Width(in.src_type)); ++block) {
            written.push_back(repeat * in.dst_strides.repeat + block * in.dst_strides.block);
        }
    }
    std::sort(written.begin(), written.end());
    if (std::adjacent_find(written.begin(), written.end()) != written.end()) {
        Fail(rule::kOverlap, site, "the destination's strides write one block twice");
    }
}

// The chips take more types than the table has for these.
bool IsOnlyPartlyOffered(Op op) {
    return op == Op::kDiv || op == Op::kSqrt || op == Op::kAxpy || op == Op::kWholeReduceMax;
}

bool CountsRepeats(Op op) { return op >= Op::kDuplicateMasked; }

int64_t KeptOneIn(uint8_t pattern) { return pattern == 7 ? 1 : pattern <= 2 ? 2 : 4; }

}  // namespace

void RequireLegal(const Transfer& transfer, Pipe pipe, int arch, Site site) {
    RequireRange("blockCount", transfer.bursts, 0, kMax12Bits, site);
    RequireRange("blockLen", transfer.burst_bytes, 0, (1 << 21) - 1, site);
    if (transfer.burst_bytes % transfer.element_bytes != 0) {
        Fail(rule::kParameterRange, site, "blockLen is ", transfer.burst_bytes, ", not whole elements of ",
             transfer.element_bytes, " bytes");
    }
    const bool a2 = arch == kA2;
    RequireRange("the stride in global memory", transfer.global_gap,
                 !a2 && pipe == Pipe::kLoad ? -int64_t{transfer.burst_bytes} : 0,
                 (int64_t{1} << (a2 ? 32 : 40)) - 1, site);
    RequireRange("the stride in the buffer", transfer.local_gap_blocks, 0, a2 ? UINT32_MAX : UINT16_MAX,
                 site);
    const auto address = reinterpret_cast<uintptr_t>(transfer.global.base) + transfer.global.offset;
    if (!transfer.padded && address % transfer.element_bytes != 0) {
        Fail(rule::kMisaligned, site, "DataCopy's global address is not a multiple of the element size");
    }
}

void RequireLegal(const Instruction& in, int arch, Site site) {
    const OpRule op = RuleFor(in.op);
    const int64_t width = Width(in.src_type);
    const int64_t lanes = kRepeatBytes / width;
    if (!((op.types | (arch == kA2 ? 0 : op.more_types_on_950)) & Bit(in.src_type))) {
        if ((in.op == Op::kAnd || in.op == Op::kOr) && Bit(in.src_type) & (I32 | U32)) {
            Fail(rule::kSilentTrap, site, op.name, " on 32-bit elements covers only half of them on A2");
        }
        Fail(rule::kUnsupportedType, site, IsOnlyPartlyOffered(in.op) ? "our Ascend C" : ChipName(arch),
             " has no ", op.name, " for ", Name(in.src_type));
    }
    RequireRange(CountsRepeats(in.op) ? "the repeat count" : "the count", in.count, 0,
                 CountsRepeats(in.op) ? kMaxRepeats : INT32_MAX, site);
    if (in.count == 0 && arch != kA2) {
        Fail(rule::kSilentTrap, site, op.name, " with a count of 0 is not certain to do nothing on the 950");
    }
    switch (in.op) {
        case Op::kCast:
            return RequireLegalCast(in, arch, site);
        case Op::kCompares:
        case Op::kCompare:
            return RequireLegalComparison(in, arch, site);
        case Op::kStrided:
            return RequireLegalStrided(in, arch, site);
        case Op::kBlockReduceMax:
        case Op::kWholeReduceMax:
            return RequireLegalReduction(in, site);
        case Op::kShiftLeft:
            if (Bit(in.src_type) & (I8 | I16 | I32 | I64)) {
                Fail(rule::kSilentTrap, site, "a signed ShiftLeft keeps the sign bit");
            }
            [[fallthrough]];
        case Op::kShiftRight:
            return RequireRange("the shift", in.scalar, 0, 8 * width, site);
        case Op::kGather:
            if (arch == kA2 && in.count / lanes > kMaxRepeats) {
                Fail(rule::kSilentTrap, site, "Gather of ", in.count,
                     " elements overflows A2's repeat count");
            }
            if (in.scalar % width != 0) Fail(rule::kMisaligned, site, "Gather's base is inside an element");
            return;
        case Op::kDuplicateMasked:
            if ((in.lanes[0] | in.lanes[1]) == 0 || (width == 4 && in.lanes[1] != 0)) {
                Fail(rule::kParameterRange, site, "the mask must choose some of the ", lanes,
                     " lanes, and no others");
            }
            return;
        case Op::kGatherMask:
            return RequireRange("the pattern", in.mode, 1, 7, site);
        case Op::kBrcb:
            RequireRange("dstBlkStride", in.dst_strides.block, 1, UINT16_MAX, site);
            return RequireRange("dstRepStride", in.dst_strides.repeat, 0, kMax12Bits, site);
        case Op::kCopy:
            RequireRange("the mask", in.scalar, 1, lanes, site);
            RequireRange("dstRepeatSize", in.dst_strides.repeat, 0, kMax12Bits, site);
            return RequireRange("srcRepeatSize", in.src_strides.repeat, 0, kMax12Bits, site);
        default:
            return;
    }
}

bool UsesInheritedMask(const Instruction& in) { return IsComparison(in.op) || in.op == Op::kTranspose; }

bool RunsInPlace(const Instruction& in) {
    return (in.op <= Op::kCast || in.op == Op::kSelect || in.op == Op::kStrided) &&
           Width(in.src_type) == Width(in.dst_type);
}

Operands OperandsOf(const Instruction& in) {
    const int64_t width = Width(in.src_type);
    const auto masked = [&](LocalRef tensor, Strides strides) {
        return Footprint::Repeats(tensor, BlocksFor(in.scalar * width), in.count, strides);
    };
    switch (in.op) {
        case Op::kGather:
            return {Footprint::Bytes(in.dst, in.count * width), Footprint::Bytes(in.src0, 1),
                    Footprint::Bytes(in.src1, in.count * sizeof(uint32_t))};
        case Op::kCompares:
        case Op::kCompare:
            return {Footprint::Bytes(in.dst, in.count / 8), Footprint::Bytes(in.src0, in.count * width),
                    Footprint::Bytes(in.src1, in.op == Op::kCompare ? in.count * width : 0)};
        case Op::kStrided:
            return {masked(in.dst, in.dst_strides), masked(in.src0, in.src_strides),
                    masked(in.src1, in.src1_strides)};
        case Op::kBlockReduceMax:
        case Op::kWholeReduceMax: {
            // The results may start inside a block.
            LocalRef first = in.dst;
            first.offset -= in.dst.offset % kBlockBytes;
            return {Footprint::Bytes(first, in.dst.offset % kBlockBytes + ReducedBytes(in)),
                    masked(in.src0, in.src_strides),
                    {}};
        }
        case Op::kSelect:
            return {Footprint::Bytes(in.dst, in.count * width), Footprint::Bytes(in.src0, in.count * width),
                    Footprint::Bytes(in.src1, in.src1.buffer < 0 ? 0 : in.count * width),
                    Footprint::Bytes(in.bits, (in.count + 7) / 8)};
        case Op::kDuplicateMasked: {
            const int64_t lanes =
                in.lanes[1] ? 128 - __builtin_clzll(in.lanes[1]) : 64 - __builtin_clzll(in.lanes[0]);
            return {Footprint::Repeats(in.dst, BlocksFor(lanes * width), in.count, in.dst_strides), {}, {}};
        }
        case Op::kGatherMask:
            return {Footprint::Bytes(in.dst, in.count * kRepeatBytes / KeptOneIn(in.mode)),
                    Footprint::Repeats(in.src0, kRepeatBlocks, in.count, in.src_strides),
                    {}};
        case Op::kBrcb:
            return {Footprint::Repeats(in.dst, kRepeatBlocks, in.count, in.dst_strides),
                    Footprint::Bytes(in.src0, in.count * kRepeatBlocks * width),
                    {}};
        case Op::kCopy:
            return {masked(in.dst, in.dst_strides), masked(in.src0, in.src_strides), {}};
        case Op::kTranspose:
            return {{in.dst, width / 2, in.count, in.dst_strides.repeat, kBlockBytes / width,
                     in.dst_strides.block},
                    {in.src0, 1, in.count, in.src_strides.repeat, 16, in.src_strides.block},
                    {}};
        default: {
            const int sources = RuleFor(in.op).sources;
            return {Footprint::Bytes(in.dst, in.count * Width(in.dst_type)),
                    Footprint::Bytes(in.src0, sources >= 1 ? in.count * width : 0),
                    Footprint::Bytes(in.src1, sources == 2 ? in.count * width : 0)};
        }
    }
}

}  // namespace ak::sim
