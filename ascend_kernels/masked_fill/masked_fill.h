// z = value where the mask is set, and x elsewhere. z may be x.
//
// The mask's route ends in all-ones bytes over each element to keep. Blending by And and Or serves every
// dtype, and keeps NaN payloads; A2's Select takes only floats and does not promise that.
#pragma once

#include "common/streams.h"

__global__ __vector__ void masked_fill(GM_ADDR z, GM_ADDR x, GM_ADDR mask, GM_ADDR value, ak::Tiling tiling) {
    AscendC::TPipe pipe;
    const ak::Workspace space(pipe, tiling);
    ak::Input inputs[3];
    ak::Output output;
    inputs[0].Init(space, 1, x);
    inputs[1].Init(space, 2, mask);
    inputs[2].Init(space, 3, value);
    output.Init(space, 0, z);
    const ak::Input &data = inputs[0], &keep = inputs[1], &fill = inputs[2];
    const ak::Bytes filled = space.scratch[tiling.result];
    const uint32_t width = tiling.access[0].width;
    // Zero, as in every backward pass, needs no Or.
    const uint32_t* bits = tiling.scalars.constant;
    const bool clears = tiling.access[3].constant && (bits[0] | bits[1] | bits[2] | bits[3]) == 0;

    for (ak::Walker walker(tiling); walker.Next();) {
        for (ak::Input& input : inputs) input.Fetch(space, walker);
        for (ak::Input& input : inputs) input.Convert(space);
        if (keep.fresh() && !clears) {
            ak::vec::Not(filled, keep.tile(), keep.count() * width);
            ak::vec::And(filled, filled, fill.tile(), keep.count() * width);
        }
        const uint32_t bytes = walker.Count() * width;
        const ak::Bytes result = output.Begin();
        ak::vec::And(result, data.tile(), keep.tile(), bytes);
        for (ak::Input& input : inputs) input.Consumed();
        if (!clears) ak::vec::Or(result, result, filled, bytes);
        output.End();
        output.Store(walker);
    }
}
