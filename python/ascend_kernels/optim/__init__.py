"""An optimiser and a moving average that round bfloat16 stochastically, and so need no fp32 copy."""

from ascend_kernels.optim._adamw import AdamW
from ascend_kernels.optim._average import get_ema_multi_avg_fn

__all__ = ["AdamW", "get_ema_multi_avg_fn"]
