// Kernels in the manner of a good built-in, to set the cost model beside Huawei's timings of real ones: all
// the cores, equal shares, large tiles and two buffers a queue. They do a built-in's amount of work, not its
// sums.
#include <algorithm>

#include "external.h"

namespace {

using Bytes = LocalTensor<uint8_t>;
using Input = TQue<TPosition::VECIN, 1>;
using Output = TQue<TPosition::VECOUT, 1>;

int64_t CeilDiv(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

template <typename T>
LocalTensor<T> As(const Bytes& bytes) {
    return bytes.ReinterpretCast<T>();
}

// z = f(x) or f(x, y), over `rows` x `columns` elements. A flat call is one row.
struct Elementwise {
    enum Second { kNone, kSameShape, kOneRow, kOneColumn };

    explicit Elementwise(const int64_t* arguments)
        : x(Global<uint8_t>(arguments[0])),
          y(Global<uint8_t>(arguments[1])),
          z(Global<uint8_t>(arguments[2])),
          rows(arguments[3]),
          columns(arguments[4]),
          width(arguments[5]),
          second(static_cast<Second>(arguments[6])),
          widens(arguments[7]),
          passes(arguments[8]),
          buffers(arguments[9]),
          idle_steps(arguments[10]) {}

    // Sigmoid's Exp and Div stand as more passes of Max.
    void Compute(const Bytes& result, Bytes a, Bytes b, const Bytes& scratch, uint32_t count) const {
        const uint32_t lanes = widens ? count : CeilDiv(count * width, 4);
        if (widens) {
            const Bytes wide_b = scratch[CeilDiv(count, 8) * 32];
            Cast(As<float>(scratch), As<half>(a), RoundMode::CAST_NONE, count);
            if (second != kNone) Cast(As<float>(wide_b), As<half>(b), RoundMode::CAST_NONE, count);
            PipeBarrier<PIPE_V>();
            a = scratch;
            b = wide_b;
        }
        const Bytes target = widens ? scratch : result;
        for (int64_t pass = 0; pass < passes; ++pass, a = target) {
            if (second == kNone) {
                Maxs(As<float>(target), As<float>(a), 0.0f, lanes);
            } else {
                Max(As<float>(target), As<float>(a), As<float>(b), lanes);
            }
            PipeBarrier<PIPE_V>();
        }
        if (widens) Cast(As<half>(result), As<float>(scratch), RoundMode::CAST_RINT, count);
    }

    GlobalTensor<uint8_t> x, y, z;
    int64_t rows, columns, width;
    Second second;
    bool widens;  // 16-bit elements are worked on as floats.
    int64_t passes;
    // For spoiling the flat kernel: the buffers of each queue, and turns of a useless loop for each tile.
    int64_t buffers, idle_steps;
};

// z[i, j] = x[i * row_step + j * column_step], by one Gather for each tile of `height` x `length`.
struct Rearrangement {
    explicit Rearrangement(const int64_t* arguments)
        : x(Global<uint8_t>(arguments[0])),
          z(Global<uint8_t>(arguments[1])),
          rows(arguments[2]),
          columns(arguments[3]),
          row_step(arguments[4]),
          column_step(arguments[5]),
          width(arguments[6]),
          height(arguments[7]),
          length(arguments[8]) {}

    DataCopyExtParams Bursts(int64_t count, int64_t elements, int64_t step, bool load) const {
        const auto gap = static_cast<uint32_t>((step - elements) * width);
        return {uint16_t(count), uint32_t(elements * width), load ? gap : 0, load ? 0 : gap};
    }

    GlobalTensor<uint8_t> x, z;
    int64_t rows, columns, row_step, column_step, width, height, length;
};

}  // namespace

KERNEL(Elementwise, flat) {
    const uint32_t tile = widens ? 8192 : 24576 / width;
    TPipe pipe;
    Input first, other;
    Output out;
    TBuf<> scratch;
    pipe.InitBuffer(first, buffers, tile * width);
    pipe.InitBuffer(other, buffers, tile * width);
    pipe.InitBuffer(out, buffers, tile * width);
    pipe.InitBuffer(scratch, widens ? 2 * tile * sizeof(float) : 32);
    const ak::ArithmeticMode mode;
    const int64_t share = CeilDiv(columns, GetBlockNum() * 512) * 512;
    const int64_t begin = share * GetBlockIdx(), end = std::min(columns, begin + share);
    for (int64_t at = begin; at < end; at += tile) {
        for (volatile int64_t step = 0; step < idle_steps;) step = step + 1;
        const uint32_t count = std::min<int64_t>(tile, end - at);
        const DataCopyExtParams copy = {1, uint32_t(count * width)};
        Bytes a = first.AllocTensor<uint8_t>(), b = a;
        DataCopyPad(a, x[at * width], copy, {});
        first.EnQue(a);
        if (second != kNone) {
            b = other.AllocTensor<uint8_t>();
            DataCopyPad(b, y[at * width], copy, {});
            other.EnQue(b);
            other.DeQue<uint8_t>();
        }
        first.DeQue<uint8_t>();
        Bytes result = out.AllocTensor<uint8_t>();
        Compute(result, a, b, scratch.Get<uint8_t>(), count);
        first.FreeTensor(a);
        if (second != kNone) other.FreeTensor(b);
        out.EnQue(result);
        DataCopyPad(z[at * width], out.DeQue<uint8_t>(), copy);
        out.FreeTensor(result);
    }
}

// Rows are padded to whole blocks in the buffer. Each meets the one row of y, or its own element of y spread
// out.
KERNEL(Elementwise, broadcast) {
    const uint32_t row_bytes = columns * width, pitch = CeilDiv(row_bytes, 32) * 32, height = 24576 / pitch;
    TPipe pipe;
    Input first, other;
    Output out;
    TBuf<> spread;
    pipe.InitBuffer(first, 2, height * pitch);
    pipe.InitBuffer(other, 2, pitch);
    pipe.InitBuffer(out, 2, height * pitch);
    pipe.InitBuffer(spread, pitch);
    const int64_t share = CeilDiv(rows, GetBlockNum());
    const int64_t begin = share * GetBlockIdx(), end = std::min(rows, begin + share);
    for (int64_t row = begin; row < end; row += height) {
        const DataCopyExtParams copy = {uint16_t(std::min<int64_t>(height, end - row)), row_bytes};
        Bytes a = first.AllocTensor<uint8_t>(), b = other.AllocTensor<uint8_t>();
        DataCopyPad(a, x[row * row_bytes], copy, {});
        if (second == kOneRow) {
            DataCopyPad(b, y, {1, row_bytes}, {});
        } else {
            DataCopyPad(b, y[row * width], {1, uint32_t(copy.blockCount * width)}, {});
        }
        first.EnQue(a);
        other.EnQue(b);
        first.DeQue<uint8_t>();
        other.DeQue<uint8_t>();
        Bytes result = out.AllocTensor<uint8_t>();
        for (uint32_t i = 0; i < copy.blockCount; ++i) {
            if (second == kOneColumn) {
                Duplicate(spread.Get<float>(), 0.0f, pitch / 4);
                PipeBarrier<PIPE_V>();
            }
            Compute(result[i * pitch], a[i * pitch], second == kOneRow ? b : spread.Get<uint8_t>(), a,
                    columns);
        }
        first.FreeTensor(a);
        other.FreeTensor(b);
        out.EnQue(result);
        DataCopyPad(z[row * row_bytes], out.DeQue<uint8_t>(), copy);
        out.FreeTensor(result);
    }
}

KERNEL(Rearrangement, rearrange) {
    const bool transposes = column_step > row_step, gathers = column_step != 1;
    const int64_t tile_bytes = height * CeilDiv(length * width, 32) * 32;
    TPipe pipe;
    Input in;
    Output out;
    TBuf<> table;
    pipe.InitBuffer(in, 2, tile_bytes * (transposes ? 1 : column_step));
    pipe.InitBuffer(out, 2, tile_bytes);
    const uint32_t lanes = tile_bytes / std::min<int64_t>(width, 4);
    pipe.InitBuffer(table, lanes * 4);
    // Three passes stand for working out the offsets.
    for (int pass = 0; gathers && pass < 3; ++pass) {
        Duplicate(table.Get<uint32_t>(), 0u, lanes);
        PipeBarrier<PIPE_V>();
    }
    const int64_t across = CeilDiv(columns, length), tiles = CeilDiv(rows, height) * across;
    const int64_t end = CeilDiv(tiles * (GetBlockIdx() + 1), GetBlockNum());
    for (int64_t tile = CeilDiv(tiles * GetBlockIdx(), GetBlockNum()); tile < end; ++tile) {
        const int64_t row = tile / across * height, column = tile % across * length;
        const int64_t down = std::min(height, rows - row), along = std::min(length, columns - column);
        Bytes loaded = in.AllocTensor<uint8_t>();
        DataCopyPad(loaded, x[(row * row_step + column * column_step) * width],
                    transposes ? Bursts(along, down, column_step, true)
                               : Bursts(down, (along - 1) * column_step + 1, row_step, true),
                    {});
        in.EnQue(loaded);
        in.DeQue<uint8_t>();
        Bytes result = out.AllocTensor<uint8_t>();
        if (!gathers) {
            Maxs(As<float>(result), As<float>(loaded), 0.0f, tile_bytes / 4);
        } else if (width == 2) {
            Gather(As<uint16_t>(result), As<uint16_t>(loaded), table.Get<uint32_t>(), 0, lanes);
        } else if (width == 1) {
            Gather(result, loaded, table.Get<uint32_t>(), 0, lanes);
        } else {
            Gather(As<uint32_t>(result), As<uint32_t>(loaded), table.Get<uint32_t>(), 0, lanes);
        }
        in.FreeTensor(loaded);
        out.EnQue(result);
        DataCopyPad(z[(row * columns + column) * width], out.DeQue<uint8_t>(),
                    Bursts(down, along, columns, false));
        out.FreeTensor(result);
    }
}
