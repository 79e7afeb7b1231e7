// libopapi.so: the one built-in operator that the stand-in computes, a strided copy within a dtype.
#include <cstdlib>
#include <cstring>

#include "acl/acl.h"
#include "device.h"

namespace {

int built_in_calls = 0;

struct Tensor {
    std::vector<int64_t> shape, strides;
    aclDataType dtype;
    int64_t width;
    uint8_t* data;
};

int64_t Width(aclDataType dtype) {
    switch (dtype) {
        case ACL_COMPLEX128:
            return 16;
        case ACL_INT64:
        case ACL_UINT64:
        case ACL_DOUBLE:
        case ACL_COMPLEX64:
            return 8;
        case ACL_INT32:
        case ACL_UINT32:
        case ACL_FLOAT:
        case ACL_COMPLEX32:
            return 4;
        case ACL_INT16:
        case ACL_UINT16:
        case ACL_FLOAT16:
        case ACL_BF16:
            return 2;
        default:
            return 1;
    }
}

void Copy(const Tensor& to, const Tensor& from, size_t dim, uint8_t* write, const uint8_t* read) {
    if (dim == to.shape.size()) {
        std::memcpy(write, read, to.width);
        return;
    }
    const size_t source_dim = dim + from.shape.size() - to.shape.size();  // Wraps round for a missing one.
    const bool broadcast = source_dim >= from.shape.size() || from.shape[source_dim] == 1;
    const int64_t step = broadcast ? 0 : from.strides[source_dim];
    for (int64_t i = 0; i < to.shape[dim]; ++i) {
        Copy(to, from, dim + 1, write + i * to.strides[dim] * to.width, read + i * step * to.width);
    }
}

}  // namespace

extern "C" {

Tensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType dtype, const int64_t* strides,
                        int64_t offset, aclFormat, const int64_t*, uint64_t, uint8_t* storage) {
    return new Tensor{{shape, shape + rank},
                      {strides, strides + rank},
                      dtype,
                      Width(dtype),
                      storage + offset * Width(dtype)};
}

int aclDestroyTensor(const Tensor* tensor) {
    delete tensor;
    return ACL_SUCCESS;
}

int aclnnInplaceCopyGetWorkspaceSize(Tensor* to, Tensor* from, uint64_t* bytes, stand_in::Work** executor) {
    return stand_in::Call([&] {
        if (std::getenv("STAND_IN_NO_OPERATORS")) throw std::runtime_error("a built-in operator ran");
        if (to->dtype != from->dtype) throw std::runtime_error("the stand-in has no built-in cast");
        *bytes = 0;
        *executor = new stand_in::Work([to = *to, from = *from] { Copy(to, from, 0, to.data, from.data); });
    });
}

int aclnnInplaceCopy(void*, uint64_t, stand_in::Work* executor, stand_in::Stream* stream) {
    return stand_in::Call([&] {
        stream->Submit(*executor);
        delete executor;
    });
}

// These compute nothing. Tests count them, to tell that a call reached torch_npu's own operator.
int stand_in_built_in_calls() { return built_in_calls; }
#define COUNTED_OPERATOR(name)                           \
    int name##GetWorkspaceSize() { return ACL_SUCCESS; } \
    int name() {                                         \
        return stand_in::Call([] { ++built_in_calls; }); \
    }
COUNTED_OPERATOR(aclnnRoll)
COUNTED_OPERATOR(aclnnInplaceSub)
COUNTED_OPERATOR(aclnnInplaceSubs)

}  // extern "C"
