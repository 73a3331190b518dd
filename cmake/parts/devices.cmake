# The firmware agent, built for the host too because nodes speak its framing.
file(GLOB agent_sources CONFIGURE_DEPENDS sdk/firmware/src/*.c)
add_library(wg_agent STATIC ${agent_sources})
target_include_directories(wg_agent PUBLIC sdk/firmware/include)

add_library(wiregraph-shm STATIC sdk/shm/host/shm.c)
target_include_directories(wiregraph-shm PUBLIC sdk/shm/include core/include)
install(TARGETS wiregraph-shm)
install(FILES sdk/shm/include/wiregraph/shm.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/wiregraph)

target_link_libraries(wg_links PUBLIC wg_agent wiregraph-shm)

option(WG_BLE "Reach Bluetooth LE devices through BlueZ, if libsystemd is found" ON)
pkg_check_modules(sd_bus QUIET libsystemd)
if(WG_BLE AND sd_bus_FOUND)
  wg_packages(wg_links libsystemd)
  set_property(SOURCE links/carriers/host/ble.c links/carriers/classes.c
    APPEND PROPERTY COMPILE_DEFINITIONS WG_BLE)
endif()

if(WG_TESTS)
  add_executable(bench_frames tests/bench/shm/frames.c)
  set_target_properties(bench_frames PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench)
  target_link_libraries(bench_frames PRIVATE wg_links)
endif()
