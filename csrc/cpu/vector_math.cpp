// Chooses among the builds in per_isa/ when the module loads, so one wheel suits every host.
#include "cpu/vector_math.h"

#include <cstdlib>
#include <string_view>

namespace ak::cpu {

#define AK_DECLARE(isa)                                                         \
    namespace isa {                                                             \
    void Execute(const Instruction&, uint8_t*, const uint8_t*, const uint8_t*); \
    }
AK_DECLARE(baseline)
AK_DECLARE(avx2)
AK_DECLARE(avx512)
#undef AK_DECLARE

namespace {

struct Build {
    const char* name;
    decltype(&baseline::Execute) execute;
};

Build Choose() {
#if defined(__x86_64__)
    // PyTorch's own switch, so that both can be held to an older instruction set together.
    const char* setting = std::getenv("ATEN_CPU_CAPABILITY");
    const std::string_view limit = setting ? setting : "";
    __builtin_cpu_init();
    if (limit != "default" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
        if (limit != "avx2" && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512vl")) {
            return {"avx512", avx512::Execute};
        }
        return {"avx2", avx2::Execute};
    }
#endif
    return {"baseline", baseline::Execute};
}

const Build chosen = Choose();

}  // namespace

void Execute(const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1) {
    chosen.execute(instruction, dst, src0, src1);
}

const char* InstructionSet() { return chosen.name; }

}  // namespace ak::cpu
