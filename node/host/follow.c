#include "node/host/follow.h"

#include <inttypes.h>
#include <strings.h>
#include <unistd.h>

#include "node/format/export.h"
#include "node/format/mcap.h"
#include "node/format/moment.h"
#include "node/host/output.h"
#include "node/host/progress.h"

enum { FLUSH_BYTES = 64 << 10, BATCHES_PER_TURN = 16 };
#define REPLAY_TIMEOUT_NS WG_SECONDS(30)

typedef struct {
    wg_client_t client;
    wg_read_spec_t spec;
    wg_exporter_t exporter;
    int format;      /* -1 leaves it to the route. */
    wg_mcap_t *mcap; /* Set for that format. */
    uint64_t limit;
    int64_t timeout_ns, until_utc_ns;

    wg_subscription_t *subscription;
    wg_subscription_t *probe; /* Finds out whether a route that does not open is known at all. */
    wg_output_t output;
    wg_progress_t progress;
    uint64_t records, bytes, gaps;
    int64_t moved_ns;
    bool done, owner_away;
} follow_t;

static wg_status_t read_moment(follow_t *follow, const char *name, int64_t *out, wg_error_t *error)
{
    const char *text = wg_option(follow->client.arguments, name);
    if (text && wg_moment_parse(text, wg_loop_utc(&follow->client.poller.loop), out, error))
        return wg_error_wrap(error, WG_INVALID, "--%s", name);
    return WG_OK;
}

static wg_status_t read_start(follow_t *follow, wg_error_t *error)
{
    wg_read_spec_t *spec = &follow->spec;
    const char *from = wg_option(follow->client.arguments, "from");
    wg_address_t address;
    if (wg_flag(follow->client.arguments, "since")) {
        spec->start = WG_START_TIME;
        return from ? wg_fail(error, WG_INVALID, "give --from or --since, not both")
                    : read_moment(follow, "since", &spec->since_utc_ns, error);
    }
    if (!from)
        from = spec->bounded ? "start" : "now";
    if (strcmp(from, "start") == 0) {
        spec->start = WG_START_FIRST;
    } else if (strcmp(from, "last") == 0) {
        spec->start = WG_START_LAST;
    } else if (wg_id_parse(from, &address)) {
        if (address.route_id != wg_route_id(&spec->route))
            return wg_fail(error, WG_INVALID, "record %s is of another route", from);
        spec->start = WG_START_CURSOR;
        spec->cursor = address.at;
    } else if (strcmp(from, "now") != 0) {
        return wg_fail(error, WG_INVALID,
                       "--from takes start, last, now or a record's id, not '%s'", from);
    }
    return WG_OK;
}

static wg_status_t read_options(follow_t *follow, wg_error_t *error)
{
    const wg_arguments_t *arguments = follow->client.arguments;
    const char *name = wg_option(arguments, "name");
    WG_TRY(wg_route_parse(wg_operand(arguments, 0), &follow->spec.route, error));
    const char *format = wg_option(arguments, "format");
    bool mcap = format && strcasecmp(format, "mcap") == 0;
    if (mcap && !follow->spec.bounded)
        return wg_fail(error, WG_INVALID, "an MCAP file needs an end; use `wiregraph replay`");
    if (mcap)
        follow->mcap = wg_mcap_create();
    else
        WG_TRY(wg_option_choice(arguments, "format", wg_format_names, &follow->format, error));
    if (follow->mcap && isatty(STDOUT_FILENO))
        return wg_fail(error, WG_INVALID, "MCAP is binary; send it to a file, with > FILE.mcap");
    WG_TRY(wg_option_number(arguments, "count", &follow->limit, error));
    WG_TRY(wg_option_duration(arguments, "timeout", &follow->timeout_ns, error));
    WG_TRY(read_moment(follow, "until", &follow->until_utc_ns, error));
    if (name)
        WG_TRY(wg_name_check("subscriber", name, error));
    WG_SET_TEXT(follow->spec.name, name ? name : arguments->command->name);
    follow->spec.live_first = wg_flag(arguments, "live-first");
    follow->spec.lossy = wg_flag(arguments, "lossy");
    follow->exporter.envelope = wg_flag(arguments, "envelope");
    if (follow->exporter.envelope && (follow->format == WG_FORMAT_LINES || follow->mcap))
        return wg_fail(error, WG_INVALID, "--envelope needs --format jsonl or csv");
    WG_TRY(read_start(follow, error));
    if (follow->spec.start == WG_START_TIME && follow->spec.since_utc_ns > follow->until_utc_ns)
        return wg_fail(error, WG_INVALID, "--since is %s, which is after --until, %s",
                       wg_utc_text(follow->spec.since_utc_ns).text,
                       wg_utc_text(follow->until_utc_ns).text);
    int64_t now_utc_ns = wg_loop_utc(&follow->client.poller.loop);
    if (follow->spec.start == WG_START_TIME && now_utc_ns != WG_NO_TIME &&
        follow->spec.since_utc_ns > now_utc_ns)
        wg_warn("--since is %s, which has not come yet; a date without an offset is in UTC",
                wg_utc_text(follow->spec.since_utc_ns).text);
    return WG_OK;
}

static wg_status_t report_gap(follow_t *follow, const wg_batch_t *gap, wg_error_t *error)
{
    WG_TRY(wg_output_flush(&follow->output, error));
    wg_buffer_t text = {0};
    wg_gap_describe(gap, &text);
    wg_progress_clear(&follow->progress);
    wg_warn("gap in %s: %s", wg_route_short(&follow->spec.route).text, wg_buffer_text(&text));
    wg_buffer_free(&text);
    follow->gaps++;
    return WG_OK;
}

static wg_status_t print_batch(follow_t *follow, const wg_batch_t *batch, wg_error_t *error)
{
    if (wg_batch_utc(batch) > follow->until_utc_ns) {
        follow->done = true;
        return WG_OK;
    }
    if (batch->gap.cause)
        return report_gap(follow, batch, error);
    const wg_descriptor_t *descriptor = wg_subscription_state(follow->subscription)->descriptor;
    wg_exporter_t *exporter = &follow->exporter;
    if (follow->format >= 0)
        exporter->format = (wg_format_t)follow->format;
    else if (descriptor->schema.type || exporter->envelope)
        exporter->format = WG_FORMAT_JSONL;
    uint64_t most = follow->limit - follow->records;
    follow->records +=
        follow->mcap ? wg_mcap_add(follow->mcap, descriptor, batch, most, &follow->output.text)
                     : wg_export(exporter, descriptor, batch, most, &follow->output.text);
    follow->bytes += batch->columns.size;
    follow->done = follow->records == follow->limit;
    return follow->output.text.size < FLUSH_BYTES ? WG_OK : wg_output_flush(&follow->output, error);
}

/* Sets `*more` if it stopped only to let credit flow. */
static wg_status_t print_batches(follow_t *follow, bool *more, wg_error_t *error)
{
    int taken = 0;
    for (wg_batch_t *batch; taken < BATCHES_PER_TURN && !follow->done &&
                            (batch = wg_subscription_next(follow->subscription));
         taken++) {
        wg_status_t status = print_batch(follow, batch, error);
        wg_batch_release(batch);
        WG_TRY(status);
    }
    WG_TRY(wg_output_flush(&follow->output, error));
    *more = taken > 0;
    if (taken)
        follow->moved_ns = follow->client.poller.loop.now_ns;
    return WG_OK;
}

static void show_progress(follow_t *follow, const wg_read_state_t *state)
{
    uint64_t left = state->end.offset - state->cursor.offset;
    double share = -1;
    if (follow->limit != UINT64_MAX)
        share = (double)follow->records / (double)follow->limit;
    else if (follow->spec.bounded && state->end.epoch == state->cursor.epoch && left)
        share = (double)follow->records / (double)(follow->records + left);
    wg_progress_show(&follow->progress, follow->client.poller.loop.now_ns, follow->records,
                     follow->bytes, share);
}

static void note_owner(follow_t *follow, const wg_read_state_t *state)
{
    if (state->owner_away == follow->owner_away || !state->descriptor)
        return;
    follow->owner_away = state->owner_away;
    wg_progress_clear(&follow->progress);
    wg_warn("node %s, the owner of %s, %s", state->descriptor->identity.node,
            wg_route_short(&follow->spec.route).text,
            state->owner_away ? "is away; waiting for it" : "is back");
}

static void note_waiting(follow_t *follow)
{
    wg_warn("waiting for the owner of %s", wg_route_short(&follow->spec.route).text);
    if (follow->spec.must_exist)
        return;
    wg_read_spec_t spec = {.route = follow->spec.route, .must_exist = true, .lossy = true};
    WG_SET_TEXT(spec.name, follow->spec.name);
    follow->probe = wg_subscription_open(follow->client.channel, &spec);
}

static void note_unknown_route(follow_t *follow)
{
    const wg_read_state_t *state = wg_subscription_state(follow->probe);
    if (!state->finished && !state->descriptor)
        return;
    if (state->error.status == WG_NOT_FOUND)
        wg_warn("so far, %s", state->error.message);
    wg_subscription_close(follow->probe);
    follow->probe = NULL;
}

static wg_status_t give_up(const follow_t *follow, const wg_read_state_t *state, wg_error_t *error)
{
    return wg_fail(error, follow->spec.bounded ? WG_INCOMPLETE : WG_TIMEOUT,
                   "nothing came from %s for %s%s", wg_route_short(&follow->spec.route).text,
                   wg_duration_text(follow->timeout_ns).text,
                   state->descriptor ? "" : ": no node that holds it answers");
}

static wg_status_t print_route(follow_t *follow, wg_error_t *error)
{
    const wg_loop_t *loop = &follow->client.poller.loop;
    int64_t note_ns = loop->now_ns + WG_WAITING_NOTE_NS;
    follow->moved_ns = loop->now_ns;
    for (;;) {
        bool more;
        WG_TRY(print_batches(follow, &more, error));
        const wg_read_state_t *state = wg_subscription_state(follow->subscription);
        note_owner(follow, state);
        if (follow->probe)
            note_unknown_route(follow);
        if (follow->done || follow->output.closed)
            return WG_OK;
        if (follow->client.interrupted)
            return follow->spec.bounded ? wg_fail(error, WG_INCOMPLETE, "interrupted") : WG_OK;
        if (state->finished && !more)
            return wg_fail(error, state->error.status, "%s", state->error.message);
        int64_t deadline_ns = follow->timeout_ns ? follow->moved_ns + follow->timeout_ns : WG_NEVER;
        if (loop->now_ns >= deadline_ns)
            return give_up(follow, state, error);
        if (loop->now_ns >= note_ns) {
            if (!state->descriptor)
                note_waiting(follow);
            note_ns = WG_NEVER;
        }
        if (state->descriptor)
            show_progress(follow, state);
        WG_TRY(wg_client_step(&follow->client, more ? 0 : WG_MIN(deadline_ns, note_ns), error));
    }
}

static wg_status_t subscribe(follow_t *follow, wg_error_t *error)
{
    wg_client_catch_signals(&follow->client);
    wg_output_open(&follow->output, &follow->client);
    follow->exporter.terminal = follow->output.terminal;
    follow->done = follow->limit == 0;
    wg_progress_start(&follow->progress, follow->output.terminal ? NULL : "received",
                      follow->client.poller.loop.now_ns);
    follow->subscription = wg_subscription_open(follow->client.channel, &follow->spec);
    wg_status_t status = print_route(follow, error);
    /* Even a replay that was cut short leaves a whole file. */
    if (follow->mcap && (status == WG_OK || follow->records)) {
        wg_mcap_finish(follow->mcap, &follow->output.text);
        wg_status_t written = wg_output_flush(&follow->output, status == WG_OK ? error : NULL);
        status = status == WG_OK ? written : status;
    }
    wg_progress_clear(&follow->progress);
    const wg_descriptor_t *descriptor = wg_subscription_state(follow->subscription)->descriptor;
    if (follow->spec.bounded && descriptor && !descriptor->retention.retained)
        wg_warn("%s is not retained, so this is only what its owner still has in memory",
                wg_route_short(&follow->spec.route).text);
    wg_subscription_close(follow->probe);
    wg_subscription_close(follow->subscription);
    wg_output_close(&follow->output);
    wg_exporter_free(&follow->exporter);
    /* The gaps have been reported already. */
    return status == WG_OK && follow->gaps ? wg_fail(error, WG_INCOMPLETE, "%s", "") : status;
}

wg_status_t wg_follow(const wg_arguments_t *arguments, bool bounded, wg_error_t *error)
{
    follow_t follow = {.spec = {.bounded = bounded, .must_exist = bounded},
                       .format = -1,
                       .limit = UINT64_MAX,
                       .timeout_ns = bounded ? REPLAY_TIMEOUT_NS : 0,
                       .until_utc_ns = WG_NEVER};
    WG_TRY(wg_client_open(&follow.client, arguments, error));
    wg_status_t status = read_options(&follow, error);
    if (status == WG_OK)
        status = subscribe(&follow, error);
    wg_mcap_destroy(follow.mcap);
    wg_client_close(&follow.client);
    return status;
}
