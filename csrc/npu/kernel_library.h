// The exports of libascend_kernels_npu.so. CANN's compiler builds it, so nothing of the standard library
// crosses this boundary.
#pragma once

#include "launch.h"

extern "C" {
// Puts the launch on an ACL stream. Returns an ACL error code.
__attribute__((visibility("default"))) int ak_npu_launch(const ak::Launch* launch, void* stream);
// The __NPU_ARCH__ that the kernels were compiled for.
__attribute__((visibility("default"))) int ak_npu_arch();
}
