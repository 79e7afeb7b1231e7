#include "sim/global_memory.h"

#include <cstring>

namespace ak::sim {

void AccessMap::Record(uintptr_t begin, uintptr_t end, const Access& access) {
    const auto split = [this](auto extent, uintptr_t at) {
        const auto tail = extents_.emplace_hint(std::next(extent), at, extent->second);
        extent->second.end = at;
        return tail;
    };
    auto next = extents_.lower_bound(begin);
    if (next != extents_.begin() && std::prev(next)->second.end > begin) next = split(std::prev(next), begin);
    while (begin < end) {
        if (next == extents_.end() || next->first > begin) {
            const uintptr_t stop = next == extents_.end() ? end : std::min(end, next->first);
            extents_.emplace_hint(next, begin, Extent{stop, access});
            begin = stop;
            continue;
        }
        if (next->second.end > end) split(next, end);
        if (next->second.access.core == access.core) next->second.access = access;
        begin = next->second.end;
        ++next;
    }
}

const Access* AccessMap::FindUnordered(uintptr_t begin, uintptr_t end, int64_t core, Tick finished) const {
    for (auto extent = std::make_reverse_iterator(extents_.lower_bound(end));
         extent != extents_.rend() && extent->second.end > begin; ++extent) {
        const Access& access = extent->second.access;
        if (access.core != core || access.tick > finished) return &access;
    }
    return nullptr;
}

GlobalMemory::View::View(const Region& region)
    : base(reinterpret_cast<uintptr_t>(region.base)),
      run(region.bytes),
      span(region.bytes),
      storage_offset(region.storage_offset),
      writable(region.writable) {
    auto sorted = region.dims;
    std::sort(sorted.begin(), sorted.end(), [](auto a, auto b) { return a.second < b.second; });
    for (const auto& [size, stride] : sorted) {
        if (size == 0) {
            run = span = 0;
            dims.clear();
            return;
        }
        if (size == 1) continue;
        if (dims.empty() && stride <= run) {
            run += (size - 1) * stride;
        } else if (!dims.empty() && stride % dims.back().stride == 0 &&
                   stride <= dims.back().size * dims.back().stride) {
            dims.back().size += (size - 1) * (stride / dims.back().stride);
        } else {
            dims.push_back({size, stride, span});
        }
        span += (size - 1) * stride;
    }
}

// Visits the parts of [begin, end) that lie in the view's `rank` inner dims, placed at `origin`.
template <typename Visit>
void GlobalMemory::View::ForEachRun(size_t rank, int64_t origin, int64_t begin, int64_t end,
                                    const Visit& visit) const {
    if (rank == 0) return visit(std::max(begin, origin), std::min(end, origin + run));
    const Dim& dim = dims[rank - 1];
    const int64_t behind = begin - origin - dim.inner_span;
    for (int64_t i = behind < 0 ? 0 : behind / dim.stride + 1; i < dim.size && origin + i * dim.stride < end;
         ++i) {
        ForEachRun(rank - 1, origin + i * dim.stride, begin, end, visit);
    }
}

GlobalMemory::GlobalMemory(const std::vector<Region>& regions) : views_(regions.begin(), regions.end()) {
    std::sort(views_.begin(), views_.end(), [](const View& a, const View& b) { return a.base < b.base; });
    for (View& view : views_) {
        view.may_change = view.writable || std::any_of(views_.begin(), views_.end(), [&](const View& other) {
                              return other.writable && other.base < view.base + view.span &&
                                     view.base < other.base + other.span;
                          });
    }
}

int64_t GlobalMemory::Resolve(const Transfer& transfer, const char* verb, Site site) {
    const auto pointer = reinterpret_cast<uintptr_t>(transfer.global.base);
    auto view = std::make_reverse_iterator(std::upper_bound(
        views_.begin(), views_.end(), pointer, [](uintptr_t at, const View& v) { return at < v.base; }));
    while (view != views_.rend() && view->base != pointer && view->base + view->span <= pointer) ++view;
    if (view == views_.rend()) Fail(rule::kGlobalBounds, site, verb, " through a pointer to no operand");

    const uintptr_t base = view->base;
    const auto begin = static_cast<int64_t>(pointer - base + transfer.global.offset);
    const int64_t bytes = (transfer.bursts - 1) * GlobalPitch(transfer) + transfer.burst_bytes;
    int64_t longest = 0;
    candidates_.clear();
    for (; view != views_.rend() && view->base == base; ++view) {
        if (begin >= 0 && begin <= view->span - bytes) candidates_.push_back(&*view);
        longest = std::max(longest, view->span);
    }
    if (candidates_.empty()) {
        Fail(rule::kGlobalBounds, site, verb, " ", bytes, " bytes at offset ", begin,
             " of an operand that spans ", longest);
    }
    return begin;
}

void GlobalMemory::RequireOrdered(Pipe pipe, Pipe earlier, uintptr_t begin, uintptr_t end,
                                  const Access& access, const Ordering& ordering) const {
    const Access* other =
        (earlier == Pipe::kLoad ? reads_ : writes_)
            .FindUnordered(begin, end, access.core, ordering.Finished(Ordering::kWholeCore, pipe, earlier));
    if (other == nullptr) return;
    const char* does = pipe == Pipe::kLoad ? "reads" : "writes";
    const char* did = earlier == Pipe::kLoad ? " reads at " : " writes at ";
    if (other->core != access.core) {
        Fail(rule::kCoreRace, access.site, does, " global memory that core ", other->core, did, other->site);
    }
    Fail(rule::kHazard, access.site, pipe, " ", does, " global memory that ", earlier, did, other->site,
         ", and nothing orders the two");
}

int64_t GlobalMemory::Load(const Transfer& transfer, uint8_t* data, uint8_t* taint, const Access& access,
                           const Ordering& ordering) {
    const int64_t first = Resolve(transfer, "reads", access.site);
    for (const View* view : candidates_) {
        for (int64_t burst = 0; burst < transfer.bursts; ++burst) {
            const int64_t start = first + burst * GlobalPitch(transfer);
            const int64_t local = burst * LocalPitch(transfer) - start;
            view->ForEachRun(
                view->dims.size(), 0, start, start + transfer.burst_bytes, [&](int64_t begin, int64_t end) {
                    const uintptr_t address = view->base + begin;
                    if (view->may_change) {
                        RequireOrdered(Pipe::kLoad, Pipe::kStore, address, view->base + end, access,
                                       ordering);
                        reads_.Record(address, view->base + end, access);
                    }
                    std::memcpy(data + (local + begin), reinterpret_cast<uint8_t*>(address), end - begin);
                    std::memset(taint + (local + begin), 0, end - begin);
                });
        }
        if (view->dims.empty()) break;
    }
    return candidates_[0]->storage_offset + first;
}

int64_t GlobalMemory::Store(const Transfer& transfer, const uint8_t* data, const Access& access,
                            const Ordering& ordering) {
    const int64_t first = Resolve(transfer, "writes", access.site);
    const uintptr_t base = candidates_[0]->base;
    for (int64_t burst = 0; burst < transfer.bursts; ++burst) {
        const int64_t start = first + burst * GlobalPitch(transfer);
        const int64_t stop = start + transfer.burst_bytes;
        const auto holds_burst = [&](const View* view) {
            int64_t inside = 0;
            view->ForEachRun(view->dims.size(), 0, start, stop,
                             [&](int64_t begin, int64_t end) { inside += end - begin; });
            return view->writable && inside >= transfer.burst_bytes;
        };
        if (std::none_of(candidates_.begin(), candidates_.end(), holds_burst)) {
            Fail(rule::kStrayWrite, access.site, "writes bytes ", start, " to ", stop - 1,
                 " of an operand, which are not all in the destination view");
        }
        RequireOrdered(Pipe::kStore, Pipe::kStore, base + start, base + stop, access, ordering);
        RequireOrdered(Pipe::kStore, Pipe::kLoad, base + start, base + stop, access, ordering);
        writes_.Record(base + start, base + stop, access);
    }
    for (int64_t burst = 0; burst < transfer.bursts; ++burst) {
        std::memcpy(reinterpret_cast<uint8_t*>(base + first + burst * GlobalPitch(transfer)),
                    data + burst * LocalPitch(transfer), transfer.burst_bytes);
    }
    return candidates_[0]->storage_offset + first;
}

}  // namespace ak::sim
