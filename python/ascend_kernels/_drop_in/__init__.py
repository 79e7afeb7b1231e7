"""`ak.enable()`: where our kernels pay in place of PyTorch's own operators, and the switch itself."""
