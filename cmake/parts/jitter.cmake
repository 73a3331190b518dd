if(WG_TESTS)
  add_library(jitter MODULE tests/jitter/jitter.c)
  target_link_libraries(jitter PRIVATE dl)
endif()
