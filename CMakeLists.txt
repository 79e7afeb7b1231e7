cmake_minimum_required(VERSION 3.24)
project(ascend_kernels LANGUAGES CXX)

# setup.py passes on the CMAKE_ARGS environment variable, for instance CMAKE_ARGS=-DAK_WERROR=ON.
option(AK_WERROR "Treat compiler warnings as errors" OFF)
option(AK_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
endif()

# Results are bit-identical to PyTorch's, so no fused multiply-add. Kernels reinterpret their buffers.
add_compile_options(-O2 -Wall -Wextra -ffp-contract=off -fno-strict-aliasing -fno-trapping-math -fno-math-errno)
if(AK_WERROR)
    add_compile_options(-Werror)
endif()
if(AK_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
    add_link_options(-fsanitize=address,undefined)
endif()
include_directories(csrc csrc/ascendc ascend_kernels)

include(cmake/cann.cmake)
include(cmake/host.cmake)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
include(cmake/native.cmake)  # It takes longest to compile, so it comes first.

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/*.cpp csrc/sim/binding.cpp)
pybind11_add_module(_C NO_EXTRAS ${binding_sources})
target_link_libraries(_C PRIVATE ak_host)

# Needs neither CANN nor torch_npu to build. It loads the kernel library from its own directory.
pybind11_add_module(_npu NO_EXTRAS csrc/npu/module.cpp)
target_link_libraries(_npu PRIVATE ${CMAKE_DL_LIBS})
target_link_options(_npu PRIVATE LINKER:--enable-new-dtags)
set_target_properties(_npu PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS _C _npu LIBRARY DESTINATION .)
