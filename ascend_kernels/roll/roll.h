// y = x rolled along any number of dimensions. Where rows are long, the walker cuts tiles at the wrap and
// each piece is a plain copy, so misalignment stays on the global side. Short rows are loaded whole and
// rolled by the offset table.
#pragma once

#include "common/transfer.h"

__global__ __vector__ void roll(GM_ADDR y, GM_ADDR x, ak::Tiling tiling) {
    ak::Transfer(tiling, {1, 0, x, y});
}
