// In place of op_api.cpp, for timing the host: all that CANN would do for a built-in returns at once.

namespace {
int anything;
}

#define FREE_OBJECT(name)                         \
    void* aclCreate##name() { return &anything; } \
    int aclDestroy##name() { return 0; }
#define FREE_OPERATOR(name)                    \
    int name##GetWorkspaceSize() { return 0; } \
    int name() { return 0; }

extern "C" {

FREE_OBJECT(Tensor)
FREE_OBJECT(Scalar)
FREE_OBJECT(IntArray)
FREE_OBJECT(TensorList)
FREE_OBJECT(ScalarList)

FREE_OPERATOR(aclnnCast)
FREE_OPERATOR(aclnnCat)
FREE_OPERATOR(aclnnForeachCopy)
FREE_OPERATOR(aclnnForeachLerpScalar)
FREE_OPERATOR(aclnnForeachSubList)
FREE_OPERATOR(aclnnForeachSubListV2)
FREE_OPERATOR(aclnnInplaceCopy)
FREE_OPERATOR(aclnnInplaceFillScalar)
FREE_OPERATOR(aclnnInplaceLerps)
FREE_OPERATOR(aclnnInplaceMaskedFillScalar)
FREE_OPERATOR(aclnnInplaceSub)
FREE_OPERATOR(aclnnInplaceSubs)
FREE_OPERATOR(aclnnInplaceZero)
FREE_OPERATOR(aclnnRoll)

}  // extern "C"
