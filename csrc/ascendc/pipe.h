// Buffers, queues, synchronisation and the core's registers.
#pragma once

#include "ascendc/tensor.h"

// The compiler's intrinsics for the control register. Get- and SetCtrlSpr are left out: on A2 they need
// CANN 9.1.
inline int64_t get_ctrl() { return static_cast<int64_t>(ak::ascendc::current_core->GetControl()); }
inline void set_ctrl(uint64_t config, ak::ascendc::Site site = ak::ascendc::Site::Here()) {
    ak::ascendc::current_core->SetControl(config, site);
}
inline uint64_t sbitset0(uint64_t bits, int64_t index) { return bits & ~(uint64_t{1} << index); }
inline uint64_t sbitset1(uint64_t bits, int64_t index) { return bits | uint64_t{1} << index; }

namespace AscendC {
inline namespace AK_ARCH_NAMESPACE {

inline int64_t GetBlockIdx() { return host::current_core->block_index; }
inline int64_t GetBlockNum() { return host::current_core->block_count; }

inline void ResetMask() { host::current_core->ResetMask(); }

template <pipe_t pipe>
void PipeBarrier(AK_SITE) {
    host::current_core->Barrier(static_cast<host::Pipe>(pipe), site);
}

template <HardEvent event>
void SetFlag(int32_t eventID, AK_SITE) {
    host::current_core->SetFlag(host::Setter(event), host::Waiter(event), eventID, site);
}

template <HardEvent event>
void WaitFlag(int32_t eventID, AK_SITE) {
    host::current_core->WaitFlag(host::Setter(event), host::Waiter(event), eventID, site);
}

template <TPosition src, TPosition dst, int32_t depth>
class TQueBind {
public:
    template <typename T>
    LocalTensor<T> AllocTensor(AK_SITE) {
        return {host::current_core->Alloc(id_, site)};
    }

    template <typename T>
    bool EnQue(const LocalTensor<T>& tensor, AK_SITE) {
        host::current_core->EnQue(id_, tensor.ref, site);
        return true;
    }

    template <typename T>
    LocalTensor<T> DeQue(AK_SITE) {
        return {host::current_core->DeQue(id_, site)};
    }

    template <typename T>
    void FreeTensor(LocalTensor<T>& tensor, AK_SITE) {
        host::current_core->Free(id_, tensor.ref, site);
    }

private:
    friend class TPipe;
    int32_t id_ = -1;
};

template <TPosition pos, int32_t depth>
class TQue : public TQueBind<pos == TPosition::VECIN ? TPosition::GM : pos,
                             pos == TPosition::VECIN ? pos : TPosition::GM, depth> {};

template <TPosition pos = TPosition::VECCALC>
class TBuf {
public:
    template <typename T>
    LocalTensor<T> Get() {
        return {ref_};
    }

private:
    friend class TPipe;
    host::LocalRef ref_;
};

class TPipe {
public:
    TPipe(AK_SITE) { host::current_core->OpenPipe(site); }
    TPipe(const TPipe&) = delete;
    ~TPipe() { host::current_core->ClosePipe(); }

    template <TPosition src, TPosition dst, int32_t depth>
    bool InitBuffer(TQueBind<src, dst, depth>& que, uint8_t num, uint32_t len, AK_SITE) {
        que.id_ = host::current_core->InitQueue(static_cast<host::Position>(src),
                                                static_cast<host::Position>(dst), depth, num, len, site);
        return true;
    }

    template <TPosition pos>
    bool InitBuffer(TBuf<pos>& buf, uint32_t len, AK_SITE) {
        buf.ref_ = host::current_core->InitScratch(static_cast<host::Position>(pos), len, site);
        return true;
    }

    template <HardEvent event>
    TEventID AllocEventID(AK_SITE) {
        return static_cast<TEventID>(
            host::current_core->TakeEvent(host::Setter(event), host::Waiter(event), true, site));
    }

    template <HardEvent event>
    void ReleaseEventID(TEventID id, AK_SITE) {
        host::current_core->ReleaseEvent(host::Setter(event), host::Waiter(event), id, site);
    }

    TEventID FetchEventID(HardEvent event, AK_SITE) {
        return static_cast<TEventID>(
            host::current_core->TakeEvent(host::Setter(event), host::Waiter(event), false, site));
    }
};

}  // namespace AK_ARCH_NAMESPACE
}  // namespace AscendC
