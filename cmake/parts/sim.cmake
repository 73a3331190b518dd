wg_layer(sim USES node)
add_executable(wiregraph-sim sim/host/main.c)
target_link_libraries(wiregraph-sim PRIVATE wg_sim)
install(TARGETS wiregraph-sim)

# The same simulator with faults planted by the linker, so that the product has no switch for them.
if(WG_TESTS)
  add_executable(wiregraph-sim-planted sim/host/main.c tests/planted/planted.c)
  target_link_libraries(wiregraph-sim-planted PRIVATE wg_sim)
  foreach(function wg_store_is_synced wg_seen_filter wg_credit_accept wg_subscription_next
                   wg_journal_set_vote wg_raft_may_commit wg_raft_log_suffices wg_raft_may_read)
    target_link_options(wiregraph-sim-planted PRIVATE -Wl,--wrap=${function})
  endforeach()
endif()
