# The native module, which is the only code built against torch. setup.py describes the torch of the
# interpreter that is being installed into, and leaves AK_TORCH_DIR empty if it has none.

set(AK_TORCH_DIR "" CACHE PATH "The torch package")
set(AK_TORCH_BUILD "" CACHE STRING "Its version and commit. The module is loaded under no other")
set(AK_TORCH_CXX11_ABI 1 CACHE STRING "Its _GLIBCXX_USE_CXX11_ABI")
option(AK_NATIVE_BACKWARD "Record first-order backward in C++" ON)

if(AK_TORCH_DIR)
    file(GLOB native_sources CONFIGURE_DEPENDS csrc/native/*.cpp)
    if(NOT AK_NATIVE_BACKWARD)
        list(FILTER native_sources EXCLUDE REGEX "/backward\\.cpp$")
    endif()
    # It shares exceptions with torch, so it takes torch's own copy of pybind11 where there is one.
    Python_add_library(_native MODULE WITH_SOABI EXCLUDE_FROM_ALL ${native_sources})
    target_include_directories(_native SYSTEM PRIVATE "${AK_TORCH_DIR}/include" ${pybind11_INCLUDE_DIR})
    target_compile_definitions(_native PRIVATE NDEBUG _GLIBCXX_USE_CXX11_ABI=${AK_TORCH_CXX11_ABI}
                               AK_NATIVE_BACKWARD=$<BOOL:${AK_NATIVE_BACKWARD}>)
    # Reading torch's headers takes most of the time, so the sources are compiled as one.
    set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 CXX_STANDARD 20
                          CXX_STANDARD_REQUIRED OFF SKIP_BUILD_RPATH ON)
    # torch has loaded these by the time that the module is imported.
    target_link_directories(_native PRIVATE "${AK_TORCH_DIR}/lib")
    target_link_libraries(_native PRIVATE c10 torch_cpu torch_python ${CMAKE_DL_LIBS})

    file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/_native.torch" "${AK_TORCH_BUILD}")
    install(TARGETS _native LIBRARY DESTINATION . COMPONENT native EXCLUDE_FROM_ALL)
    install(FILES "${CMAKE_CURRENT_BINARY_DIR}/_native.torch" DESTINATION . COMPONENT native EXCLUDE_FROM_ALL)
endif()
