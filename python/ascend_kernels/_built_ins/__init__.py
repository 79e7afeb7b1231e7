"""The kernels that torch_npu's own operators launch, and their cost."""
