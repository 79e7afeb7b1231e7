// TQue and TQueBind: the life of each buffer, and the synchronisation that its four calls stand for.
#pragma once

#include <optional>
#include <vector>

#include "sim/flags.h"
#include "sim/unified_buffer.h"

namespace ak::sim {

class Queues {
public:
    Queues(int arch, UnifiedBuffer& memory, Ordering& ordering, Flags& flags, Timeline& timeline)
        : arch_(arch), memory_(memory), ordering_(ordering), flags_(flags), timeline_(timeline) {}

    int32_t Init(Position source, Position destination, int32_t depth, uint32_t buffers, uint32_t bytes,
                 Site site);
    LocalRef Alloc(int32_t id, Site site);
    void EnQue(int32_t id, LocalRef tensor, Site site);
    LocalRef DeQue(int32_t id, Site site);
    void Free(int32_t id, LocalRef tensor, Site site);
    // Ends every queue's life. Returns where a tensor that is still held was allocated.
    std::optional<Site> Close();

private:
    // A signal on its way: from EnQue to DeQue, or from FreeTensor to the buffer's next AllocTensor.
    struct Handover {
        int32_t event;  // A2 uses a flag; the 950 uses the buffer's mutex, and the rest.
        Clock core_signal;
        Clock buffer_signal;
        double arrival;
    };
    struct Slot {
        int32_t buffer;
        Site allocated = {};
        std::optional<Handover> handover = {};
    };
    struct Queue {
        Pipe producer;
        Pipe consumer;
        size_t depth;
        std::vector<Slot> slots = {};
        std::vector<size_t> queued = {};  // Slots, oldest first.
        size_t cursor = 0;
    };

    Queue& Find(int32_t id, Site site);
    // The slot of a tensor that the kernel holds, as against one that is free or queued.
    Slot& Held(Queue& queue, LocalRef tensor, Site site);
    void Send(Slot& slot, Pipe from, Pipe to, Site site);
    void Receive(Slot& slot, Pipe from, Pipe to, Site site);

    int arch_;
    UnifiedBuffer& memory_;
    Ordering& ordering_;
    Flags& flags_;
    Timeline& timeline_;
    std::vector<Queue> queues_;  // A closed queue has no slots.
};

}  // namespace ak::sim
