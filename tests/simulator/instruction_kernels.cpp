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

    // The option holds a byte for each of: the lanes, and then the strides of dst, a and b.
    ak::vec::Repeats Repeats() const {
        const auto byte = [&](int index) { return static_cast<uint8_t>(option >> 8 * index); };
        return {byte(0),
                static_cast<uint32_t>(scalar),
                {byte(1), byte(2)},
                {byte(3), byte(4)},
                {byte(5), byte(6)}};
    }

    // The option is the RoundMode.
    template <typename From, typename To>
    void Convert() {
        Cast(As<To>(result), As<From>(a), static_cast<RoundMode>(option), count);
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

KERNEL(Tile, compare_tensors) {
    ak::vec::Compare<float>(result, a, b, static_cast<CMPMODE>(option), count);
    Output(result);
}

KERNEL(Tile, block_max_float32) {
    ak::vec::BlockReduceMax<float>(result, a, count);
    Output(result);
}

KERNEL(Tile, block_max_float16) {
    ak::vec::BlockReduceMax<half>(result, a, count);
    Output(result);
}

KERNEL(Tile, strided_product) {
    ak::vec::MulStrided<float>(c, a, b, Repeats());
    Output(c);
}

KERNEL(Tile, float32_to_float16) { Convert<float, half>(); }
KERNEL(Tile, float32_to_bfloat16) { Convert<float, bfloat16_t>(); }
KERNEL(Tile, int64_to_float32) { Convert<int64_t, float>(); }
KERNEL(Tile, int16_to_float16) { Convert<int16_t, half>(); }
KERNEL(Tile, float32_to_int32) { Convert<float, int32_t>(); }
KERNEL(Tile, float16_to_int16) { Convert<half, int16_t>(); }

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
