// Chooses among the builds in per_isa/ when the module loads, so one wheel suits every host.
#include "cpu/vector_math.h"

#include <cstdlib>
#include <string_view>

namespace ak::cpu {

#define AK_DECLARE(name, ...) \
    namespace baseline {      \
    void name(__VA_ARGS__);   \
    }                         \
    namespace avx2 {          \
    void name(__VA_ARGS__);   \
    }                         \
    namespace avx512 {        \
    void name(__VA_ARGS__);   \
    }
AK_HOST_LOOPS(AK_DECLARE)
#undef AK_DECLARE

#if defined(__x86_64__)

namespace {

std::string_view Choose() {
    __builtin_cpu_init();
    // PyTorch's own switch, so that both can be held to an older instruction set together.
    const char* setting = std::getenv("ATEN_CPU_CAPABILITY");
    const std::string_view limit = setting ? setting : "";
    if (limit == "default" || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
        return "baseline";
    const bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
    return wide && limit != "avx2" ? "avx512" : "avx2";
}

const std::string_view chosen = Choose();

}  // namespace

#define AK_CHOSEN(name) (chosen == "avx512" ? avx512::name : chosen == "avx2" ? avx2::name : baseline::name)
const bool prefetches = __builtin_cpu_is("intel");
void FinishStreaming() { __builtin_ia32_sfence(); }
const char* InstructionSet() { return chosen.data(); }

#else

#define AK_CHOSEN(name) baseline::name
const bool prefetches = false;
void FinishStreaming() {}
const char* InstructionSet() { return "baseline"; }

#endif

#define AK_POINTER(name, ...) void (*const name)(__VA_ARGS__) = AK_CHOSEN(name);
AK_HOST_LOOPS(AK_POINTER)

}  // namespace ak::cpu
