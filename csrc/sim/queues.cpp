#include "sim/queues.h"

namespace ak::sim {
namespace {

constexpr size_t kBuffersPerPositionOnA2 = 8;
constexpr size_t kMutexesOn950 = 28;

}  // namespace

int32_t Queues::Init(Position source, Position destination, int32_t depth, uint32_t buffers, uint32_t bytes,
                     Site site) {
    const bool in = source == Position::kGlobal && destination == Position::kVecIn;
    const bool out = source == Position::kVecOut && destination == Position::kGlobal;
    const bool through = source == Position::kVecIn && destination == Position::kVecOut;
    if (!in && !out && !through) Fail(rule::kMisuse, site, "a queue is VECIN, VECOUT or VECIN to VECOUT");
    RequireRange("the queue's depth", depth, 1, INT32_MAX, site);
    RequireRange("the number of buffers", buffers, 1, UINT8_MAX, site);
    Queue queue{out ? Pipe::kVector : Pipe::kLoad, in ? Pipe::kVector : Pipe::kStore,
                static_cast<size_t>(depth)};

    size_t total = buffers;
    for (const Queue& other : queues_) {
        if (arch_ != kA2 || other.producer == queue.producer) total += other.slots.size();
    }
    if (arch_ == kA2 && total > kBuffersPerPositionOnA2) {
        Fail(rule::kResourceLimit, site, "A2 has at most ", kBuffersPerPositionOnA2,
             " queue buffers in one position");
    }
    if (total > kMutexesOn950) {
        Fail(rule::kResourceLimit, site, "the 950 has mutexes for ", kMutexesOn950, " queue buffers");
    }
    for (uint32_t i = 0; i < buffers; ++i) {
        const int32_t buffer = memory_.Allocate(bytes, out ? Position::kVecOut : Position::kVecIn,
                                                ordering_.ScopeForBuffer(), site);
        memory_[buffer].live = false;
        queue.slots.push_back({buffer});
    }
    queues_.push_back(std::move(queue));
    return static_cast<int32_t>(queues_.size() - 1);
}

Queues::Queue& Queues::Find(int32_t id, Site site) {
    if (static_cast<size_t>(id) >= queues_.size() || queues_[id].slots.empty()) {
        Fail(rule::kMisuse, site, "the queue has no buffers: InitBuffer is missing, or its TPipe is gone");
    }
    return queues_[id];
}

Queues::Slot& Queues::Held(Queue& queue, LocalRef tensor, Site site) {
    memory_.Owner(tensor, site);
    const auto index = static_cast<size_t>(tensor.buffer - queue.slots[0].buffer);
    if (index >= queue.slots.size()) Fail(rule::kMisuse, site, "the tensor is not from this queue");
    if (queue.slots[index].handover) Fail(rule::kMisuse, site, "the tensor is queued: DeQue is missing");
    return queue.slots[index];
}

void Queues::Send(Slot& slot, Pipe from, Pipe to, Site site) {
    Handover& handover = slot.handover.emplace();
    if (arch_ == kA2) {
        handover.event = flags_.Take(from, to, true, site);
        return flags_.Set(from, to, handover.event, site);
    }
    handover.core_signal = ordering_.Signal(Ordering::kWholeCore, from);
    handover.buffer_signal = ordering_.Signal(memory_[slot.buffer].scope, from);
    handover.arrival = timeline_.Signal(from);
}

void Queues::Receive(Slot& slot, Pipe from, Pipe to, Site site) {
    if (!slot.handover) return;
    const Handover handover = *std::exchange(slot.handover, std::nullopt);
    if (arch_ == kA2) {
        flags_.Wait(from, to, handover.event, site);
        return flags_.Release(from, to, handover.event, site);
    }
    ordering_.Wait(Ordering::kWholeCore, to, handover.core_signal);
    ordering_.Wait(memory_[slot.buffer].scope, to, handover.buffer_signal);
    timeline_.Wait(to, handover.arrival);
}

LocalRef Queues::Alloc(int32_t id, Site site) {
    Queue& queue = Find(id, site);
    for (size_t tried = 0; tried < queue.slots.size(); ++tried) {
        Slot& slot = queue.slots[queue.cursor];
        queue.cursor = (queue.cursor + 1) % queue.slots.size();
        Buffer& buffer = memory_[slot.buffer];
        if (buffer.live) continue;
        Receive(slot, queue.consumer, queue.producer, site);
        slot.allocated = site;
        buffer.live = true;
        return {slot.buffer, ++buffer.lease, 0};
    }
    Fail(rule::kHang, site, "AllocTensor would spin forever: every buffer of the queue is held");
}

void Queues::EnQue(int32_t id, LocalRef tensor, Site site) {
    Queue& queue = Find(id, site);
    Slot& slot = Held(queue, tensor, site);
    if (queue.queued.size() == queue.depth) {
        Fail(rule::kResourceLimit, site, "the queue already holds its depth of ", queue.depth);
    }
    queue.queued.push_back(&slot - queue.slots.data());
    Send(slot, queue.producer, queue.consumer, site);
}

LocalRef Queues::DeQue(int32_t id, Site site) {
    Queue& queue = Find(id, site);
    if (queue.queued.empty()) Fail(rule::kHang, site, "DeQue waits on an empty queue");
    Slot& slot = queue.slots[queue.queued.front()];
    queue.queued.erase(queue.queued.begin());
    Receive(slot, queue.producer, queue.consumer, site);
    return {slot.buffer, memory_[slot.buffer].lease, 0};
}

void Queues::Free(int32_t id, LocalRef tensor, Site site) {
    Queue& queue = Find(id, site);
    Slot& slot = Held(queue, tensor, site);
    memory_[slot.buffer].live = false;
    Send(slot, queue.consumer, queue.producer, site);
}

std::optional<Site> Queues::Close() {
    std::optional<Site> held;
    for (Queue& queue : queues_) {
        for (Slot& slot : std::exchange(queue.slots, {})) {
            if (memory_[slot.buffer].live) {
                held = slot.allocated;
            } else {
                Receive(slot, queue.consumer, queue.producer, slot.allocated);
            }
        }
    }
    return held;
}

}  // namespace ak::sim
