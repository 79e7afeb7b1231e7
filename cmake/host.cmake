# ak_host: the kernels on our own Ascend C, with the cpu back end and the simulator. It knows no Python.

file(GLOB cpu_sources CONFIGURE_DEPENDS csrc/cpu/*.cpp)
file(GLOB per_arch_sources CONFIGURE_DEPENDS csrc/cpu/per_arch/*.cpp)
file(GLOB per_isa_sources CONFIGURE_DEPENDS csrc/cpu/per_isa/*.cpp)
file(GLOB sim_sources CONFIGURE_DEPENDS csrc/sim/*.cpp)
list(FILTER sim_sources EXCLUDE REGEX "/binding\\.cpp$")

add_library(ak_host STATIC ${cpu_sources} ${sim_sources})
set_source_files_properties(${cpu_sources} ${per_arch_sources} ${per_isa_sources} PROPERTIES COMPILE_OPTIONS -O3)

# GCC's runtime has the soname of the one that torch has loaded, so the two share one thread pool.
find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
    target_link_libraries(ak_host PUBLIC OpenMP::OpenMP_CXX)
else()
    message(WARNING "ascend-kernels: this compiler has no OpenMP, so the cpu back end will use one thread.")
    target_compile_options(ak_host PRIVATE -Wno-unknown-pragmas)
endif()

# Compiles `sources` once more, with the remaining arguments as options.
function(add_host_variant name sources)
    if(sources)
        add_library(${name} OBJECT ${sources})
        target_compile_options(${name} PRIVATE ${ARGN})
        target_sources(ak_host PRIVATE $<TARGET_OBJECTS:${name}>)
    endif()
endfunction()

add_host_variant(ak_3510 "${per_arch_sources}" -D__NPU_ARCH__=3510)
target_include_directories(ak_3510 BEFORE PRIVATE csrc/cpu/overrides)

# The simulator runs builds of its own, which report each basic block: see csrc/sim/proxy.h. Unrolling,
# exceptions and UBSan would each add blocks that a chip does not have.
set(proxy -O1 -fno-exceptions -fno-omit-frame-pointer -fno-optimize-sibling-calls
          -fno-sanitize=undefined -fno-lto)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    list(APPEND proxy -fsanitize-coverage=bb,no-prune,trace-pc -fno-unroll-loops)
else()
    list(APPEND proxy -fsanitize-coverage=trace-pc --param=max-completely-peel-times=0)
endif()
add_host_variant(ak_proxy_2201 csrc/sim/per_arch/proxy_entries.cpp -D__NPU_ARCH__=2201 ${proxy})
add_host_variant(ak_proxy_3510 csrc/sim/per_arch/proxy_entries.cpp -D__NPU_ARCH__=3510 ${proxy})
# The hooks read their own frames, which a tail call would give up.
set_source_files_properties(csrc/sim/proxy.cpp PROPERTIES COMPILE_OPTIONS -fno-optimize-sibling-calls)

add_host_variant(ak_baseline "${per_isa_sources}" -DAK_ISA=baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(avx2 -mavx2 -mf16c -mbmi2)
    add_host_variant(ak_avx2 "${per_isa_sources}" -DAK_ISA=avx2 ${avx2})
    add_host_variant(ak_avx512 "${per_isa_sources}" -DAK_ISA=avx512 ${avx2}
                     -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
endif()
