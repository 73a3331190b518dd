# Each node/**/NAME_operator.c defines wg_NAME_operator, which `ops:` can then name.
wg_registry(wg_node operator wiregraph/operator.h)

# A shared library of operators calls the program's own wiregraph/operator.h and graph.h.
set_target_properties(wiregraph PROPERTIES ENABLE_EXPORTS ON)

file(GLOB headers core/include/wiregraph/*.h)
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/wiregraph)

# The graph API and the runner, for programs that have no node.
add_library(wiregraph-graph SHARED $<TARGET_OBJECTS:wg_core>)
target_link_libraries(wiregraph-graph PRIVATE PkgConfig::libxxhash PkgConfig::libzstd m)
target_link_options(wiregraph-graph PRIVATE -Wl,--gc-sections)
target_include_directories(wiregraph-graph INTERFACE core/include)
set_target_properties(wiregraph-graph PROPERTIES SOVERSION 1 LINKER_LANGUAGE C)
install(TARGETS wiregraph-graph)

if(WG_TESTS)
  add_executable(bench_engine tests/bench/engine/driver.c)
  target_link_libraries(bench_engine PRIVATE wg_links)
  add_library(bench_allocations MODULE tests/bench/engine/allocations.c)
  set_target_properties(bench_engine bench_allocations PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench)
endif()
