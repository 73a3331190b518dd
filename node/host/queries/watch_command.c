#include "node/format/fields.h"
#include "node/format/metadata.h"
#include "node/host/output.h"
#include "node/host/progress.h"
#include "node/host/queries/ask.h"

enum { ROUTES_MAX = 256 };
#define LOOK_AGAIN_NS WG_SECONDS(5)

typedef struct {
    wg_client_t client;
    wg_output_t output;
    wg_map_t subscriptions; /* By route; `watch` itself for one that has ended. */
    uint64_t left;
    int64_t started_ns;
    bool json, incomplete;
} watch_t;

static void subscribe(watch_t *watch, const char *route)
{
    wg_read_spec_t spec = {.lossy = true, .name = "watch"};
    spec.waited_ns = watch->client.poller.loop.now_ns - watch->started_ns;
    if (!wg_map_get(&watch->subscriptions, wg_text(route)) &&
        wg_route_parse(route, &spec.route, NULL) == WG_OK)
        wg_map_put(&watch->subscriptions, wg_text(route),
                   wg_subscription_open(watch->client.channel, &spec));
}

static wg_status_t find_routes(watch_t *watch, const char *pattern, wg_error_t *error)
{
    json_t *request = wg_request_create("catalog", pattern), *response, *row;
    wg_json_set_count(request, "timeout_ms", 500); /* The names are known without any reply. */
    wg_status_t status = wg_ask(&watch->client, request, &response, error);
    json_decref(request);
    if (status != WG_OK)
        return watch->client.reached && status == WG_UNAVAILABLE ? WG_OK : status;
    size_t i;
    const json_t *rows = json_object_get(response, "rows");
    if (json_array_size(rows) > ROUTES_MAX)
        status = wg_fail(error, WG_LIMIT, "%s matches %zu routes, and watch takes %d", pattern,
                         json_array_size(rows), ROUTES_MAX);
    json_array_foreach (rows, i, row) {
        if (status == WG_OK)
            subscribe(watch, wg_json_text_of(row, "route"));
    }
    json_decref(response);
    return status;
}

static void print_row(watch_t *watch, const json_t *row)
{
    static const char *const keys[] = {"time", "route", "fields", "taints"};
    wg_buffer_t *out = &watch->output.text;
    if (watch->json)
        wg_json_write(row, out);
    size_t shown = WG_COUNT(keys) - !json_array_size(json_object_get(row, "taints"));
    for (size_t i = 0; !watch->json && i < shown; i++) {
        wg_buffer_printf(out, "%s", i ? "  " : "");
        wg_cell_format(json_object_get(row, keys[i]), WG_CELL_PLAIN, out);
    }
    wg_buffer_byte(out, '\n');
}

static void print_batch(watch_t *watch, const wg_descriptor_t *descriptor, const wg_batch_t *batch)
{
    if (batch->gap.cause) {
        wg_buffer_t text = {0};
        wg_gap_describe(batch, &text);
        wg_warn("gap in %s: %s", wg_route_short(&descriptor->identity.route).text,
                wg_buffer_text(&text));
        wg_buffer_free(&text);
        watch->incomplete = true;
    }
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; watch->left && wg_records_next(&records, &record); watch->left--) {
        json_t *row = json_object();
        wg_metadata_set(row, descriptor, batch, records.index - 1, &record);
        json_object_set_new(row, "fields", wg_fields_json(descriptor->schema.type, record.payload));
        print_row(watch, row);
        json_decref(row);
    }
}

/* One batch of each route, so that a fast one does not hide the others. True if there was any. */
static bool take_turn(watch_t *watch, size_t *open)
{
    bool any = false;
    WG_MAP_EACH (entry, &watch->subscriptions) {
        if (entry->value == watch)
            continue;
        wg_batch_t *batch = wg_subscription_next(entry->value);
        const wg_read_state_t *state = wg_subscription_state(entry->value);
        if (batch) {
            print_batch(watch, state->descriptor, batch);
            wg_batch_release(batch);
            any = true;
        } else if (state->finished) {
            wg_warn("%s: %s", entry->key, state->error.message);
            wg_subscription_close(entry->value);
            entry->value = watch;
            watch->incomplete = true;
        }
        *open += entry->value != watch;
    }
    return any;
}

/* Without this, a typo would look like a quiet route. */
static void note_waiting(watch_t *watch, const char *pattern)
{
    bool any = false;
    WG_MAP_EACH (entry, &watch->subscriptions) {
        if (entry->value == watch || wg_subscription_state(entry->value)->descriptor)
            return;
        any = true;
    }
    if (any)
        wg_warn("waiting for %s to open; `wiregraph catalog` lists the routes", pattern);
    else
        wg_warn("so far, no route matches %s", pattern);
}

static wg_status_t follow(watch_t *watch, const char *pattern, wg_error_t *error)
{
    wg_route_t route;
    int64_t look_ns = 0, note_ns = watch->started_ns + WG_WAITING_NOTE_NS;
    if (!strpbrk(pattern, "*?[")) {
        WG_TRY(wg_route_parse(pattern, &route, error));
        subscribe(watch, pattern);
        look_ns = WG_NEVER;
    }
    while (watch->left && !watch->client.interrupted && !watch->output.closed) {
        if (watch->client.poller.loop.now_ns >= look_ns) {
            WG_TRY(find_routes(watch, pattern, error));
            look_ns = watch->client.poller.loop.now_ns + LOOK_AGAIN_NS;
        }
        size_t open = 0;
        bool busy = take_turn(watch, &open);
        WG_TRY(wg_output_flush(&watch->output, error));
        if (!open && look_ns == WG_NEVER)
            return wg_fail(error, WG_UNAVAILABLE, "%s", "");
        if (watch->client.poller.loop.now_ns >= note_ns) {
            note_waiting(watch, pattern);
            note_ns = WG_NEVER;
        }
        int64_t wake_ns = busy || watch->client.interrupted ? 0 : WG_MIN(look_ns, note_ns);
        WG_TRY(wg_client_step(&watch->client, wake_ns, error));
    }
    return watch->incomplete ? wg_fail(error, WG_INCOMPLETE, "%s", "") : WG_OK;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    watch_t watch = {.left = UINT64_MAX, .json = wg_flag(arguments, "json")};
    WG_TRY(wg_option_number(arguments, "count", &watch.left, error));
    WG_TRY(wg_client_open(&watch.client, arguments, error));
    watch.started_ns = watch.client.poller.loop.now_ns;
    wg_client_catch_signals(&watch.client);
    wg_output_open(&watch.output, &watch.client);
    wg_status_t status = follow(&watch, wg_operand(arguments, 0), error);
    WG_MAP_EACH (entry, &watch.subscriptions) {
        if (entry->value != &watch)
            wg_subscription_close(entry->value);
    }
    wg_map_clear(&watch.subscriptions, NULL);
    wg_output_close(&watch.output);
    wg_client_close(&watch.client);
    return status;
}

static const wg_option_t options[] = {{"count", "N", "Exit after so many records"}, {0}};

const wg_command_t wg_watch_command = {
    .name = "watch",
    .summary = "Look at the records of many routes without slowing them",
    .operands = "PATTERN",
    .min_operands = 1,
    .max_operands = 1,
    .details = "Takes gaps instead of holding a publisher back; `wiregraph sub` misses nothing.",
    .example = "wiregraph watch 'read.*.engine.*'\nwiregraph watch 'debug.*.events.link'",
    .options = options,
    .client = true,
    .reports = true,
    .run = run,
};
