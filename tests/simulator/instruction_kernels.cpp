// Kernels that run one instruction, or one short sequence, of the 950 on a single tile.
#include "common/float8.h"
#include "external.h"

namespace {

using ak::Bytes;
using ak::vec::As;

// Loads three inputs, and stores the start of `result` when the kernel is done.
struct Tile {
    static constexpr uint32_t kBytes = 32768;

    explicit Tile(const int64_t* arguments)
        : out(Global<uint8_t>(arguments[6])),
          out_bytes(arguments[7]),
          count(arguments[8]),
          option(arguments[9]),
          scalar(arguments[10]) {
        pipe.InitBuffer(buffer, 4 * kBytes);
        a = buffer.Get<uint8_t>(), b = a[kBytes], c = b[kBytes], result = c[kBytes];
        for (uint32_t i = 0; i < 3; ++i) {
            const auto bytes = static_cast<uint32_t>(arguments[2 * i + 1]);
            if (bytes != 0) DataCopyPad(a[i * kBytes], Global<uint8_t>(arguments[2 * i]), {1, bytes}, {});
        }
        PipeBarrier<PIPE_ALL>();
    }

    void Output(Bytes from) {
        PipeBarrier<PIPE_ALL>();
        DataCopyPad(out, from, {1, out_bytes});
    }

    template <typename T>
    T Scalar() const {
        return ak::ascendc::BitCast<T>(scalar);
    }

    template <typename T>
    void Compare() {
        CompareScalar(result, As<T>(a), Scalar<T>(), static_cast<CMPMODE>(option), count);
        Output(result);
    }

    // In place, with the bits in b. The option is the SELMODE.
    template <typename T>
    void Choose() {
        const auto selection = static_cast<SELMODE>(option);
        if (selection == SELMODE::VSEL_TENSOR_SCALAR_MODE) {
            Select(As<T>(a), b, As<T>(a), Scalar<T>(), selection, count);
        } else {
            Select(As<T>(a), b, As<T>(a), As<T>(c), selection, count);
        }
        Output(a);
    }

    GlobalTensor<uint8_t> out;
    uint32_t out_bytes, count;
    int64_t option, scalar;
    TPipe pipe;
    ak::ArithmeticMode mode;
    TBuf<TPosition::VECIN> buffer;
    Bytes a, b, c, result;
};

}  // namespace

KERNEL(Tile, compare_uint8) { Compare<uint8_t>(); }
KERNEL(Tile, compare_int16) { Compare<int16_t>(); }
KERNEL(Tile, compare_int64) { Compare<int64_t>(); }
KERNEL(Tile, compare_float32) { Compare<float>(); }

KERNEL(Tile, select_uint8) { Choose<uint8_t>(); }
KERNEL(Tile, select_int16) { Choose<int16_t>(); }
KERNEL(Tile, select_int32) { Choose<int32_t>(); }
KERNEL(Tile, select_int64) { Choose<int64_t>(); }

KERNEL(Tile, to_float8_e4m3fn) {
    ak::CastToE4m3(result, a, a, count);
    Output(result);
}

KERNEL(Tile, to_float8_e5m2) {
    ak::CastToE5m2(result, a, count);
    Output(result);
}

KERNEL(Tile, from_float8_e4m3fn) {
    ak::CastFromE4m3(result, a, count);
    Output(result);
}

KERNEL(Tile, from_float8_e5m2) {
    ak::CastFromE5m2(result, a, count);
    Output(result);
}

KERNEL(Tile, bare_cast_to_e4m3fn) {
    Cast(As<fp8_e4m3fn_t>(result), As<float>(a), RoundMode::CAST_RINT, count);
    Output(result);
}

KERNEL(Tile, divide) {
    Div(As<float>(a), As<float>(a), As<float>(b), count);
    Output(a);
}

KERNEL(Tile, root) {
    Sqrt(As<float>(result), As<float>(a), count);
    Output(result);
}

KERNEL(Tile, scalar_root) {
    As<float>(result).SetValue(0, sqrt(As<float>(a).GetValue(0)));
    Output(result);
}

KERNEL(Tile, add_a_third) {
    Axpy(As<float>(a), As<float>(b), 1.0f / 3, count);
    Output(a);
}
