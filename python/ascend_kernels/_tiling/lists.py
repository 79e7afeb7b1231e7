"""Packs the members of a list into few launches."""

import math
from collections.abc import Iterator, Sequence

from ascend_kernels._tiling import planner
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job
from ascend_kernels._tiling.plan import Plan, ceil_div, max_segments


def _resized(job: Job, size: int) -> Job:
    return job._replace(dims=(job.dims[0]._replace(size=size),)) if len(job.dims) == 1 else job


def launches(jobs: Sequence[Job | None], chip: Chip) -> Iterator[tuple[Plan, list[int]]]:
    """Yield each launch with the indices of its members, which must not depend on one another.

    Members share a launch when they differ in nothing but address and, if they merge to one dimension,
    length. None is an empty member.
    """
    groups: dict[Job, list[tuple[int, int]]] = {}
    for index, job in enumerate(jobs):
        if job is not None:
            groups.setdefault(_resized(job, 0), []).append((index, math.prod(dim.size for dim in job.dims)))
    for job, members in groups.items():
        count = ceil_div(len(members), max_segments(len(job.dims)))
        # Dealt out in turn, so that no launch has only the small ones.
        for first in range(count):
            indices, sizes = zip(*members[first::count], strict=True)
            yield planner.plan(_resized(job, sum(sizes)), chip, sizes), list(indices)
