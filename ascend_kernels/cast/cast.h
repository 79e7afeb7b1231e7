// y = x in another dtype. The pair's route is in the tiling; the key names the scratch that it needs.
#pragma once

#include "common/transfer.h"

__global__ __vector__ void cast(GM_ADDR y, GM_ADDR x, ak::Tiling tiling) {
    ak::Transfer(tiling, {1, 0, x, y});
}
