// var -= alpha * value. The routes bring both to one working dtype and apply alpha.
#pragma once

#include "common/streams.h"

namespace ak {

enum AssignSubKey : uint32_t {
    kSubHalf = 101,
    kSubBf16 = 102,
    kSubFloat = 103,
    kSubInt8 = 104,
    kSubInt32 = 105,
    kSubInt64 = 106,
    kSubUint8 = 107,
    kSubInt16 = 108,
};

// A widened var is fp32 if it was a float, and int16 if it was a byte.
__aicore__ inline void Subtract(const Workspace& space, const Bytes& dst, const Bytes& var,
                                const Bytes& value, uint32_t count) {
    const bool widened = space.tiling.finish.count != 0;
    switch (space.tiling.key) {
        case kSubHalf:
            if (!widened) return vec::Sub<half>(dst, var, value, count);
            return vec::Sub<float>(dst, var, value, count);
        case kSubBf16:
            if constexpr (kHasAllLaneTypes) {
                if (!widened) return vec::Sub<bfloat16_t>(dst, var, value, count);
            }
            return vec::Sub<float>(dst, var, value, count);
        case kSubFloat:
            return vec::Sub<float>(dst, var, value, count);
        case kSubInt8:
        case kSubUint8:
            if constexpr (kHasAllLaneTypes) {
                if (!widened) return vec::Sub<int8_t>(dst, var, value, count);
            }
            return vec::Sub<int16_t>(dst, var, value, count);
        case kSubInt16:
            return vec::Sub<int16_t>(dst, var, value, count);
        case kSubInt32:
            return vec::Sub<int32_t>(dst, var, value, count);
        case kSubInt64:
            return SubtractInt64(dst, var, value, space.temp, count);
    }
}

}  // namespace ak

__global__ __vector__ void assign_sub(GM_ADDR var, GM_ADDR value, ak::Tiling tiling) {
    AscendC::TPipe pipe;
    const ak::Workspace space(pipe, tiling);
    ak::Input inputs[2];
    ak::Output output;
    inputs[0].Init(space, 0, var);
    inputs[1].Init(space, 1, value);
    output.Init(space, 0, var);

    for (ak::Walker walker(tiling); walker.Next();) {
        for (ak::Input& input : inputs) input.Fetch(space, walker);
        for (ak::Input& input : inputs) input.Convert(space);
        const uint32_t count = walker.Count();
        const ak::Bytes result = output.Begin();
        // A widened var is in scratch, where the difference can replace it.
        const ak::Bytes difference = tiling.finish.count != 0 ? inputs[0].tile() : result;
        ak::Subtract(space, difference, inputs[0].tile(), inputs[1].tile(), count);
        for (ak::Input& input : inputs) input.Consumed();
        ak::RunRoute(space, tiling.access[0], tiling.finish, difference, result, count);
        output.End();
        output.Store(walker);
    }
}
