// Copies between global memory and the unified buffer.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {
inline namespace AK_ARCH_NAMESPACE {

struct DataCopyExtParams {
    using Stride = std::conditional_t<__NPU_ARCH__ == 2201, uint32_t, int64_t>;

    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    Stride srcStride = 0;
    Stride dstStride = 0;
    uint32_t rsv = 0;
};

// Only the unpadded form is offered: a burst's last block is completed with arbitrary bytes.
template <typename T>
struct DataCopyPadExtParams {};

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& params,
                 const DataCopyPadExtParams<T>&, AK_SITE) {
    host::current_core->Load(
        {src.ref, dst.ref, sizeof(T), params.blockCount, params.blockLen, params.srcStride, params.dstStride},
        site);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& params,
                 AK_SITE) {
    host::current_core->Store(
        {dst.ref, src.ref, sizeof(T), params.blockCount, params.blockLen, params.dstStride, params.srcStride},
        site);
}

namespace host {

inline Transfer WholeBlocks(GlobalRef global, LocalRef local, uint32_t width, uint32_t count, Site site) {
    const uint32_t bytes = count * width;
    if (bytes % kBlockBytes != 0) current_core->Trap("DataCopy rounds its count down to 32 bytes", site);
    return {global, local, width, 1, bytes / kBlockBytes * kBlockBytes, 0, 0, false};
}

}  // namespace host

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const uint32_t count, AK_SITE) {
    host::current_core->Load(host::WholeBlocks(src.ref, dst.ref, sizeof(T), count, site), site);
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t count, AK_SITE) {
    host::current_core->Store(host::WholeBlocks(dst.ref, src.ref, sizeof(T), count, site), site);
}

}  // namespace AK_ARCH_NAMESPACE
}  // namespace AscendC
