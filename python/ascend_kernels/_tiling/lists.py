"""Packs the members of a list into few launches."""

import math
from collections.abc import Iterable, Iterator

from ascend_kernels._tiling import dense, planner, strided
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.cores import ListMember
from ascend_kernels._tiling.job import Job
from ascend_kernels._tiling.plan import Plan, ceil_div

# A launch numbers its members' elements, or their bytes, in 32 bits. The rest is room for padding.
_MAX_SHARED_BYTES = 3 << 30
# From this many elements, a column repays several threads of a host all the same.
_LONG_COLUMN = 1 << 15


def _resized(job: Job, size: int) -> Job:
    return job._replace(dims=(job.dims[0]._replace(size=size),)) if len(job.dims) == 1 else job


def _batches(members: list[ListMember], most_members: int, most_elements: int) -> Iterator[list[ListMember]]:
    count = ceil_div(len(members), most_members)
    # Dealt out in turn, so that no launch has only the small ones.
    for first in range(count):
        batch: list[ListMember] = []
        elements = 0
        for member in members[first::count]:
            if batch and elements + member.size > most_elements:
                yield batch
                batch, elements = [], 0
            batch.append(member)
            elements += member.size
        yield batch


def _cores_for(job: Job, batch: list[ListMember], chip: Chip) -> Chip:
    """Members with gaps may be the columns of one matrix, over whose cache lines host threads would fight."""
    may_interleave = len(batch) > 1 and job.dims[0].strides[0] > 1
    if chip.name == "cpu" and may_interleave and max(member.size for member in batch) < _LONG_COLUMN:
        return chip._replace(cores=1)
    return chip


def launches(jobs: Iterable[tuple[int, Job]], chip: Chip) -> Iterator[tuple[Plan, list[int]]]:
    """Yield each launch with the places of its members, which must not depend on one another.

    Members share a launch when they differ in nothing but address and, if they merge to one dimension,
    length. Each job comes with its member's place.
    """
    groups: dict[Job, list[ListMember]] = {}
    for place, job in jobs:
        member = ListMember(math.prod([dim.size for dim in job.dims]), place)
        groups.setdefault(_resized(job, 0), []).append(member)
    for job, members in groups.items():
        is_dense = dense.applies(job, chip, members=2)
        most_members = dense.most_members(job) if is_dense else strided.entry_capacity(job).members
        for batch in _batches(members, most_members, _MAX_SHARED_BYTES // job.operands[0].width):
            whole = _resized(job, sum([member.size for member in batch]))
            yield planner.plan(whole, _cores_for(job, batch, chip), batch), [member.place for member in batch]
