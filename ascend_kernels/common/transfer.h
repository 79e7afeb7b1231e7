// destination = route(source): the whole of assign, cast and roll.
#pragma once

#include "common/streams.h"

namespace ak {

struct Ends {
    uint32_t source;  // Operand numbers.
    uint32_t destination;
    GM_ADDR source_address;
    GM_ADDR destination_address;
};

// The tile that stands for a number, or for what a roll would bring round. It is written only as far as
// it is read, and again only if a later store reads further.
class Filler {
public:
    __aicore__ inline Filler(const Workspace& space, const Ends& ends)
        : tiling_(space.tiling), always_(tiling_.access[ends.source].constant) {
        destination_.Bind(tiling_, ends.destination, ends.destination_address);
        if (always_ || tiling_.fills) slot_.Init(space, 1, destination_.access().buffer_bytes);
    }

    // Returns whether that was all the tile needed.
    __aicore__ inline bool Store(const Walker& walker) {
        if (!always_ && !(tiling_.fills && walker.Wraps(destination_.index()))) return false;
        const uint32_t needed = destination_.UniformBytes(walker);
        if (needed > written_) {
            vec::Fill(slot_.Renew(), tiling_.scalars.constant, needed);
            slot_.Publish();
            written_ = needed;
        }
        destination_.StoreUniform(slot_.tile(), walker);
        return true;
    }

private:
    const Tiling& tiling_;
    bool always_;
    uint32_t written_ = 0;
    Operand destination_;
    OutputSlot slot_;
};

// Bits that need no rearranging never meet the vector pipe.
__aicore__ inline void Relay(const Workspace& space, const Ends& ends, Filler& filler, Walker& walker) {
    Operand source, destination;
    source.Bind(space.tiling, ends.source, ends.source_address);
    destination.Bind(space.tiling, ends.destination, ends.destination_address);
    RelaySlot slot;
    if (!source.access().constant) slot.Init(space, source.access().buffers, source.access().buffer_bytes);
    while (walker.Next()) {
        if (filler.Store(walker)) continue;
        if (walker.Moved(source.access().reload_dims)) {
            source.Load(slot.Renew(), walker);
            slot.Publish();
        }
        destination.Store(slot.tile(), walker);
    }
}

__aicore__ inline void Transform(const Workspace& space, const Ends& ends, Filler& filler, Walker& walker) {
    Input source;
    Output destination;
    source.Init(space, ends.source, ends.source_address);
    destination.Init(space, ends.destination, ends.destination_address);
    while (walker.Next()) {
        if (filler.Store(walker)) continue;
        if (source.Fetch(space, walker)) {
            source.Convert(space, destination.Begin());
            destination.End();
        }
        destination.Store(walker);
    }
}

__aicore__ inline void Transfer(const Tiling& tiling, const Ends& ends) {
    AscendC::TPipe pipe;
    const Workspace space(pipe, tiling);
    Filler filler(space, ends);
    Walker walker(tiling);
    if (tiling.access[ends.source].route.count == 0) {
        Relay(space, ends, filler, walker);
    } else {
        Transform(space, ends, filler, walker);
    }
}

}  // namespace ak
