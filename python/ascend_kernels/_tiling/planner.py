"""From a job and a chip to a plan."""

import math
from collections.abc import Callable, Sequence

from ascend_kernels._tiling import dense, strided
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.cores import ListMember
from ascend_kernels._tiling.job import Job
from ascend_kernels._tiling.plan import Plan


def plan(job: Job, chip: Chip, members: Sequence[ListMember] = ()) -> Plan:
    """Plan one launch.

    The members of a list share the job's dimensions, except that with a single dimension its size is their
    total.
    """
    members = members or [ListMember(math.prod([dim.size for dim in job.dims]), 0)]
    if dense.applies(job, chip, len(members)):
        return dense.plan(job, chip, members)
    return strided.plan(job, chip, members)


def for_any_length(job: Job, chip: Chip) -> Callable[[int], Plan]:
    """Return a function that plans a job of one dimension for a given length, in place of its own."""
    if dense.applies(job, chip, 1):
        return dense.for_any_length(job, chip)
    return lambda length: plan(job._replace(dims=(job.dims[0]._replace(size=length),)), chip)
