"""What torch_npu's own operators launch, and what that costs."""
