# Exports a kernel while it builds, and runs it from C:
#     cmake -S examples/cmake -B build && cmake --build build && build/planes
cmake_minimum_required(VERSION 3.16)
project(planes C)

find_package(OpenCL REQUIRED)
find_program(KGEN kgen REQUIRED)

set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels)
set(map ${CMAKE_CURRENT_SOURCE_DIR}/normalise.kgen)
add_custom_command(
    OUTPUT ${kernels}/normalise.cl ${kernels}/normalise.h ${kernels}/normalise.json ${kernels}/normalise.source.h
           ${kernels}/kgen-host.h ${kernels}/kgen-support.cl
    COMMAND ${KGEN} export ${map} --input HxWx3:uint8 --name normalise --target cpu --embed-source -o ${kernels}
    DEPENDS ${map}
    VERBATIM)

add_executable(planes main.c ${kernels}/normalise.h)
set_target_properties(planes PROPERTIES C_STANDARD 99)
target_include_directories(planes PRIVATE ${kernels})
target_link_libraries(planes PRIVATE OpenCL::OpenCL)
