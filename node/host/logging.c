#include "node/host/logging.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/host/files.h"
#include "node/format/escape.h"

static const char *const LEVELS[] = {"debug", "info", "warning", "error", NULL};

static void print(void *context, wg_log_level_t level, const char *message)
{
    static const int SYSLOG_PRIORITIES[] = {7, 6, 4, 3};
    wg_logger_t *logger = context;
    if (level < logger->least)
        return;
    wg_buffer_t *line = &logger->line;
    int64_t utc_ns = wg_loop_utc(logger->loop);
    bool dated = utc_ns != WG_NO_TIME;
    line->size = 0;
    if (logger->format == WG_LOG_AS_JSON) {
        wg_buffer_byte(line, '{');
        if (dated)
            wg_buffer_printf(line, "\"time\":\"%s\",", wg_utc_text(utc_ns).text);
        wg_buffer_printf(line, "\"level\":\"%s\",\"message\":", LEVELS[level]);
        wg_escape_json(wg_text(message), line);
        wg_buffer_byte(line, '}');
    } else {
        if (logger->format == WG_LOG_FOR_JOURNAL)
            wg_buffer_printf(line, "<%d>", SYSLOG_PRIORITIES[level]);
        else
            wg_buffer_printf(line, "%s %s: ", dated ? wg_utc_text(utc_ns).text : "-",
                             LEVELS[level]);
        wg_escape_terminal(wg_text(message), line);
    }
    wg_buffer_byte(line, '\n');
    wg_file_write_all(STDERR_FILENO, wg_buffer_bytes(line));
}

/* systemd's journal keeps its own times, and takes the level from a prefix. */
static bool goes_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat file;
    char own[64];
    if (!stream || fstat(STDERR_FILENO, &file) != 0)
        return false;
    snprintf(own, sizeof own, "%llu:%llu", (unsigned long long)file.st_dev,
             (unsigned long long)file.st_ino);
    return strcmp(own, stream) == 0;
}

wg_status_t wg_logger_start(wg_logger_t *logger, wg_loop_t *loop, const wg_arguments_t *arguments,
                            wg_error_t *error)
{
    static const char *const FORMATS[] = {"text", "json", NULL};
    int level = WG_LOG_INFO, format = WG_LOG_AS_TEXT;
    WG_TRY(wg_option_choice(arguments, "log-level", LEVELS, &level, error));
    WG_TRY(wg_option_choice(arguments, "log-format", FORMATS, &format, error));
    *logger = (wg_logger_t){loop, (wg_log_level_t)level, format};
    if (format == WG_LOG_AS_TEXT && goes_to_journal())
        logger->format = WG_LOG_FOR_JOURNAL;
    loop->log = print;
    loop->log_context = logger;
    return WG_OK;
}

void wg_logger_stop(wg_logger_t *logger)
{
    if (logger->loop)
        logger->loop->log = NULL;
    wg_buffer_free(&logger->line);
}
