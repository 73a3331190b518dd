/* libmicrohttpd, loaded only by a node that serves HTTP. It brings GnuTLS with it, which would add
 * 2.4 MB to every idle node and to every command. */
#pragma once

#include <microhttpd.h>

#include "core/base/status.h"

#define WG_MHD_FUNCTIONS(each)                                                                     \
    each(start_daemon) each(stop_daemon) each(run) each(get_timeout) each(get_daemon_info)         \
        each(get_connection_info) each(get_connection_values) each(lookup_connection_value)        \
            each(suspend_connection) each(resume_connection) each(create_response_from_buffer)     \
                each(create_response_from_callback) each(add_response_header) each(queue_response) \
                    each(destroy_response)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a member's name cannot be bracketed */
#define WG_MHD_MEMBER(name) __typeof__(MHD_##name) *name;

/* Each member is the function MHD_member. */
typedef struct {
    WG_MHD_FUNCTIONS(WG_MHD_MEMBER)
} wg_mhd_t;

/* The library stays loaded. */
WG_NODISCARD wg_status_t wg_mhd_load(wg_mhd_t *mhd, wg_error_t *error);
