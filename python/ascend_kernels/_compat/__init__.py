"""Every use of a private PyTorch API. It imports nothing else of this package."""
