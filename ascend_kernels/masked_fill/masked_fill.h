// z = value where the mask is set, and x elsewhere. z may be x. Only bits move, so the keys of one width
// share their code.
#pragma once

#include "common/dense_kernel.h"
#include "common/strided_kernel.h"

namespace ak {

// One tile's operands. The mode says how to read them.
struct MaskedTile {
    enum Mode : uint32_t {
        kInvert = 1,     // Fill where the mask is not set.
        kHalfMask = 2,   // The mask has been widened to halves.
        kValueTile = 4,  // The value is a tile, and not Scalars::constant.
    };
    const Bytes& z;
    const Bytes& x;
    const Bytes& mask;
    const Bytes& value;
    uint32_t mode;
    uint32_t width;
    uint32_t count;
};

template <typename T>
__aicore__ inline void SelectLanes(const MaskedTile& tile, const Bytes& keep, const uint32_t (&constant)[4]) {
    const auto z = vec::As<T>(tile.z), x = vec::As<T>(tile.x);
    if ((tile.mode & MaskedTile::kValueTile) != 0) {
        AscendC::Select(z, keep, x, vec::As<T>(tile.value), AscendC::SELMODE::VSEL_TENSOR_TENSOR_MODE,
                        tile.count);
    } else {
        const T fill = static_cast<T>(static_cast<uint64_t>(constant[1]) << 32 | constant[0]);
        AscendC::Select(z, keep, x, fill, AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, tile.count);
    }
}

// The 950's Select takes integer lanes, and so keeps every bit. `temp` holds a bit for each element.
template <typename Byte = uint8_t>
__aicore__ inline void FillBySelect(const MaskedTile& tile, const Context& context) {
    const Bytes& keep = context.temp;
    const auto test = (tile.mode & MaskedTile::kInvert) != 0 ? AscendC::CMPMODE::GT : AscendC::CMPMODE::EQ;
    // CompareScalar works in whole repeats.
    if ((tile.mode & MaskedTile::kHalfMask) != 0) {
        AscendC::CompareScalar(keep, vec::As<uint16_t>(tile.mask), uint16_t{0}, test,
                               RoundUp(tile.count, kRepeatBytes / 2));
    } else {
        AscendC::CompareScalar(keep, tile.mask, Byte{0}, test, RoundUp(tile.count, kRepeatBytes));
    }
    if (tile.width == 1) return SelectLanes<Byte>(tile, keep, context.scalars.constant);
    if (tile.width == 2) return SelectLanes<uint16_t>(tile, keep, context.scalars.constant);
    if (tile.width == 4) return SelectLanes<uint32_t>(tile, keep, context.scalars.constant);
    SelectLanes<uint64_t>(tile, keep, context.scalars.constant);
}

// A2's Select takes only floats, and does not promise to keep a NaN's payload. And and Or do.
// `temp` holds two tiles of at least two bytes an element.
__aicore__ inline void FillByLogic(const MaskedTile& tile, const Context& context) {
    using AscendC::RoundMode;
    const uint32_t width = tile.width, count = tile.count, bytes = count * width;
    const Bytes first = context.temp, second = first[RoundUp(count * (width == 1 ? 2 : width), kRepeatBytes)];

    // -1 where the mask is not set, and 0 where it is. Each cast extends that over more of the element.
    const bool widened = (tile.mode & MaskedTile::kHalfMask) != 0;
    if (!widened) vec::Cast<uint8_t, half>(second, tile.mask, RoundMode::CAST_NONE, count);
    AtMostOne(second, widened ? tile.mask : second, 2, count);
    vec::Adds<half>(second, second, static_cast<half>(-1.0f), count);
    if (width == 1) vec::Cast<half, int8_t>(first, second, RoundMode::CAST_TRUNC, count);
    if (width == 2) vec::Cast<half, int16_t>(first, second, RoundMode::CAST_TRUNC, count);
    if (width >= 4) vec::Cast<half, int32_t>(first, second, RoundMode::CAST_TRUNC, count);
    if (width >= 8) vec::Cast<int32_t, int64_t>(second, first, RoundMode::CAST_NONE, count);
    if (width == 16) vec::Cast<int32_t, int64_t>(first, second, RoundMode::CAST_NONE, 2 * count);
    const Bytes &unset = width == 8 ? second : first, &set = width == 8 ? first : second;
    vec::Not(set, unset, bytes);

    const bool invert = (tile.mode & MaskedTile::kInvert) != 0,
               is_tile = (tile.mode & MaskedTile::kValueTile) != 0;
    const Bytes &keep = invert ? set : unset, &take = invert ? unset : set;
    if (!is_tile) vec::Fill(tile.z, context.scalars.constant, width, bytes);
    vec::And(take, take, is_tile ? tile.value : tile.z, bytes);
    vec::And(tile.z, tile.x, keep, bytes);
    vec::Or(tile.z, tile.z, take, bytes);
}

template <bool kCanSelect = kHasAllLaneTypes>
__aicore__ inline void FillMasked(const MaskedTile& tile, const Context& context) {
    if constexpr (kCanSelect) {
        if (tile.width <= 8) return FillBySelect(tile, context);
    }
    FillByLogic(tile, context);
}

// The value is always a number here, so only three operands have tiles.
template <uint32_t kWidth>
struct DenseMaskedFill : Body<Writes<3>> {
    __aicore__ static inline uint32_t Width(uint32_t operand) { return operand == 2 ? 1 : kWidth; }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        const Bytes& z = outputs[0];
        FillMasked({z, inputs[0], inputs[1], z, context.mode & MaskedTile::kInvert, kWidth, count}, context);
    }
};

struct StridedMaskedFill : Body<Writes<4>> {
    __aicore__ static inline void Compute(const Bytes& z, const Bytes* inputs, const Context& context,
                                          uint32_t width, uint32_t count) {
        FillMasked({z, inputs[0], inputs[1], inputs[2], context.mode, width, count}, context);
    }
};

}  // namespace ak

// clang-format off
#define AK_MASKED_FILL_ENTRIES(X)                                                                  \
    AK_DENSE_ENTRY(X, masked_fill, b8, 4, (2, 4, 12, 35, 36), DenseKernel, DenseMaskedFill<1>)     \
    AK_DENSE_ENTRY(X, masked_fill, b16, 4, (1, 6, 7, 27), DenseKernel, DenseMaskedFill<2>)         \
    AK_DENSE_ENTRY(X, masked_fill, b32, 4, (0, 3, 8, 33), DenseKernel, DenseMaskedFill<4>)         \
    AK_DENSE_ENTRY(X, masked_fill, b64, 4, (9, 10, 11, 16), DenseKernel, DenseMaskedFill<8>)       \
    AK_DENSE_ENTRY(X, masked_fill, b128, 4, (17), DenseKernel, DenseMaskedFill<16>)                \
    AK_STRIDED_ENTRIES(X, masked_fill, 4, Writes<4>,                                               \
                       (0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 16, 17, 27, 33, 35, 36), StridedMaskedFill)
// clang-format on
