"""Where our kernels pay in place of PyTorch's own operators, and what a model would gain."""
