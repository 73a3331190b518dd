cmake_minimum_required(VERSION 3.18)
project(wiregraph VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1")

option(WG_TESTS "Build the tests and benchmarks" ON)
set(WG_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -Werror
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
add_link_options(-Wl,--as-needed)
if(WG_SANITIZE)
  add_compile_options(-fsanitize=${WG_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WG_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/layers.cmake)

wg_layer(core PACKAGES libxxhash libzstd LIBRARIES m)
wg_layer(proto USES core PACKAGES libprotobuf-c)
wg_layer(storage USES proto PACKAGES lmdb LIBRARIES pthread)
wg_layer(links USES proto PACKAGES libzmq libsodium
         LIBRARIES mbedtls mbedx509 mbedcrypto pthread)
wg_layer(mesh USES storage links)
wg_layer(node USES mesh PACKAGES yaml-0.1 jansson LIBRARIES dl)
target_include_directories(wg_core PUBLIC core/include)
target_compile_definitions(wg_core PUBLIC WG_VERSION="${PROJECT_VERSION}")
wg_protobuf(wg_proto)
wg_registry(wg_node service node/service.h)
wg_registry(wg_node command node/host/command.h)

add_executable(wiregraph node/host/main.c)
target_link_libraries(wiregraph PRIVATE wg_node)
install(TARGETS wiregraph)

# Each part of the product that needs more than the above says so in a file of its own.
enable_testing()
file(GLOB parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part ${parts})
  include(${part})
endforeach()

if(WG_TESTS)
  include(cmake/unit_tests.cmake)
endif()
