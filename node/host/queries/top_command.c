#include <sys/ioctl.h>
#include <unistd.h>

#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"},
                                      {"node"},
                                      {"role"},
                                      {"records_per_s", "records/s"},
                                      {"bytes_per_s", "bytes/s", WG_CELL_BYTES},
                                      {"lag"},
                                      {"credit_bytes", "credit", WG_CELL_BYTES},
                                      {"dropped"},
                                      {"gaps"},
                                      {"blocked"},
                                      {"idle_ns", "idle", WG_CELL_DURATION},
                                      {0}};

typedef struct {
    wg_client_t client;
    json_t *request;
    json_t *before; /* The last rows, by route and node. */
    uint64_t frames;
    int64_t interval_ns;
    bool screen; /* Redraws in place. */
} top_t;

static void set_rate(json_t *row, const json_t *before, const char *total, const char *rate)
{
    int64_t span_ns = wg_json_integer_of(row, "now_ns") - wg_json_integer_of(before, "now_ns");
    int64_t grown = wg_json_integer_of(row, total) - wg_json_integer_of(before, total);
    if (before && span_ns > 0 && grown >= 0)
        wg_json_set_count(
            row, rate, (uint64_t)(((double)grown * 1e9 + (double)span_ns / 2) / (double)span_ns));
}

static int compare_rates(const void *a, const void *b)
{
    const json_t *x = *(json_t *const *)a, *y = *(json_t *const *)b;
    int64_t more = wg_json_integer_of(y, "records_per_s") - wg_json_integer_of(x, "records_per_s");
    int order = strcmp(wg_json_text_of(x, "route"), wg_json_text_of(y, "route"));
    order = order ? order : strcmp(wg_json_text_of(x, "node"), wg_json_text_of(y, "node"));
    return more ? (more > 0 ? 1 : -1) : order;
}

/* The rows with their rates, the busiest first. */
static json_t *rank(top_t *top, const json_t *rows)
{
    WG_VECTOR(json_t *) sorted = {0};
    wg_buffer_t key = {0};
    size_t i;
    json_t *now = json_object(), *ranked = json_array(), *row;
    json_array_foreach (rows, i, row) {
        key.size = 0;
        wg_buffer_printf(&key, "%s %s", wg_json_text_of(row, "route"),
                         wg_json_text_of(row, "node"));
        const json_t *before = json_object_get(top->before, wg_buffer_text(&key));
        set_rate(row, before, "records", "records_per_s");
        set_rate(row, before, "bytes", "bytes_per_s");
        json_object_set(now, wg_buffer_text(&key), row);
        WG_PUSH(sorted, row);
    }
    if (sorted.count)
        qsort(sorted.items, sorted.count, sizeof *sorted.items, compare_rates);
    for (i = 0; i < sorted.count; i++)
        json_array_append(ranked, sorted.items[i]);
    json_decref(top->before);
    top->before = now;
    free(sorted.items);
    wg_buffer_free(&key);
    return ranked;
}

static void draw(const top_t *top, const json_t *response, json_t *rows)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    int height = size.ws_row ? size.ws_row : 24, width = size.ws_col ? size.ws_col : 80;
    wg_buffer_t text = {0};
    wg_buffer_printf(&text, "%s  Ctrl-C quits",
                     wg_utc_text(wg_loop_utc(&top->client.poller.loop)).text);
    size_t i;
    const json_t *missing = json_object_get(response, "missing"), *entry;
    json_array_foreach (missing, i, entry) {
        wg_buffer_printf(&text, "%s", i ? ", " : "  No reply from: ");
        wg_cell_format(json_object_get(entry, "node"), WG_CELL_PLAIN, &text);
    }
    wg_buffer_printf(&text, "\n\n");
    while (json_array_size(rows) > (size_t)height)
        json_array_remove(rows, json_array_size(rows) - 1);
    wg_table_format(columns, rows, &text);
    fputs("\033[H", stdout);
    const char *line = wg_buffer_text(&text);
    for (int number = 0; *line && number < height - 1; number++) {
        int length = (int)strcspn(line, "\n");
        printf("%s%.*s\033[m\033[K\n", number == 2 ? "\033[1m" : "", WG_MIN(length, width - 1),
               line);
        line += length + 1;
    }
    fputs("\033[J", stdout);
    wg_buffer_free(&text);
}

static wg_status_t show(top_t *top, wg_error_t *error)
{
    wg_status_t status = WG_OK;
    /* Rates take two samples, so the first is only drawn on a screen. */
    for (uint64_t frame = 0; !top->client.interrupted; frame++) {
        json_t *response;
        WG_TRY(wg_ask(&top->client, top->request, &response, error));
        json_t *rows = rank(top, json_object_get(response, "rows"));
        if (top->screen)
            draw(top, response, rows);
        else if (frame)
            wg_table_print(top->client.arguments, columns, rows);
        json_decref(rows);
        if (top->screen || !frame)
            json_decref(response);
        else
            status = wg_response_finish(response, error);
        if (fflush(stdout) != 0 || frame == top->frames)
            break;
        int64_t due_ns = top->client.poller.loop.now_ns + top->interval_ns;
        while (top->client.poller.loop.now_ns < due_ns && !top->client.interrupted)
            WG_TRY(wg_client_step(&top->client, due_ns, error));
    }
    return status;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    top_t top = {.interval_ns = WG_SECONDS(1)};
    top.screen =
        isatty(STDOUT_FILENO) && !wg_flag(arguments, "json") && !wg_flag(arguments, "count");
    top.frames = top.screen ? UINT64_MAX : 1;
    WG_TRY(wg_option_number(arguments, "count", &top.frames, error));
    WG_TRY(wg_option_duration(arguments, "interval", &top.interval_ns, error));
    if (top.interval_ns < WG_MS(100))
        return wg_fail(error, WG_INVALID, "--interval is at least 100ms");
    WG_TRY(wg_client_open(&top.client, arguments, error));
    wg_client_catch_signals(&top.client);
    top.request = wg_request_create("stats", wg_operand(arguments, 0));
    fputs(top.screen ? "\033[?1049h\033[?25l" : "", stdout);
    wg_status_t status = show(&top, error);
    fputs(top.screen ? "\033[?25h\033[?1049l" : "", stdout);
    json_decref(top.request);
    json_decref(top.before);
    wg_client_close(&top.client);
    return status;
}

static const wg_option_t options[] = {
    {"interval", "DURATION", "Between samples (1s)"},
    {"count", "N", "Print so many tables and exit; 1 unless on a terminal"},
    WG_TIMEOUT_OPTION,
    {0},
};

const wg_command_t wg_top_command = {
    .name = "top",
    .summary = "Show live rates, lag, credits and drops",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph top 'read.*'",
    .options = options,
    .client = true,
    .reports = true,
    .run = run,
};
