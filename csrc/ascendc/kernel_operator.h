// The part of Ascend C that our kernels use, for a host compiler. Names, signatures and meanings are
// Huawei's; the only addition is a defaulted last argument that records the calling line.
// Compile with __NPU_ARCH__ set to 2201 or 3510.
#pragma once

#include "ascendc/copy.h"
#include "ascendc/pipe.h"
#include "ascendc/tensor.h"
#include "ascendc/types.h"
#include "ascendc/vector.h"
