"""Optimisers and a moving average that round stochastically, and so need no fp32 copy."""

from ascend_kernels.optim._adamw import AdamW, AdamW8bit
from ascend_kernels.optim._average import get_ema_multi_avg_fn

__all__ = ["AdamW", "AdamW8bit", "get_ema_multi_avg_fn"]
