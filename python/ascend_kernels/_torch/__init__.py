"""Everything between PyTorch's dispatcher and `_ops`."""
