// Vector instructions.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {
inline namespace AK_ARCH_NAMESPACE {

struct BinaryRepeatParams {
    uint8_t dstBlkStride;
    uint8_t src0BlkStride;
    uint8_t src1BlkStride;
    uint8_t dstRepStride;
    uint8_t src0RepStride;
    uint8_t src1RepStride;
};

struct BrcbRepeatParams {
    uint16_t dstBlkStride;
    uint16_t dstRepStride;
};

struct CopyRepeatParams {
    uint16_t dstStride;
    uint16_t srcStride;
    uint16_t dstRepeatSize;
    uint16_t srcRepeatSize;
};

struct GatherMaskParams {
    uint8_t src0BlockStride;
    uint16_t repeatTimes;
    uint16_t src0RepeatStride;
    uint8_t src1RepeatStride;
};

constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;

struct TransDataTo5HDParams {
    bool dstHighHalf;
    bool srcHighHalf;
    uint8_t repeatTimes;
    uint16_t dstRepStride;
    uint16_t srcRepStride;
};

namespace host {

template <typename T, typename U = T>
Instruction Make(Op op, int64_t count, LocalRef dst, LocalRef src0 = {}, LocalRef src1 = {},
                 uint64_t scalar = 0) {
    return {op, TypeOf<T>(), TypeOf<U>(), 0, count, dst, src0, src1, scalar};
}

template <typename T>
Instruction MakeStrided(Op op, LocalRef dst, LocalRef src0, LocalRef src1, uint64_t mask, uint8_t repeats,
                        const BinaryRepeatParams& params) {
    Instruction instruction = Make<T>(Op::kStrided, repeats, dst, src0, src1, mask);
    instruction.mode = static_cast<uint8_t>(op);
    instruction.dst_strides = {params.dstBlkStride, params.dstRepStride};
    instruction.src_strides = {params.src0BlkStride, params.src0RepStride};
    instruction.src1_strides = {params.src1BlkStride, params.src1RepStride};
    return instruction;
}

template <typename T>
void Reduce(Op op, LocalRef dst, LocalRef src, int32_t mask, int32_t repeats, int32_t dst_repeat,
            int32_t src_block, int32_t src_repeat, Site site) {
    if ((dst_repeat | src_block | src_repeat) >> 16 != 0) {
        current_core->Trap("a reduction keeps only 16 bits of each stride", site);
    }
    Instruction instruction = Make<T>(op, repeats, dst, src, {}, mask);
    instruction.dst_strides = {1, static_cast<uint16_t>(dst_repeat)};
    instruction.src_strides = {static_cast<uint16_t>(src_block), static_cast<uint16_t>(src_repeat)};
    current_core->Vector(instruction, site);
}

}  // namespace host

#define AK_BINARY(name)                                                                                  \
    template <typename T>                                                                                \
    void name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,         \
              const int32_t& count, AK_SITE) {                                                           \
        host::current_core->Vector(host::Make<T>(host::Op::k##name, count, dst.ref, src0.ref, src1.ref), \
                                   site);                                                                \
    }
AK_BINARY(Add)
AK_BINARY(Sub)
AK_BINARY(Mul)
AK_BINARY(Div)
AK_BINARY(Min)
AK_BINARY(Max)
AK_BINARY(And)
AK_BINARY(Or)
#undef AK_BINARY

#define AK_STRIDED(name)                                                                                    \
    template <typename T>                                                                                   \
    void name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,            \
              uint64_t mask, const uint8_t repeatTime, const BinaryRepeatParams& params, AK_SITE) {         \
        host::current_core->Vector(                                                                         \
            host::MakeStrided<T>(host::Op::k##name, dst.ref, src0.ref, src1.ref, mask, repeatTime, params), \
            site);                                                                                          \
    }
AK_STRIDED(Mul)
AK_STRIDED(Div)
#undef AK_STRIDED

#define AK_WITH_SCALAR(name)                                                                                 \
    template <typename T>                                                                                    \
    void name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalarValue,                    \
              const int32_t& count, AK_SITE) {                                                               \
        host::current_core->Vector(                                                                          \
            host::Make<T>(host::Op::k##name, count, dst.ref, src.ref, {}, host::BitsOf(scalarValue)), site); \
    }
AK_WITH_SCALAR(Adds)
AK_WITH_SCALAR(Muls)
AK_WITH_SCALAR(Mins)
AK_WITH_SCALAR(Maxs)
AK_WITH_SCALAR(ShiftLeft)
AK_WITH_SCALAR(ShiftRight)
#undef AK_WITH_SCALAR

#define AK_UNARY(name)                                                                               \
    template <typename T>                                                                            \
    void name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const int32_t& count, AK_SITE) { \
        host::current_core->Vector(host::Make<T>(host::Op::k##name, count, dst.ref, src.ref), site); \
    }
AK_UNARY(Not)
AK_UNARY(Sqrt)
AK_UNARY(Abs)
#undef AK_UNARY

template <typename T, typename U>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, const U& scalarValue, const int32_t& count,
          AK_SITE) {
    static_assert(std::is_same_v<T, U>, "our Ascend C lacks Axpy from half to float");
    host::current_core->Vector(
        host::Make<T>(host::Op::kAxpy, count, dst.ref, src.ref, dst.ref, host::BitsOf(scalarValue)), site);
}

template <typename T, typename U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, const RoundMode& roundMode,
          const uint32_t count, AK_SITE) {
    auto instruction = host::Make<T, U>(host::Op::kCast, count, dst.ref, src.ref);
    instruction.mode = static_cast<uint8_t>(roundMode);
    host::current_core->Vector(instruction, site);
}

// CANN 9.1 adds the names ReduceDataBlock and ReduceRepeat, which 8.5 and 9.0 lack.
template <typename T>
void BlockReduceMax(const LocalTensor<T>& dst, const LocalTensor<T>& src, const int32_t repeatTime,
                    const int32_t mask, const int32_t dstRepStride, const int32_t srcBlkStride,
                    const int32_t srcRepStride, AK_SITE) {
    host::Reduce<T>(host::Op::kBlockReduceMax, dst.ref, src.ref, mask, repeatTime, dstRepStride, srcBlkStride,
                    srcRepStride, site);
}

template <typename T>
void WholeReduceMax(const LocalTensor<T>& dst, const LocalTensor<T>& src, const int32_t mask,
                    const int32_t repeatTime, const int32_t dstRepStride, const int32_t srcBlkStride,
                    const int32_t srcRepStride, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, AK_SITE) {
    if (order != ReduceOrder::ORDER_ONLY_VALUE) {
        host::current_core->Trap("WholeReduceMax writes indices too, unless given ORDER_ONLY_VALUE", site);
    }
    host::Reduce<T>(host::Op::kWholeReduceMax, dst.ref, src.ref, mask, repeatTime, dstRepStride, srcBlkStride,
                    srcRepStride, site);
}

template <typename T, typename U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE cmpMode, uint32_t count, AK_SITE) {
    auto instruction = host::Make<U, T>(host::Op::kCompare, count, dst.ref, src0.ref, src1.ref);
    instruction.mode = static_cast<uint8_t>(cmpMode);
    host::current_core->Vector(instruction, site);
}

// CANN 9.0 adds the name Compares, which 8.5 lacks.
template <typename T, typename U>
void CompareScalar(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const T src1Scalar, CMPMODE cmpMode,
                   uint32_t count, AK_SITE) {
    auto instruction =
        host::Make<U, T>(host::Op::kCompares, count, dst.ref, src0.ref, {}, host::BitsOf(src1Scalar));
    instruction.mode = static_cast<uint8_t>(cmpMode);
    host::current_core->Vector(instruction, site);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0,
            const LocalTensor<T>& src1, SELMODE selMode, uint32_t count, AK_SITE) {
    static_assert(std::is_unsigned_v<U>, "selMask holds unsigned integers");
    if (selMode != SELMODE::VSEL_TENSOR_TENSOR_MODE) {
        host::current_core->Trap("Select of two tensors streams its bits only in VSEL_TENSOR_TENSOR_MODE",
                                 site);
    }
    auto instruction = host::Make<T>(host::Op::kSelect, count, dst.ref, src0.ref, src1.ref);
    instruction.bits = selMask.ref;
    host::current_core->Vector(instruction, site);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, T src1,
            SELMODE selMode, uint32_t count, AK_SITE) {
    static_assert(std::is_unsigned_v<U>, "selMask holds unsigned integers");
    if (selMode != SELMODE::VSEL_TENSOR_SCALAR_MODE) {
        host::current_core->Trap("Select with a scalar needs VSEL_TENSOR_SCALAR_MODE", site);
    }
    auto instruction = host::Make<T>(host::Op::kSelect, count, dst.ref, src0.ref, {}, host::BitsOf(src1));
    instruction.bits = selMask.ref;
    host::current_core->Vector(instruction, site);
}

template <typename T>
void Duplicate(const LocalTensor<T>& dst, const T& scalarValue, const int32_t& count, AK_SITE) {
    host::current_core->Vector(
        host::Make<T>(host::Op::kDuplicate, count, dst.ref, {}, {}, host::BitsOf(scalarValue)), site);
}

template <typename T>
void Duplicate(const LocalTensor<T>& dst, const T& scalarValue, uint64_t mask[], const uint8_t repeatTime,
               const uint16_t dstBlockStride, const uint8_t dstRepeatStride, AK_SITE) {
    auto instruction =
        host::Make<T>(host::Op::kDuplicateMasked, repeatTime, dst.ref, {}, {}, host::BitsOf(scalarValue));
    instruction.lanes[0] = mask[0];
    instruction.lanes[1] = mask[1];
    instruction.dst_strides = {dstBlockStride, dstRepeatStride};
    host::current_core->Vector(instruction, site);
}

template <typename T>
void CreateVecIndex(LocalTensor<T> dst, const T& firstValue, uint32_t count, AK_SITE) {
    host::current_core->Vector(
        host::Make<T>(host::Op::kCreateVecIndex, count, dst.ref, {}, {}, host::BitsOf(firstValue)), site);
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& srcOffset,
            const uint32_t srcBaseOffset, const uint32_t count, AK_SITE) {
    host::current_core->Vector(
        host::Make<T>(host::Op::kGather, count, dst.ref, src.ref, srcOffset.ref, srcBaseOffset), site);
}

template <typename T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const uint8_t src1Pattern,
                const bool reduceMode, const uint32_t mask, const GatherMaskParams& params, uint64_t& rsvdCnt,
                AK_SITE) {
    if (reduceMode) host::current_core->Trap("GatherMask's counter mode is not implemented here", site);
    auto instruction = host::Make<T>(host::Op::kGatherMask, params.repeatTimes, dst.ref, src0.ref, {}, mask);
    instruction.mode = src1Pattern;
    instruction.src_strides = {params.src0BlockStride, params.src0RepeatStride};
    host::current_core->Vector(instruction, site);
    const uint32_t one_in = src1Pattern == 7 ? 1 : src1Pattern <= 2 ? 2 : 4;
    rsvdCnt = params.repeatTimes * (host::kRepeatBytes / sizeof(T)) / one_in;
}

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint8_t repeatTime,
          const BrcbRepeatParams& params, AK_SITE) {
    auto instruction = host::Make<T>(host::Op::kBrcb, repeatTime, dst.ref, src.ref);
    instruction.dst_strides = {params.dstBlkStride, params.dstRepStride};
    host::current_core->Vector(instruction, site);
}

template <typename T>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint64_t mask, const uint8_t repeatTime,
          const CopyRepeatParams& params, AK_SITE) {
    auto instruction = host::Make<T>(host::Op::kCopy, repeatTime, dst.ref, src.ref, {}, mask);
    instruction.dst_strides = {params.dstStride, params.dstRepeatSize};
    instruction.src_strides = {params.srcStride, params.srcRepeatSize};
    host::current_core->Vector(instruction, site);
}

template <typename T>
void TransDataTo5HD(uint64_t dstList[NCHW_CONV_ADDR_LIST_SIZE], uint64_t srcList[NCHW_CONV_ADDR_LIST_SIZE],
                    const TransDataTo5HDParams& params, AK_SITE) {
    static_assert(sizeof(T) == 2 || sizeof(T) == 4, "only the 16- and 32-bit forms are offered");
    constexpr uint32_t kRowBlocks = sizeof(T) / 2;
    const auto dst_step = static_cast<uint16_t>((dstList[kRowBlocks] - dstList[0]) / host::kBlockBytes);
    const auto src_step = static_cast<uint16_t>((srcList[1] - srcList[0]) / host::kBlockBytes);
    bool even = true;
    for (uint32_t i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i) {
        even &= dstList[i] == dstList[0] + (i / kRowBlocks * dst_step + i % kRowBlocks) * host::kBlockBytes;
        even &= srcList[i] == srcList[0] + i * src_step * host::kBlockBytes;
    }
    if (!even)
        host::current_core->Trap("TransDataTo5HD is implemented here only for evenly spaced blocks", site);
    if (params.repeatTimes == 1 && (params.dstRepStride != 0 || params.srcRepStride != 0)) {
        host::current_core->Trap("with one repeat, TransDataTo5HD adds its strides to the addresses", site);
    }
    auto instruction = host::Make<T>(host::Op::kTranspose, params.repeatTimes, host::FromPhyAddr(dstList[0]),
                                     host::FromPhyAddr(srcList[0]));
    instruction.dst_strides = {dst_step, params.dstRepStride};
    instruction.src_strides = {src_step, params.srcRepStride};
    host::current_core->Vector(instruction, site);
}

}  // namespace AK_ARCH_NAMESPACE
}  // namespace AscendC
