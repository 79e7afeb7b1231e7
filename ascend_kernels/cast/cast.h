// y = x in another dtype. The pair's route is in the tiling; the key names the scratch that it needs.
#pragma once

#include "common/transfer.h"

__global__ __vector__ void cast(GM_ADDR x, GM_ADDR y, ak::Tiling tiling) {
    ak::Transfer(tiling, {0, 1, x, y});
}
