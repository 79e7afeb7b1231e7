// Each kernel is sound until `bug` is set. Then it must break the rule that its comment names, at that line:
// on both chips, or on the named one and not on the other. test_rules.py reads the comments.
#include <memory>

#include "external.h"

namespace {

using Bytes = LocalTensor<uint8_t>;
using Event = HardEvent;
constexpr bool kOnA2 = __NPU_ARCH__ == 2201;
constexpr SELMODE kWithScalar = SELMODE::VSEL_TENSOR_SCALAR_MODE;
constexpr SELMODE kWithTensor = SELMODE::VSEL_TENSOR_TENSOR_MODE;
constexpr uint32_t kOperandBytes = 4096;

struct Bare {
    explicit Bare(const int64_t* arguments)
        : bug(arguments[0]),
          x(Global<uint8_t>(arguments[1])),
          y(Global<uint8_t>(arguments[2])),
          sparse_x(Global<uint8_t>(arguments[3])),
          sparse_y(Global<uint8_t>(arguments[4])) {}

    static void Load(Bytes to, GlobalTensor<uint8_t> from, uint32_t bytes = 32, AK_SITE) {
        DataCopyPad(to, from, {1, bytes}, {}, site);
    }
    static void Store(GlobalTensor<uint8_t> to, Bytes from, uint32_t bytes = 32, AK_SITE) {
        DataCopyPad(to, from, {1, bytes}, site);
    }

    bool bug;
    // The x are read-only. The sparse ones are the first 4 bytes of each 8.
    GlobalTensor<uint8_t> x, y, sparse_x, sparse_y;
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> through;
    TBuf<TPosition::VECIN> buffer;
};

// Adds three queues of one buffer each, and scratch: a, b and c hold zeros, and `fresh` was never written.
// The control register stays as the core found it.
struct Inherited : Bare {
    static constexpr uint32_t kBytes = 1024;

    explicit Inherited(const int64_t* arguments) : Bare(arguments) {
        pipe.InitBuffer(in, 1, kBytes);
        pipe.InitBuffer(out, 1, kBytes);
        pipe.InitBuffer(through, 1, kBytes);
        pipe.InitBuffer(buffer, 4 * kBytes);
        a = buffer.Get<uint8_t>(), b = a[kBytes], c = b[kBytes], fresh = c[kBytes];
        Duplicate<int16_t>(I16(a), 0, 3 * kBytes / 2);
        PipeBarrier<PIPE_ALL>();
    }

    static LocalTensor<int16_t> I16(Bytes bytes) { return bytes.ReinterpretCast<int16_t>(); }
    static LocalTensor<uint16_t> U16(Bytes bytes) { return bytes.ReinterpretCast<uint16_t>(); }
    static LocalTensor<int32_t> I32(Bytes bytes) { return bytes.ReinterpretCast<int32_t>(); }
    static LocalTensor<uint32_t> U32(Bytes bytes) { return bytes.ReinterpretCast<uint32_t>(); }
    static LocalTensor<half> F16(Bytes bytes) { return bytes.ReinterpretCast<half>(); }
    static LocalTensor<float> F32(Bytes bytes) { return bytes.ReinterpretCast<float>(); }
    static void Zero(Bytes bytes, AK_SITE) { Duplicate<int16_t>(I16(bytes), 0, 16, site); }
    static void Move(Bytes to, Bytes from, AK_SITE) { Not(I16(to), I16(from), 16, site); }
    static void Drain() { PipeBarrier<PIPE_ALL>(); }

    // Scratch in another position.
    Bytes Elsewhere() {
        TBuf<TPosition::VECOUT> other;
        pipe.InitBuffer(other, kBytes);
        return other.Get<uint8_t>();
    }
    // Waits for everything, then stores.
    void Output(Bytes from, uint32_t bytes, AK_SITE) {
        Drain();
        Store(y, from, bytes, site);
    }
    // Leaves `bytes` written bytes at the start of `fresh`.
    void WriteOnly(uint32_t bytes) {
        Load(fresh, x, bytes);
        Drain();
    }

    Bytes a, b, c, fresh;
    uint64_t kept = 0;
};

struct Bench : Inherited {
    using Inherited::Inherited;
    ak::ArithmeticMode mode;
};

// Holds a value in the control register.
struct Control {
    explicit Control(uint64_t value) { set_ctrl(value); }
    ~Control() { set_ctrl(before); }
    uint64_t before = get_ctrl();
};

}  // namespace

// Global memory. Kernels whose names start with "cores" run on two.

KERNEL(Bench, read_past_the_end) {
    Load(a, x[kOperandBytes - 32], 32 + bug);  // global-bounds
}

KERNEL(Bench, read_before_the_start) {
    Load(a, x[bug ? -1 : 0]);  // global-bounds
}

KERNEL(Bench, last_burst_past_the_end) {
    DataCopyPad(y, a, {2, 32, 0, kOperandBytes - 64 + bug});  // global-bounds
}

KERNEL(Bench, null_operand) {
    Load(a, bug ? Global<uint8_t>(0) : x);  // global-bounds
}

KERNEL(Bench, write_to_a_source) {
    Store(bug ? x : y, a);  // stray-write
}

KERNEL(Bench, write_into_a_gap) {
    Store(sparse_y[8], a, 4 + bug);  // stray-write
}

KERNEL(Bench, cores_write_one_byte) {
    Store(y[GetBlockIdx() * 5], a, 5 + bug);  // core-race
}

KERNEL(Bench, cores_read_what_another_writes) {
    if (GetBlockIdx() == 0) return Store(y, a);
    Load(a, y[32 - bug]);  // core-race
}

KERNEL(Bench, cores_write_what_another_reads) {
    Load(a, y[GetBlockIdx() * 16]);
    Drain();
    if (GetBlockIdx() == 1) Store(y[32 - bug], a, 1);  // core-race
}

KERNEL(Bench, global_load_after_store) {
    Store(y, a);
    if (!bug) Sync<Event::MTE3_MTE2>();
    Load(b, y[31]);  // hazard
}

KERNEL(Bench, global_store_after_load) {
    Load(a, y);
    if (!bug) Sync<Event::MTE2_MTE3>();
    Store(y[31], b);  // hazard
}

KERNEL(Bench, global_store_after_store) {
    Store(y, a);
    if (!bug) PipeBarrier<PIPE_MTE3>();
    Store(y[31], a);  // hazard
}

// Buffers and queues.

KERNEL(Bench, load_overflows_its_buffer) {
    DataCopyPad(fresh, x, {32, 32u + bug}, {});  // buffer-bounds
}

KERNEL(Bench, vector_overflows_its_buffer) {
    Duplicate<int16_t>(I16(fresh), 0, kBytes / 2 + bug);  // buffer-bounds
}

KERNEL(Bench, strided_source_overflows_its_buffer) {
    Copy(I16(Elsewhere()), I16(fresh), 128, 1, {1, uint16_t(4 + bug), 8, 8});  // buffer-bounds
}

KERNEL(Bench, gather_beyond_its_buffer) {
    Duplicate<uint32_t>(U32(b), kBytes - 4 + 4 * bug, 8);
    Drain();
    Gather(I32(a), I32(fresh), U32(b), 0, 8);  // buffer-bounds
}

KERNEL(Bench, scalar_beyond_its_buffer) {
    fresh.SetValue(kBytes - 1 + bug, 0);  // buffer-bounds
}

KERNEL(Bench, unused_view_beyond_its_buffer) {
    fresh[kBytes - 1 + bug];  // buffer-bounds
}

KERNEL(Bench, misaligned_vector_source) {
    Move(a, b[bug ? 16 : 32]);  // misaligned
}

KERNEL(Bench, misaligned_store) {
    Store(y, a[32 + bug]);  // misaligned
}

KERNEL(Bench, misaligned_scalar) {
    I32(a[bug ? 2 : 4]).GetValue(0);  // misaligned
}

KERNEL(Bench, misaligned_data_copy) {
    DataCopy(I32(a), Global<int32_t>(reinterpret_cast<int64_t>(x.ref.base) + 4 + bug), 8);  // misaligned
}

KERNEL(Bench, misaligned_gather_offset) {
    Duplicate<uint32_t>(U32(c), bug ? 2 : 4, 8);
    Drain();
    Gather(I32(a), I32(b), U32(c), 0, 8);  // misaligned
}

KERNEL(Bench, misaligned_gather_base) {
    Gather(I32(a), I32(b), U32(c), bug ? 2 : 4, 8);  // misaligned
}

KERNEL(Bench, use_after_free) {
    Bytes tensor = out.AllocTensor<uint8_t>();
    if (bug) out.FreeTensor(tensor);
    Zero(tensor);  // use-after-free
    out.FreeTensor(tensor);
}

KERNEL(Bench, use_after_the_buffer_is_allocated_again) {
    Bytes first = out.AllocTensor<uint8_t>();
    out.FreeTensor(first);
    Bytes second = out.AllocTensor<uint8_t>();
    Zero(bug ? first : second);  // use-after-free
    out.FreeTensor(second);
}

KERNEL(Bench, double_free) {
    Bytes tensor = in.AllocTensor<uint8_t>();
    in.FreeTensor(tensor);
    if (bug) in.FreeTensor(tensor);  // use-after-free
}

KERNEL(Bench, double_free_in_a_destructor) {
    struct Holder {
        ~Holder() {
            queue.FreeTensor(tensor);  // use-after-free
        }
        decltype(in)& queue;
        Bytes tensor;
    } holder{in, in.AllocTensor<uint8_t>()};
    if (bug) in.FreeTensor(holder.tensor);
}

KERNEL(Bench, fault_while_a_destructor_is_pending) {
    Bytes tensor = in.AllocTensor<uint8_t>();
    const auto free = [this](Bytes* held) { in.FreeTensor(*held); };
    const std::unique_ptr<Bytes, decltype(free)> holder(&tensor, free);
    in.EnQue(tensor);
    Zero(a[bug]);  // misaligned
    in.DeQue<uint8_t>();
}

KERNEL(Bench, leaked_tensor) {
    Bytes tensor = in.AllocTensor<uint8_t>();  // leak
    if (!bug) in.FreeTensor(tensor);
}

KERNEL(Bench, leaked_event) {
    const TEventID id = pipe.AllocEventID<Event::V_S>();  // leak
    if (!bug) pipe.ReleaseEventID<Event::V_S>(id);
}

KERNEL(Bench, release_of_a_fetched_event) {
    const TEventID id = bug ? pipe.FetchEventID(Event::V_S) : pipe.AllocEventID<Event::V_S>();
    pipe.ReleaseEventID<Event::V_S>(id);  // misuse
}

KERNEL(Bare, queue_without_buffers) {
    if (!bug) pipe.InitBuffer(in, 1, 32);
    Bytes tensor = in.AllocTensor<uint8_t>();  // misuse
    in.FreeTensor(tensor);
}

KERNEL(Bare, scratch_without_a_buffer) {
    if (!bug) pipe.InitBuffer(buffer, 32);
    Load(buffer.Get<uint8_t>(), x);  // misuse
}

KERNEL(Bare, queue_in_no_direction) {
    TQue<TPosition::VECCALC, 1> queue;
    if (bug) pipe.InitBuffer(queue, 1, 32);  // misuse
}

KERNEL(Bench, free_to_another_queue) {
    Bytes tensor = in.AllocTensor<uint8_t>();
    bug ? out.FreeTensor(tensor) : in.FreeTensor(tensor);  // misuse
}

KERNEL(Bench, free_while_queued) {
    Bytes tensor = in.AllocTensor<uint8_t>();
    in.EnQue(tensor);
    if (!bug) in.DeQue<uint8_t>();
    in.FreeTensor(tensor);  // misuse
}

KERNEL(Bare, padded_load_into_veccalc) {
    TBuf<TPosition::VECCALC> scratch;
    pipe.InitBuffer(scratch, 32);
    bug ? Load(scratch.Get<uint8_t>(), x) : DataCopy(scratch.Get<uint8_t>(), x, 32);  // misuse on A2
}

KERNEL(Bench, copy_within_one_position) {
    Copy(U32(bug ? a : Elsewhere()), U32(b), 64, 1, {1, 1, 8, 8});  // misuse
}

KERNEL(Bare, scalar_barrier) {
    bug ? PipeBarrier<PIPE_S>() : PipeBarrier<PIPE_V>();  // misuse
}

KERNEL(Bare, buffers_beyond_the_capacity) {
    pipe.InitBuffer(in, 2, 1);
    pipe.InitBuffer(buffer, (kOnA2 ? 188416 : 253952) - 64 + bug);  // resource-limit
}

KERNEL(Bare, too_many_buffers) {
    for (int i = 0; i < 64 + bug; ++i) pipe.InitBuffer(buffer, 32);  // resource-limit
}

KERNEL(Bare, too_many_buffers_in_one_position) {
    pipe.InitBuffer(out, 4, 32);
    pipe.InitBuffer(in, 4, 32);
    pipe.InitBuffer(through, 4 + bug, 32);  // resource-limit on A2
}

KERNEL(Bare, too_many_mutexes) {
    if (!kOnA2) pipe.InitBuffer(in, 28 + bug, 32);  // resource-limit on 950
}

KERNEL(Bare, queue_takes_a_reserved_event) {
    pipe.InitBuffer(in, 6 + bug, 32);
    for (int i = 0; i < 8; ++i) {
        Bytes tensor = in.AllocTensor<uint8_t>();
        in.FreeTensor(tensor);  // resource-limit on A2
    }
}

KERNEL(Bare, too_many_events) {
    for (int i = 0; i < 6 + bug; ++i) pipe.AllocEventID<Event::V_S>();  // resource-limit
    for (int i = 0; i < 6; ++i) pipe.ReleaseEventID<Event::V_S>(i);
}

KERNEL(Bare, queue_beyond_its_depth) {
    pipe.InitBuffer(in, 2, 32);
    Bytes first = in.AllocTensor<uint8_t>(), second = in.AllocTensor<uint8_t>();
    in.EnQue(first);
    if (bug) in.EnQue(second);  // resource-limit
    in.DeQue<uint8_t>();
    in.FreeTensor(first);
    in.FreeTensor(second);
}

KERNEL(Bare, second_pipe) {
    if (bug) TPipe another;  // resource-limit
}

// Bytes that were never written. The sound forms show that no more than the right bytes are marked.

KERNEL(Bench, store_of_fresh_scratch) {
    Output(c, kBytes + bug);  // never-written
}

KERNEL(Bench, store_of_the_last_lease) {
    for (int lease = 0; lease < 2; ++lease) {
        Bytes tensor = out.AllocTensor<uint8_t>();
        if (lease == 0 || !bug) Zero(tensor);
        Output(tensor, 32);  // never-written
        out.FreeTensor(tensor);
    }
}

KERNEL(Bench, store_of_a_loads_filler) {
    Load(a, x, 5);
    Output(a, 5 + bug);  // never-written
}

KERNEL(Bench, store_of_a_sources_gap) {
    Load(a, sparse_x[8], 12);
    Output(a, 4 + bug);  // never-written
}

KERNEL(Bench, taint_through_float_arithmetic) {
    WriteOnly(7);
    Add(F32(a), F32(b), F32(fresh), 8);
    Output(a, 4 + bug);  // never-written
}

KERNEL(Bench, taint_through_integer_arithmetic) {
    WriteOnly(7);
    Sub(I32(a), I32(fresh), I32(b), 8);
    Output(a, 7 + bug);  // never-written
}

KERNEL(Bench, taint_through_a_carry) {
    fresh.SetValue(1, 0);
    if (!bug) fresh.SetValue(0, 0);
    Drain();
    Adds<int16_t>(I16(a), I16(fresh), 1, 1);
    Drain();
    a.GetValue(1);  // never-written
}

KERNEL(Bench, taint_through_a_cast) {
    WriteOnly(3);
    Cast(F16(a), fresh, RoundMode::CAST_NONE, 32);
    Output(a, 6 + bug);  // never-written
}

KERNEL(Bench, taint_through_and) {
    Duplicate<uint16_t>(U16(b), bug ? 0x0100 : 0, 16);
    Drain();
    And(U16(fresh), U16(fresh), U16(b), 16);
    Output(fresh, 32);  // never-written
}

KERNEL(Bench, taint_through_or) {
    Duplicate<uint16_t>(U16(b), 0xFFFF - bug, 16);
    Drain();
    Or(U16(a), U16(b), U16(fresh), 16);
    Output(a, 32);  // never-written
}

KERNEL(Bench, taint_through_not) {
    WriteOnly(3);
    Move(a, fresh);
    Output(a, 3 + bug);  // never-written
}

KERNEL(Bench, taint_through_a_shift) {
    WriteOnly(1);
    ShiftLeft<uint16_t>(U16(a), U16(fresh), 8 - bug, 1);
    Output(a, 2);  // never-written
}

KERNEL(Bench, taint_through_compares) {
    WriteOnly(32 - bug);
    CompareScalar(a, F32(fresh), 0.0f, CMPMODE::LT, 64);
    Output(a, 1);  // never-written
}

KERNEL(Bench, taint_through_gather) {
    WriteOnly(7);
    Gather(I32(a), I32(fresh), U32(b), 4, 1);
    Output(a, 3 + bug);  // never-written
}

KERNEL(Bench, taint_through_gather_mask) {
    WriteOnly(10);
    GatherMask(U16(a), U16(fresh), 1 + bug, false, 0, {1, 1, 8, 0}, kept);
    Output(a, 6);  // never-written
}

KERNEL(Bench, taint_through_brcb) {
    WriteOnly(8);
    Brcb(U32(a), U32(fresh), 1, {1, 8});
    Output(a, 64 + bug);  // never-written
}

KERNEL(Bench, taint_through_copy) {
    WriteOnly(32);
    const Bytes copy = Elsewhere();
    Copy(U16(copy), U16(fresh), 128, 1, {1, bug, 8, 8});
    Output(copy, 256);  // never-written
}

KERNEL(Bench, taint_beside_a_masked_duplicate) {
    uint64_t mask[] = {bug ? 0b101u : 0b111u, 0};
    Duplicate<int32_t>(I32(fresh), 1, mask, 1, 1, 8);
    Output(fresh, 12);  // never-written
}

KERNEL(Bench, gather_by_unwritten_offsets) {
    Gather(I32(a), I32(b), U32(c[kBytes - 32]), 0, 8 + bug);  // never-written
}

// Ordering within a core.

KERNEL(Bench, vector_reads_before_the_load) {
    Load(a, x);
    if (!bug) Sync<Event::MTE2_V>();
    Move(b, a);  // hazard
}

KERNEL(Bench, load_overwrites_a_vector_source) {
    Move(b, a);
    if (!bug) Sync<Event::V_MTE2>();
    Load(a, x);  // hazard
}

KERNEL(Bench, store_reads_before_the_vector) {
    Zero(a);
    if (!bug) Sync<Event::V_MTE3>();
    Store(y, a);  // hazard
}

KERNEL(Bench, vector_overwrites_a_store_source) {
    Store(y, a);
    if (!bug) Sync<Event::MTE3_V>();
    Zero(a);  // hazard
}

KERNEL(Bench, scalar_reads_before_the_load) {
    Load(a, x);
    if (!bug) Sync<Event::MTE2_S>();
    a.GetValue(0);  // hazard
}

KERNEL(Bench, vector_reads_before_the_scalar) {
    a.SetValue(0, 1);
    if (!bug) Sync<Event::S_V>();
    Move(b, a);  // hazard
}

KERNEL(Bench, two_loads_into_one_block) {
    Load(a, x, 33);
    if (!bug) PipeBarrier<PIPE_MTE2>();
    Load(a[32], x);  // hazard
}

KERNEL(Bench, interleaved_loads_meet) {
    DataCopyPad(a, x, {4, 32, 0, 1}, {});
    DataCopyPad(a[32], x, {4, 32, 0, 1u + bug}, {});  // hazard
}

KERNEL(Bench, dependent_vector_instructions) {
    Zero(a);
    if (!bug) PipeBarrier<PIPE_V>();
    Move(b, a);  // hazard on A2
}

KERNEL(Bench, vector_overwrites_a_vector_source) {
    Move(b, a);
    if (!bug) PipeBarrier<PIPE_V>();
    Zero(a);  // hazard on A2
}

KERNEL(Bench, index_starts_on_the_scalar_pipe) {
    Move(b, a);
    bug ? PipeBarrier<PIPE_V>() : Sync<Event::V_S>();
    CreateVecIndex(I32(a), 0, 64);  // hazard on A2
}

KERNEL(Bench, flag_set_too_early) {
    if (bug) SetFlag<Event::MTE2_V>(0);
    Load(a, x);
    if (!bug) SetFlag<Event::MTE2_V>(0);
    WaitFlag<Event::MTE2_V>(0);
    Move(b, a);  // hazard
}

KERNEL(Bench, only_the_named_pipe_waits) {
    Load(a, x);
    Sync<Event::MTE2_V>();
    if (!bug) Sync<Event::V_MTE3>();
    Store(y, a);  // hazard
}

KERNEL(Bench, only_a_scalar_wait_holds_every_pipe) {
    Zero(a);
    bug ? Sync<Event::V_MTE2>() : Sync<Event::V_S>();
    Store(y, a);  // hazard
}

KERNEL(Bench, use_before_deque) {
    Bytes tensor = in.AllocTensor<uint8_t>();
    Load(tensor, x);
    in.EnQue(tensor);
    if (!bug) in.DeQue<uint8_t>();
    Move(a, tensor);  // hazard
    in.FreeTensor(tensor);
}

KERNEL(Bench, store_from_an_input_queue) {
    Bytes tensor = in.AllocTensor<uint8_t>();
    Load(tensor, x);
    in.EnQue(tensor);
    in.DeQue<uint8_t>();
    if (!bug) Sync<Event::V_MTE3>();
    Store(y, tensor);  // hazard
    in.FreeTensor(tensor);
}

KERNEL(Bench, vector_work_on_a_bound_queue) {
    for (uint32_t at = 0; at < 64; at += 32) {
        Bytes tensor = through.AllocTensor<uint8_t>();
        Load(tensor, x[at]);
        through.EnQue(tensor);
        through.DeQue<uint8_t>();
        if (bug) Move(a, tensor);  // hazard
        Store(y[at], tensor);
        through.FreeTensor(tensor);
    }
}

KERNEL(Bench, another_buffers_queue) {
    Load(a, x);
    Bytes tensor = in.AllocTensor<uint8_t>();
    in.EnQue(tensor);
    in.DeQue<uint8_t>();
    if (!bug) Sync<Event::MTE2_V>();
    Move(b, a);  // hazard on 950
    in.FreeTensor(tensor);
}

KERNEL(Bare, flag_left_set) {
    SetFlag<Event::V_MTE2>(0);  // unpaired-flag
    if (!bug) WaitFlag<Event::V_MTE2>(0);
}

KERNEL(Bare, flag_set_twice) {
    SetFlag<Event::V_S>(0);
    SetFlag<Event::V_S>(!bug);  // unpaired-flag
    WaitFlag<Event::V_S>(0);
    WaitFlag<Event::V_S>(!bug);
}

KERNEL(Bench, queue_takes_a_fetched_event) {
    const TEventID id = bug ? pipe.FetchEventID(Event::V_MTE2) : pipe.AllocEventID<Event::V_MTE2>();
    SetFlag<Event::V_MTE2>(id);
    Bytes tensor = in.AllocTensor<uint8_t>();
    in.FreeTensor(tensor);  // unpaired-flag on A2
    WaitFlag<Event::V_MTE2>(id);
    if (!bug) pipe.ReleaseEventID<Event::V_MTE2>(id);
}

KERNEL(Bare, wait_for_another_flag) {
    SetFlag<Event::V_S>(0);
    WaitFlag<Event::V_S>(bug);  // hang
}

KERNEL(Bench, deque_of_an_empty_queue) {
    if (bug) in.DeQue<uint8_t>();  // hang
}

KERNEL(Bench, alloc_with_every_buffer_held) {
    Bytes first = in.AllocTensor<uint8_t>();
    if (!bug) in.FreeTensor(first);
    Bytes second = in.AllocTensor<uint8_t>();  // hang
    in.FreeTensor(second);
}

// Parameters.

KERNEL(Bare, reserved_event_id) {
    SetFlag<Event::V_S>(5 + bug);  // parameter-range
    WaitFlag<Event::V_S>(5);
}

KERNEL(Bare, empty_buffer) {
    pipe.InitBuffer(in, 1, !bug);  // parameter-range
}

KERNEL(Bare, too_many_bursts) {
    pipe.InitBuffer(buffer, 4096 * 32);
    DataCopyPad(buffer.Get<uint8_t>(), x, {uint16_t(4095 + bug), 1}, {});  // parameter-range
}

KERNEL(Bench, burst_too_long) {
    DataCopyPad(a, x, {0, 2097151u + bug}, {});  // parameter-range
}

KERNEL(Bench, burst_of_part_of_an_element) {
    DataCopyPad(I32(a), GlobalTensor<int32_t>{x.ref}, {1, bug ? 6u : 8u}, {});  // parameter-range
}

KERNEL(Bench, buffer_stride_too_long) {
    DataCopyPad(a, x, {1, 32, 0, 65535u + bug}, {});  // parameter-range on 950
}

using Stride = DataCopyExtParams::Stride;

KERNEL(Bench, global_stride_too_long) {
    DataCopyPad(a, x, {1, 32, Stride((1LL << 40) - 1 + bug)}, {});  // parameter-range on 950
}

KERNEL(Bench, load_steps_backwards) {
    if (!kOnA2) DataCopyPad(a, x[64], {2, 32, Stride(-32 - bug)}, {});  // parameter-range on 950
}

KERNEL(Bench, store_bursts_overlap) {
    if (!kOnA2) DataCopyPad(y, a, {2, 32, 0, Stride(-bug)});  // parameter-range on 950
}

KERNEL(Bench, negative_count) {
    Not(I16(a), I16(b), bug ? -1 : 1);  // parameter-range
}

KERNEL(Bare, too_many_repeats) {
    pipe.InitBuffer(buffer, 40000);
    const auto lanes = buffer.Get<uint32_t>();
    uint64_t kept;
    GatherMask(lanes[64], lanes, 1, false, 0, {1, uint16_t(255 + bug), 0, 0}, kept);  // parameter-range
}

KERNEL(Bench, shift_beyond_the_width) {
    ShiftRight<uint16_t>(U16(a), U16(b), 16 + bug, 16);  // parameter-range
}

KERNEL(Bench, unknown_gather_mask_pattern) {
    GatherMask(U16(a), U16(b), 7 + bug, false, 0, {1, 1, 8, 0}, kept);  // parameter-range
}

KERNEL(Bench, brcb_with_no_block_stride) {
    Brcb(U32(a), U32(b), 1, {!bug, 8});  // parameter-range
}

KERNEL(Bench, copy_mask_beyond_a_repeat) {
    Copy(U32(Elsewhere()), U32(b), 64 + bug, 1, {1, 1, 8, 8});  // parameter-range
}

KERNEL(Bench, copy_repeat_stride_too_long) {
    Copy(U32(Elsewhere()), U32(b), 64, 1, {1, 1, 8, uint16_t(4095 + bug)});  // parameter-range
}

KERNEL(Bench, mask_beyond_a_repeat) {
    uint64_t mask[] = {1, bug};
    Duplicate<int32_t>(I32(a), 0, mask, 1, 1, 8);  // parameter-range
}

KERNEL(Bench, gather_offset_too_far) {
    pipe.InitBuffer(buffer, 140000);
    Gather(U16(a), buffer.Get<uint16_t>(), U32(b), 131070 + 2 * bug, 8);  // parameter-range on 950
}

KERNEL(Bench, partial_overlap) {
    Add(I32(a[bug ? 32 : 0]), I32(b), I32(a), 16);  // overlap
}

KERNEL(Bench, widening_in_place) {
    Cast(F32(a), I16(bug ? a : b), RoundMode::CAST_NONE, 8);  // overlap
}

KERNEL(Bench, gather_in_place) {
    Gather(I32(a), I32(bug ? a : b), U32(c), 0, 8);  // overlap
}

KERNEL(Bench, gather_over_its_offsets) {
    Gather(I32(bug ? c : a), I32(b), U32(c), 0, 8);  // overlap
}

KERNEL(Bench, brcb_in_place) {
    Brcb(U32(a), U32(bug ? a : b), 1, {1, 8});  // overlap
}

KERNEL(Bench, transposing_in_place) {
    uint64_t to[16], from[16];
    for (int i = 0; i < 16; ++i)
        to[i] = a.GetPhyAddr() + 32 * i, from[i] = (bug ? a : b).GetPhyAddr() + 32 * i;
    TransDataTo5HD<uint16_t>(to, from, {false, false, 1, 0, 0});  // overlap
}

KERNEL(Bench, one_transposing_repeat_with_a_stride) {
    uint64_t to[16], from[16];
    for (int i = 0; i < 16; ++i) to[i] = a.GetPhyAddr() + 32 * i, from[i] = b.GetPhyAddr() + 32 * i;
    TransDataTo5HD<uint32_t>(to, from, {false, false, 1, 0, bug});  // silent-trap
}

KERNEL(Bench, strided_destination_meets_its_source) {
    Brcb(U32(a), U32(a[bug ? 64 : 32]), 1, {2, 16});  // overlap
}

// Types, modes and traps.

KERNEL(Bench, byte_arithmetic) {
    bug ? Sub(a, b, c, 32) : Sub(I16(a), I16(b), I16(c), 16);  // unsupported-type on A2
}

KERNEL(Bench, unsigned_muls) {
    bug ? Muls<uint16_t>(U16(a), U16(b), 2, 16) : Muls<int16_t>(I16(a), I16(b), 2, 16);  // unsupported-type
}

KERNEL(Bench, gather_of_eight_bytes) {
    const auto wide = a.ReinterpretCast<int64_t>();
    if (bug) Gather(wide, wide[4], U32(c), 0, 4);  // unsupported-type
}

KERNEL(Bench, direct_widening_of_int16) {
    if (bug) Cast(I32(a), I16(b), RoundMode::CAST_NONE, 8);  // unsupported-type on A2
}

KERNEL(Bench, cast_that_no_chip_has) {
    if (bug) Cast(F32(a), b, RoundMode::CAST_NONE, 8);  // unsupported-type
}

KERNEL(Bench, ordered_comparison_of_int32) {
    CompareScalar(a, I32(b), 0, bug ? CMPMODE::LT : CMPMODE::EQ, 64);  // unsupported-type on A2
}

KERNEL(Bench, float_to_integer_without_a_mode) {
    Cast(I32(a), F32(b), bug ? RoundMode::CAST_NONE : RoundMode::CAST_TRUNC, 8);  // rounding-mode
}

KERNEL(Bench, exact_cast_with_a_mode) {
    Cast(F32(a), I16(b), bug ? RoundMode::CAST_RINT : RoundMode::CAST_NONE, 8);  // rounding-mode
}

KERNEL(Bench, undocumented_mode) {
    Cast(F32(a), I32(b), bug ? RoundMode::CAST_NONE : RoundMode::CAST_RINT, 8);  // rounding-mode on 950
}

KERNEL(Inherited, half_arithmetic_in_the_inherited_mode) {
    const Control control(bug ? get_ctrl() : sbitset1(get_ctrl(), 48));
    Sub(F16(a), F16(b), F16(c), 16);  // control-bit
}

// The 950's TPipe clears bits 53 and 59.
KERNEL(Inherited, integer_arithmetic_in_the_inherited_mode) {
    const Control control(bug ? get_ctrl() : sbitset0(get_ctrl(), 53));
    Sub(I16(a), I16(b), I16(c), 16);  // control-bit on A2
}

KERNEL(Inherited, cast_to_integer_in_the_inherited_mode) {
    const Control control(bug ? get_ctrl() : sbitset0(get_ctrl(), 59));
    Cast(I32(a), F32(b), RoundMode::CAST_TRUNC, 8);  // control-bit on A2
}

KERNEL(Bench, integer_arithmetic_that_saturates) {
    const Control control(bug ? sbitset1(get_ctrl(), 53) : get_ctrl());
    Adds<int32_t>(I32(a), I32(b), 1, 8);  // control-bit
}

KERNEL(Bench, narrowing_cast_that_wraps) {
    const Control control(bug ? sbitset1(get_ctrl(), 59) : get_ctrl());
    Cast(I16(a), I32(b), RoundMode::CAST_NONE, 8);  // control-bit
}

KERNEL(Inherited, float8_cast_in_the_inherited_mode) {
#if __NPU_ARCH__ == 3510
    const Control control(bug ? get_ctrl() : sbitset1(get_ctrl(), 48));
    Cast(a.ReinterpretCast<fp8_e5m2_t>(), F32(b), RoundMode::CAST_RINT, 8);  // control-bit on 950
#endif
}

KERNEL(Inherited, cores_cast_to_half_in_an_unknown_mode) {
    if (GetBlockIdx() == 0) return;
    if (!bug && (get_ctrl() >> 48 & 1) == 0) return;
    Cast(F16(a), F32(b), RoundMode::CAST_RINT, 8);  // control-bit
}

KERNEL(Bare, cores_assume_the_mode_to_restore) {
    const uint64_t before = get_ctrl();
    set_ctrl(sbitset1(before, 48));
    set_ctrl(bug ? sbitset0(before, 48) : before);  // control-bit
}

KERNEL(Bare, cast_mode_is_not_restored) {
    const uint64_t before = get_ctrl();
    set_ctrl(bug ? before ^ uint64_t{1} << 59 : before);  // control-bit
}

KERNEL(Bare, control_register_is_overwritten) {
    const uint64_t before = get_ctrl();
    set_ctrl(bug ? uint64_t{1} << 48 : before);  // control-bit
    set_ctrl(before);
}

KERNEL(Bench, compare_after_gather_mask) {
    GatherMask(U16(a), U16(b), 1, false, 0, {1, 1, 8, 0}, kept);
    if (!bug) ResetMask();
    CompareScalar(fresh, F32(c), 0.0f, CMPMODE::EQ, 64);  // empty-mask on A2
}

KERNEL(Bench, transpose_after_gather_mask) {
    GatherMask(U16(a), U16(b), 1, false, 0, {1, 1, 8, 0}, kept);
    if (!bug) Zero(a[512]);
    uint64_t to[16], from[16];
    for (int i = 0; i < 16; ++i) to[i] = fresh[32 * i].GetPhyAddr(), from[i] = c[32 * i].GetPhyAddr();
    TransDataTo5HD<uint16_t>(to, from, {false, false, 1, 0, 0});  // empty-mask on A2
}

KERNEL(Bench, select_on_integer_lanes) {
    if (bug) Select(I32(a), c, I32(b), 0, kWithScalar, 8);  // unsupported-type on A2
}

KERNEL(Bench, select_reuses_one_repeat_of_bits) {
    const SELMODE mode = bug ? SELMODE::VSEL_CMPMASK_SPR : kWithTensor;
    Select(F32(a), c, F32(a), F32(b), mode, 128);  // silent-trap
}

KERNEL(Bench, select_with_a_scalar_in_the_tensor_mode) {
    Select(F32(a), c, F32(a), 0.0f, bug ? kWithTensor : kWithScalar, 8);  // silent-trap
}

KERNEL(Bench, select_overwrites_its_bits) {
    Select(F32(a), bug ? a : c, F32(b), 0.0f, kWithScalar, 8);  // overlap
}

KERNEL(Bench, select_reads_bits_past_the_buffer) {
    Select(F32(a), fresh[kBytes - 32], F32(a), 0.0f, kWithScalar, 256 + bug);  // buffer-bounds
}

KERNEL(Bench, select_reads_bits_before_the_load) {
    Load(c, x);
    if (!bug) Sync<Event::MTE2_V>();
    Select(F32(a), c, F32(b), 0.0f, kWithScalar, 8);  // hazard
}

KERNEL(Bench, load_overwrites_the_bits_of_a_select) {
    Select(F32(a), c, F32(b), 0.0f, kWithScalar, 8);
    if (!bug) Sync<Event::V_MTE2>();
    Load(c, x);  // hazard
}

KERNEL(Bench, taint_through_the_bits_of_select) {
    WriteOnly(1);
    Select(F32(a), fresh, F32(b), 0.0f, kWithScalar, 16);
    Output(a, 32 + bug);  // never-written
}

// The bits are all 0, so only the second source matters.
KERNEL(Bench, taint_through_select) {
    Select(F32(a), c, F32(fresh), F32(bug ? fresh : b), kWithTensor, 8);
    Output(a, 32);  // never-written
}

KERNEL(Bench, float8_cast_that_truncates) {
#if __NPU_ARCH__ == 3510
    const RoundMode rounding = bug ? RoundMode::CAST_TRUNC : RoundMode::CAST_RINT;
    Cast(a.ReinterpretCast<fp8_e4m3fn_t>(), F32(b), rounding, 8);  // rounding-mode on 950
#endif
}

KERNEL(Bench, half_straight_to_float8) {
#if __NPU_ARCH__ == 3510
    const auto codes = a.ReinterpretCast<fp8_e4m3fn_t>();
    if (bug) Cast(codes, F16(b), RoundMode::CAST_RINT, 8);  // unsupported-type on 950
#endif
}

KERNEL(Bench, cast_by_an_unset_scale) {
    if (bug) Cast(F16(a), I32(b), RoundMode::CAST_NONE, 8);  // control-bit
}

KERNEL(Bench, compares_drops_its_tail) {
    CompareScalar(a, F32(b), 0.0f, CMPMODE::EQ, bug ? 72 : 64);  // silent-trap
}

KERNEL(Bench, not_equal_misses_nan) {
    CompareScalar(a, F32(b), 0.0f, bug ? CMPMODE::NE : CMPMODE::EQ, 64);  // silent-trap on A2
}

KERNEL(Bench, gather_count_wraps) {
    pipe.InitBuffer(buffer, 2 * 65536);
    const auto offsets = buffer.Get<uint32_t>();
    Duplicate<uint32_t>(offsets, 0, 16384);
    Drain();
    Gather(offsets[16384], U32(a), offsets, 0, 16383 + bug);  // silent-trap on A2
}

KERNEL(Bench, count_of_zero) {
    Not(I16(a), I16(b), !bug);  // silent-trap on 950
}

KERNEL(Bench, data_copy_rounds_down) {
    DataCopy(a, x, 32 + bug);  // silent-trap
}

KERNEL(Bench, and_covers_half) {
    bug ? And(I32(a), I32(b), I32(c), 8) : And(I16(a), I16(b), I16(c), 16);  // silent-trap on A2
}

KERNEL(Bench, signed_shift_keeps_the_sign) {
    bug ? ShiftLeft(I32(a), I32(b), 1, 8) : ShiftLeft(U32(a), U32(b), 1u, 8);  // silent-trap
}

KERNEL(Bench, float_to_float_loses_the_sign_of_zero) {
    if (bug && kOnA2) Cast(F32(a), F32(b), RoundMode::CAST_RINT, 8);  // silent-trap on A2
}

KERNEL(Bench, compare_drops_its_tail) {
    Compare(a, F32(b), F32(c), CMPMODE::LE, bug ? 72 : 64);  // silent-trap
}

KERNEL(Bench, compare_writes_over_its_second_source) {
    Compare(bug ? c : a, F32(b), F32(c), CMPMODE::LE, 64);  // overlap
}

KERNEL(Bench, taint_through_compare) {
    Compare(a, F32(b), F32(bug ? fresh : c), CMPMODE::LE, 64);
    Output(a, 8);  // never-written
}

KERNEL(Bench, maximum_of_a_masked_block) {
    BlockReduceMax(F32(a), F32(b), 1, bug ? 56 : 57, 1, 1, 8);  // silent-trap
}

KERNEL(Bench, block_maxima_off_their_boundary) {
    BlockReduceMax(F16(a)[bug ? 4 : 8], F16(b), 1, 128, 1, 1, 8);  // misaligned
}

KERNEL(Bench, block_maxima_of_integers) {
    if (bug) BlockReduceMax(I32(a), I32(b), 1, 64, 1, 1, 8);  // unsupported-type
}

KERNEL(Bench, block_maxima_of_too_many_repeats) {
    BlockReduceMax(F32(a), F32(b), 255 + bug, 64, 0, 1, 0);  // parameter-range
}

KERNEL(Bench, block_maxima_in_place) {
    BlockReduceMax(F32(bug ? b : a), F32(b), 1, 64, 1, 1, 8);  // overlap
}

KERNEL(Bench, taint_through_block_maxima) {
    WriteOnly(252);
    BlockReduceMax(F32(a), F32(fresh), 1, 64, 1, 1, 8);
    Output(a, bug ? 32 : 28);  // never-written
}

KERNEL(Bench, maximum_comes_with_its_index) {
    const auto order = bug ? ReduceOrder::ORDER_VALUE_INDEX : ReduceOrder::ORDER_ONLY_VALUE;
    WholeReduceMax(F32(a), F32(b), 64, 1, 1, 1, 8, order);  // silent-trap
}

KERNEL(Bench, strided_mask_past_the_repeat) {
    Mul(F32(a), F32(b), F32(c), 64 + bug, 1, {1, 1, 1, 8, 8, 8});  // parameter-range
}

KERNEL(Bench, strided_source_past_its_buffer) {
    Mul(F32(a), F32(b), F32(c), 64, 2, {1, 1, 0, 8, 8, uint8_t(63 + bug)});  // buffer-bounds
}

KERNEL(Bench, strided_result_over_its_own_factor) {
    Mul(F32(a), F32(a), F32(bug ? a : c), 64, 2, {1, 1, 0, 8, 8, 1});  // overlap
}

KERNEL(Bench, strided_result_over_itself) {
    Mul(F32(a), F32(b), F32(c), 64, 2, {1, 1, 1, uint8_t(8 - bug), 8, 8});  // overlap
}

KERNEL(Bench, strided_form_keeps_the_rules_of_its_op) {
    if (bug) Mul(U16(a), U16(b), U16(c), 128, 1, {1, 1, 1, 8, 8, 8});  // unsupported-type on A2
}

KERNEL(Inherited, strided_integers_in_an_unknown_mode) {
    if (bug) Mul(I32(a), I32(b), I32(c), 64, 1, {1, 1, 1, 8, 8, 8});  // control-bit on A2
}

KERNEL(Bench, taint_through_a_spread_block) {
    WriteOnly(32);
    Mul(F32(a), F32(b), F32(fresh), 64, 2, {1, 1, 0, 8, 8, bug});
    Output(a, 512);  // never-written
}
