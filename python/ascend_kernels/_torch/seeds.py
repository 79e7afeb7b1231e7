"""Moving `rounding_seed` on, where one call of an op becomes several."""

from ascend_kernels._torch.forms import Arguments

# Member m of a list rounds as a single call does whose seed is m of these further on. See common/rounding.h.
MEMBER_STEP = 0x9E3779B97F4A7C15
# Any other large odd number keeps a DTensor's shards apart from those members.
SHARD_STEP = 0xD1B54A32D192ED03

_NAME = "rounding_seed"


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def has_seed(arguments: Arguments) -> bool:
    return arguments.get(_NAME) is not None


def advanced(arguments: Arguments, by: int) -> Arguments:
    """Return the arguments with their seed, if there is one, moved on modulo 2^64."""
    if by == 0 or not has_seed(arguments):
        return arguments
    # A tensor wraps by itself, and a symbolic integer is taken modulo 2^64 when the op runs.
    seed = arguments[_NAME] + _signed(by)
    return arguments | {_NAME: _signed(seed) if type(seed) is int else seed}


def from_member(arguments: Arguments, first: int) -> Arguments:
    """Return the arguments for a part of a list that starts at member `first`, and must round as before."""
    # An optimiser's bits come from its steps and its data, and not from a member's place.
    return arguments if "steps" in arguments else advanced(arguments, first * MEMBER_STEP)
