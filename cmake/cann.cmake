# Decides whether to build the NPU kernels, and builds them with CANN's compiler. The environment chooses:
#   ASCEND_KERNELS_BUILD   auto (the default), cpu or npu
#   ASCEND_KERNELS_SOC     a2, a3, 950 or a SoC name; by default, what npu-smi reports
#   ASCEND_HOME_PATH       the toolkit, as CANN's set_env.sh exports it
#   ASCFLAGS               more options for the compiler
#
# The compiler is called directly. CANN's own CMake package takes the architecture in different ways in
# different releases, and resets the flags of the host compiler.

set(AK_CANN_ROOTS "$ENV{HOME}/Ascend;/usr/local/Ascend" CACHE STRING "Searched without ASCEND_HOME_PATH")

function(stop_npu_build cause cure)
    message(FATAL_ERROR "ascend-kernels: cannot build the NPU kernels.\n"
                        " Cause: ${cause}.\n"
                        " Cure: ${cure}, or set ASCEND_KERNELS_BUILD=cpu for the CPU package.")
endfunction()

function(find_cann result)
    set(home "$ENV{ASCEND_HOME_PATH}")
    foreach(root IN LISTS AK_CANN_ROOTS)
        foreach(name cann ascend-toolkit/latest)
            if(NOT home AND IS_DIRECTORY "${root}/${name}")
                set(home "${root}/${name}")
            endif()
        endforeach()
    endforeach()
    set(${result} "${home}" PARENT_SCOPE)
endfunction()

function(detect_soc result)
    execute_process(COMMAND npu-smi info OUTPUT_VARIABLE table ERROR_QUIET TIMEOUT 60)
    # The first device's row: "| 0     910B3 |" or, from newer drivers, "| 0 | Ascend950PR |".
    if(NOT table MATCHES "\n\\| *[0-9]+[ |]+([A-Za-z0-9_-]+)")
        stop_npu_build("`npu-smi info` is missing or lists no device" "set ASCEND_KERNELS_SOC to a2, a3 or 950")
    endif()
    set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

function(arch_of_soc result soc)
    string(TOLOWER "${soc}" name)
    string(REGEX REPLACE "^ *(ascend|atlas)? *([^ ]+) *$" "\\2" name "${name}")
    # npu-smi calls an A3 just "Ascend910", and some A2 cards "A2G3" or the like.
    if(name MATCHES "^(a[23](g[0-9].*)?|910|910[bc].*|910_93.*)$")
        set(${result} 2201 PARENT_SCOPE)
    elseif(name MATCHES "^950")
        set(${result} 3510 PARENT_SCOPE)
    else()
        stop_npu_build("the SoC '${soc}' is not supported" "set ASCEND_KERNELS_SOC to a2, a3 or 950")
    endif()
endfunction()

# An older compiler would stop too, but without saying why. A toolkit that states no release is tried.
function(require_release result cann oldest soc)
    set(${result} "${oldest}" PARENT_SCOPE)
    foreach(file share/info/asc-devkit/version.info compiler/version.info)
        if(EXISTS "${cann}/${file}")
            file(READ "${cann}/${file}" text)
            if(text MATCHES "(^|\n)Version=([0-9]+\\.[0-9]+)")
                set(${result} "${CMAKE_MATCH_2}" PARENT_SCOPE)
                if(CMAKE_MATCH_2 VERSION_LESS oldest)
                    stop_npu_build("${soc} needs CANN ${oldest} or later, and ${cann}/${file} says ${CMAKE_MATCH_2}"
                                   "install a newer CANN toolkit and source its set_env.sh")
                endif()
            endif()
            return()
        endif()
    endforeach()
endfunction()

function(add_kernel_library library cann soc)
    find_program(bisheng bisheng NO_CACHE NO_DEFAULT_PATH
                 PATHS "${cann}/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux/ccec_compiler/bin" "${cann}/bin")
    if(NOT bisheng)
        stop_npu_build("${cann} has no bisheng compiler for ${CMAKE_HOST_SYSTEM_PROCESSOR}"
                       "install the CANN toolkit and source its set_env.sh")
    endif()
    if(soc STREQUAL "")
        detect_soc(soc)
    endif()
    arch_of_soc(arch "${soc}")
    if(arch EQUAL 3510)
        require_release(release "${cann}" 9.0 "${soc}")
    else()
        require_release(release "${cann}" 8.5 "${soc}")
    endif()
    # A launch's second parameter, as the release's own examples spell it.
    if(release VERSION_GREATER 9.1)
        set(dynamic_ub 0)
    else()
        set(dynamic_ub nullptr)
    endif()
    # A plain jump reaches only 16 bits, which a large entry comes close to.
    set(long_jumps -mllvm -cce-aicore-jump-expand=true)
    message(STATUS "ascend-kernels: building the NPU kernels for ${soc} (dav-${arch}) with ${bisheng}")

    cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
    file(GLOB_RECURSE headers CONFIGURE_DEPENDS "${root}/ascend_kernels/*.h")
    set(source "${root}/csrc/npu/kernel_library.asc")
    separate_arguments(flags UNIX_COMMAND "$ENV{ASCFLAGS}")
    # csrc/ascendc stays off the include path: kernel_operator.h must be CANN's.
    add_custom_command(
        OUTPUT ${library}
        COMMAND ${CMAKE_COMMAND} -E env "ASCEND_HOME_PATH=${cann}"
                "${bisheng}" -shared -fPIC -std=c++17 -O3 -DNDEBUG --npu-arch=dav-${arch} -DAK_NPU_ARCH=${arch}
                -DAK_DYNAMIC_UB=${dynamic_ub} ${long_jumps}
                "-I${root}/ascend_kernels" "-I${root}/csrc" "-I${cann}/include" ${flags}
                "${source}" -o ${library}
        DEPENDS "${source}" "${root}/csrc/npu/kernel_library.h" "${root}/csrc/launch.h" ${headers}
        VERBATIM)
    add_custom_target(ak_npu_kernels ALL DEPENDS ${library})
    install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/${library}" DESTINATION .)
endfunction()

function(configure_npu_build)
    set(library libascend_kernels_npu.so)
    # An earlier build may have left one for another chip.
    install(CODE "file(REMOVE \"\${CMAKE_INSTALL_PREFIX}/${library}\")")

    string(TOLOWER "$ENV{ASCEND_KERNELS_BUILD}" wanted)
    set(soc "$ENV{ASCEND_KERNELS_SOC}")
    find_cann(cann)
    if(NOT wanted MATCHES "^(auto|cpu|npu)?$")
        message(FATAL_ERROR "ascend-kernels: ASCEND_KERNELS_BUILD must be auto, cpu or npu, not '${wanted}'.")
    elseif(wanted STREQUAL "cpu")
        message(STATUS "ascend-kernels: building the CPU package, because ASCEND_KERNELS_BUILD=cpu")
    elseif(cann)
        add_kernel_library(${library} "${cann}" "${soc}")
    elseif(wanted STREQUAL "npu" OR NOT soc STREQUAL "")
        stop_npu_build("ASCEND_HOME_PATH is not set, and CANN is not in its usual places"
                       "install the CANN toolkit and source its set_env.sh")
    else()
        message(STATUS "ascend-kernels: building the CPU package, because CANN was not found")
    endif()
endfunction()

configure_npu_build()
