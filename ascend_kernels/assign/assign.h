// ref = value, for one dtype. Only bits move, so the key gives just the element's width. A one-element
// value becomes a tile once, and that tile is stored everywhere.
#pragma once

#include "common/transfer.h"

__global__ __vector__ void assign(GM_ADDR ref, GM_ADDR value, ak::Tiling tiling) {
    ak::Transfer(tiling, {1, 0, value, ref});
}
