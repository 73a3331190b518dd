/* A node's log: one line per message on standard error, as text or JSON. */
#pragma once

#include "core/base/loop.h"
#include "node/host/command.h"

typedef struct {
    wg_loop_t *loop;
    wg_log_level_t least;
    enum { WG_LOG_AS_TEXT, WG_LOG_AS_JSON, WG_LOG_FOR_JOURNAL } format;
    wg_buffer_t line;
} wg_logger_t;

/* Becomes the loop's log, as --log-level and --log-format say. */
WG_NODISCARD wg_status_t wg_logger_start(wg_logger_t *logger, wg_loop_t *loop,
                                         const wg_arguments_t *arguments, wg_error_t *error);
void wg_logger_stop(wg_logger_t *logger);
