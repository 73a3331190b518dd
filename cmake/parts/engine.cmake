# Each node/**/NAME_operator.c defines wg_NAME_operator, which `ops:` can then name.
wg_registry(wg_node operator wiregraph/operator.h)

# A shared library of operators calls the program's own wiregraph/operator.h and graph.h.
set_target_properties(wiregraph PROPERTIES ENABLE_EXPORTS ON)

file(GLOB headers core/include/wiregraph/*.h)
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/wiregraph)
