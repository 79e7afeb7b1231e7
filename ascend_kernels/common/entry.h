// How entries are listed and defined. An entry is one `__global__` function: what a launch starts.
//
// Lists of them have lines of the form
//
//     X(entry, kernel, pointers, tiling struct, (tiling keys), kernel class, body)
//
// The pointers are the operands, and then alpha and the seed if the kernel can read those from GM.
// The host refuses a key that the entry does not list.
#pragma once

#include "common/vec.h"

// The usual lines.
// clang-format off
#define AK_DENSE_ENTRY(X, kernel, variant, pointers, keys, ...) \
    X(kernel##_dense_##variant, kernel, pointers, DenseTiling, keys, __VA_ARGS__)

#define AK_DENSE_AND_LIST_ENTRIES(X, kernel, variant, pointers, Roles, keys, ...)              \
    AK_DENSE_ENTRY(X, kernel, variant, pointers, keys, __VA_ARGS__)                            \
    X(kernel##_few_##variant, kernel, pointers, ShortListTiling<ak::Roles>, keys, __VA_ARGS__) \
    X(kernel##_list_##variant, kernel, pointers, LongListTiling<ak::Roles>, keys, __VA_ARGS__)

#define AK_STRIDED_ENTRIES(X, kernel, pointers, Roles, keys, Body)                              \
    X(kernel##_strided, kernel, pointers, StridedTiling<ak::Roles>, keys, StridedKernel, Body) \
    X(kernel##_wide, kernel, pointers, WideTiling<ak::Roles>, keys, StridedKernel, Body)       \
    X(kernel##_general, kernel, pointers, GeneralTiling<ak::Roles>, keys, StridedKernel, Body)
// clang-format on

// Makes a line's name a type, with which `Entry2<name>` and so on are its function.
#define AK_DECLARE_ENTRY(entry, kernel, pointers, Tiling, keys, Kernel, ...) \
    struct entry {                                                           \
        using Op = ak::Kernel<ak::Tiling, ak::__VA_ARGS__>;                  \
    };

// F(0), F(1), ... for whatever launches or calls an entry.
#define AK_POINTERS_2(F) F(0), F(1)
#define AK_POINTERS_3(F) AK_POINTERS_2(F), F(2)
#define AK_POINTERS_4(F) AK_POINTERS_3(F), F(3)
#define AK_POINTERS_5(F) AK_POINTERS_4(F), F(4)
#define AK_POINTERS_6(F) AK_POINTERS_5(F), F(5)

namespace ak {

template <typename Op, typename Tiling>
__aicore__ inline void Run(GM_ADDR* pointers, const Tiling& tiling) {
    // Outside the kernel object, which Huawei measures to save 17% of the scalar time.
    AscendC::TPipe pipe;
    Op op;
    op.Init(pipe, pointers, tiling);
    op.Process();
}

}  // namespace ak

// Written out, because CANN 8.5 does not see `__vector__` on a function that a macro defines.

template <typename Entry, typename Tiling>
__global__ __vector__ void Entry2(GM_ADDR p0, GM_ADDR p1, Tiling tiling) {
    GM_ADDR pointers[] = {p0, p1};
    ak::Run<typename Entry::Op>(pointers, tiling);
}

template <typename Entry, typename Tiling>
__global__ __vector__ void Entry3(GM_ADDR p0, GM_ADDR p1, GM_ADDR p2, Tiling tiling) {
    GM_ADDR pointers[] = {p0, p1, p2};
    ak::Run<typename Entry::Op>(pointers, tiling);
}

template <typename Entry, typename Tiling>
__global__ __vector__ void Entry4(GM_ADDR p0, GM_ADDR p1, GM_ADDR p2, GM_ADDR p3, Tiling tiling) {
    GM_ADDR pointers[] = {p0, p1, p2, p3};
    ak::Run<typename Entry::Op>(pointers, tiling);
}

template <typename Entry, typename Tiling>
__global__ __vector__ void Entry5(GM_ADDR p0, GM_ADDR p1, GM_ADDR p2, GM_ADDR p3, GM_ADDR p4, Tiling tiling) {
    GM_ADDR pointers[] = {p0, p1, p2, p3, p4};
    ak::Run<typename Entry::Op>(pointers, tiling);
}

template <typename Entry, typename Tiling>
__global__ __vector__ void Entry6(GM_ADDR p0, GM_ADDR p1, GM_ADDR p2, GM_ADDR p3, GM_ADDR p4, GM_ADDR p5,
                                  Tiling tiling) {
    GM_ADDR pointers[] = {p0, p1, p2, p3, p4, p5};
    ak::Run<typename Entry::Op>(pointers, tiling);
}
