// How entries are listed, and what each runs. An entry is one `__global__` function: what a launch starts.
// csrc/npu/kernel_library.asc defines those functions.
//
// Lists of them have lines of the form
//
//     X(entry, kernel, pointers, tiling struct, (tiling keys), kernel class, body)
//
// The pointers are the operands, and then the scalars that the kernel can read from GM. The host refuses a
// key that the entry does not list.
#pragma once

#include "common/vec.h"

// The usual lines.
// clang-format off
#define AK_DENSE_ENTRY_WITH(X, kernel, variant, pointers, Scalars, keys, ...) \
    X(kernel##_dense_##variant, kernel, pointers, DenseTiling<ak::Scalars>, keys, __VA_ARGS__)

#define AK_DENSE_ENTRY(X, kernel, variant, pointers, keys, ...) \
    AK_DENSE_ENTRY_WITH(X, kernel, variant, pointers, Scalars, keys, __VA_ARGS__)

#define AK_DENSE_AND_LIST_ENTRIES(X, kernel, variant, pointers, Roles, keys, ...)              \
    AK_DENSE_ENTRY_WITH(X, kernel, variant, pointers, Roles::Scalars, keys, __VA_ARGS__)       \
    X(kernel##_few_##variant, kernel, pointers, ShortListTiling<ak::Roles>, keys, __VA_ARGS__) \
    X(kernel##_list_##variant, kernel, pointers, LongListTiling<ak::Roles>, keys, __VA_ARGS__)

#define AK_STRIDED_ENTRIES(X, kernel, pointers, Roles, keys, Body)                              \
    X(kernel##_strided, kernel, pointers, StridedTiling<ak::Roles>, keys, StridedKernel, Body) \
    X(kernel##_wide, kernel, pointers, WideTiling<ak::Roles>, keys, StridedKernel, Body)       \
    X(kernel##_general, kernel, pointers, GeneralTiling<ak::Roles>, keys, StridedKernel, Body)
// clang-format on

// Makes a line's name a type, with which `ak::Run<name>` is the entry's body.
#define AK_DECLARE_ENTRY(entry, kernel, pointers, OwnTiling, keys, Kernel, ...) \
    struct entry {                                                              \
        using Tiling = ak::OwnTiling;                                           \
        using Op = ak::Kernel<Tiling, ak::__VA_ARGS__>;                         \
    };

namespace ak {

template <typename Entry, typename Tiling>
__aicore__ inline void Run(GM_ADDR* pointers, const Tiling& tiling) {
    // Outside the kernel object, which Huawei measures to save 17% of the scalar time.
    AscendC::TPipe pipe;
    typename Entry::Op op;
    op.Init(pipe, pointers, tiling);
    op.Process();
}

}  // namespace ak
