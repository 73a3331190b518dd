# libwiregraph: the client, the embedded node and the graph API.
file(GLOB sources CONFIGURE_DEPENDS sdk/c/*.c)
add_library(libwiregraph SHARED ${sources} $<TARGET_OBJECTS:wg_core>)
target_link_libraries(libwiregraph PRIVATE wg_node)
target_link_options(libwiregraph PRIVATE -Wl,--version-script=${CMAKE_SOURCE_DIR}/sdk/c/exports.map)
target_include_directories(libwiregraph PUBLIC
  $<BUILD_INTERFACE:${CMAKE_SOURCE_DIR}/sdk/c/include>
  $<BUILD_INTERFACE:${CMAKE_SOURCE_DIR}/core/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(libwiregraph PROPERTIES OUTPUT_NAME wiregraph EXPORT_NAME wiregraph
                      VERSION 1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH} SOVERSION 1)

install(TARGETS libwiregraph EXPORT wiregraph)
install(DIRECTORY sdk/c/include/wiregraph DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT wiregraph NAMESPACE wiregraph:: FILE wiregraph-config.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/wiregraph)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(wiregraph-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_BINARY_DIR}/wiregraph-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/wiregraph)
file(RELATIVE_PATH WG_PC_TO_PREFIX /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(sdk/c/wiregraph.pc.in wiregraph.pc @ONLY)
install(FILES ${CMAKE_BINARY_DIR}/wiregraph.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(WG_TESTS)
  add_executable(example_client examples/c-client/client.c)
  target_link_libraries(example_client PRIVATE libwiregraph)
endif()
