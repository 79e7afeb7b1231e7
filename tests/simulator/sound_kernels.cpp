// Kernels that take their shape from their arguments: probes of global memory, and the two samples whose
// times Huawei has published, rewritten with queues so that they keep the simulator's rules.
#include <algorithm>

#include "external.h"

namespace {

struct Probe {
    explicit Probe(const int64_t* arguments)
        : source(Global<uint8_t>(arguments[0])[arguments[1]]),
          destination(Global<uint8_t>(arguments[2])[arguments[3]]),
          bytes(arguments[4]) {}
    GlobalTensor<uint8_t> source, destination;
    uint32_t bytes;
};

struct AnyCast {
    explicit AnyCast(const int64_t* arguments)
        : y(Global<uint8_t>(arguments[0])),
          cast{host::Op::kCast, host::Type(arguments[1]), host::Type(arguments[2]), uint8_t(arguments[3]),
               4} {}
    GlobalTensor<uint8_t> y;
    host::Instruction cast;
};

struct AddSample {
    explicit AddSample(const int64_t* arguments)
        : x(Global<half>(arguments[0])),
          y(Global<half>(arguments[1])),
          z(Global<half>(arguments[2])),
          rows(arguments[3]),
          columns(arguments[4]),
          tile(arguments[5]),
          buffers(arguments[6]),
          bypass(arguments[7]),
          scalar(arguments[8]) {}
    GlobalTensor<half> x, y, z;
    int64_t rows, columns, tile, buffers;
    bool bypass, scalar;
};

struct ReadSample {
    explicit ReadSample(const int64_t* arguments)
        : x(Global<half>(arguments[0])),
          rows(arguments[1]),
          columns(arguments[2]),
          tile_rows(arguments[3]),
          tile_columns(arguments[4]),
          slices(arguments[5]),
          passes(arguments[6]),
          shared(arguments[7]) {}
    GlobalTensor<half> x;
    int64_t rows, columns, tile_rows, tile_columns;
    int64_t slices, passes;  // Each slice of the columns is read this many times before the next.
    bool shared;             // Every core reads every row, bypassing L2.
};

// The first row of a core, when the rows are shared out evenly.
int64_t FirstRow(int64_t rows, int64_t core) {
    return rows / GetBlockNum() * core + std::min(core, rows % GetBlockNum());
}

}  // namespace

KERNEL(Probe, copy_bytes) {
    TPipe pipe;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    pipe.InitBuffer(queue, 1, bytes);
    auto tensor = queue.AllocTensor<uint8_t>();
    DataCopyPad(tensor, source, {1, bytes}, {});
    queue.EnQue(tensor);
    DataCopyPad(destination, queue.DeQue<uint8_t>(), {1, bytes});
    queue.FreeTensor(tensor);
}

KERNEL(AnyCast, cast_zeros) {
    TPipe pipe;
    const ak::ArithmeticMode mode;
    TBuf<TPosition::VECOUT> buffer;
    pipe.InitBuffer(buffer, 64);
    const auto zeros = buffer.Get<uint8_t>(), result = zeros[32];
    Duplicate<int16_t>(zeros.ReinterpretCast<int16_t>(), 0, 16);
    PipeBarrier<PIPE_ALL>();
    cast.dst = result.ref, cast.src0 = zeros.ref;
    host::current_core->Vector(cast, host::Site::Here());
    PipeBarrier<PIPE_ALL>();
    DataCopyPad(y, result, {1, 4});
}

KERNEL(AddSample, add) {
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    pipe.InitBuffer(in, buffers, 2 * tile * sizeof(half));
    pipe.InitBuffer(out, buffers, tile * sizeof(half));
    if (bypass) {
        x.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);
        y.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);
    }
    const ak::ArithmeticMode mode;
    const int64_t end = FirstRow(rows, GetBlockIdx() + 1) * columns;
    for (int64_t at = FirstRow(rows, GetBlockIdx()) * columns; at < end; at += tile) {
        const int32_t count = std::min(tile, end - at);
        auto inputs = in.AllocTensor<half>();
        DataCopy(inputs, x[at], count);
        DataCopy(inputs[tile], y[at], count);
        in.EnQue(inputs);
        in.DeQue<half>();
        auto sum = out.AllocTensor<half>();
        if (scalar) {
            Sync<HardEvent::V_S>();
            // On the bits, since the chip adds halves in one instruction and a host does not.
            const auto terms = inputs.ReinterpretCast<uint16_t>(), sums = sum.ReinterpretCast<uint16_t>();
            for (int32_t i = 0; i < count; ++i)
                sums.SetValue(i, terms.GetValue(i) + terms.GetValue(tile + i));
            Sync<HardEvent::S_V>();
        } else {
            Add(sum, inputs, inputs[tile], count);
        }
        in.FreeTensor(inputs);
        out.EnQue(sum);
        DataCopy(z[at], out.DeQue<half>(), count);
        out.FreeTensor(sum);
    }
}

// Huawei's sample loads every tile to one place, with nothing in between. This one fills two buffers in turn.
KERNEL(ReadSample, read_tiles) {
    constexpr int64_t kElements = 32768;
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    pipe.InitBuffer(in, 2, kElements * sizeof(half));
    if (shared) x.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);
    auto tensor = in.AllocTensor<half>();
    int64_t used = 0;
    const auto load = [&](int64_t row, int64_t column, int64_t height) {
        if (used + height * tile_columns > kElements) {
            in.EnQue(tensor);
            in.DeQue<half>();
            in.FreeTensor(tensor);
            tensor = in.AllocTensor<half>();
            used = 0;
        }
        const auto bytes = static_cast<uint32_t>(std::min(tile_columns, columns - column) * sizeof(half));
        const auto gap = static_cast<uint32_t>(columns * sizeof(half) - bytes);
        DataCopyPad(tensor[used], x[row * columns + column], {uint16_t(height), bytes, gap}, {});
        used += height * tile_columns;
    };
    const int64_t height = std::min(tile_rows, kElements / tile_columns);
    const int64_t first = shared ? 0 : FirstRow(rows, GetBlockIdx());
    const int64_t last = shared ? rows : FirstRow(rows, GetBlockIdx() + 1);
    for (int64_t pass = 0; pass < slices * passes; ++pass) {
        const int64_t left = pass / passes * columns / slices;
        for (int64_t row = first; row < last; row += height) {
            for (int64_t column = left; column < left + columns / slices; column += tile_columns) {
                load(row, column, height);
            }
        }
    }
    in.FreeTensor(tensor);
}
