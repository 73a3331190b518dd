#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/model/columns.h"
#include "node/format/fields.h"
#include "node/format/import.h"
#include "node/host/client.h"
#include "node/host/progress.h"

enum { READ_BYTES = 1 << 20 };

typedef struct {
    wg_client_t client;
    wg_write_spec_t spec;
    wg_import_spec_t import;
    const char *mappings[WG_FIELDS_MAX + 1];
    wg_descriptor_t *declared;
    int64_t timeout_ns;
    bool skip_bad;

    wg_publication_t *publication;
    wg_importer_t *importer;
    wg_builder_t builder;
    int fd;
    wg_watch_t watch;
    wg_buffer_t input;
    bool readable, ended, said_waiting;
    int64_t given_ns; /* What is still to be read was not there before this. */
    uint64_t read_bytes, total_bytes, bad_rows;
    wg_error_t bad_input; /* Reported once all that came before it is acknowledged. */
    wg_progress_t progress;
} pub_t;

static void note(void *context, const char *message)
{
    wg_progress_clear(&((pub_t *)context)->progress);
    wg_warn("%s", message);
}

static wg_status_t read_format(pub_t *pub, const wg_arguments_t *arguments, wg_error_t *error)
{
    static const char *const marks[] = {"point", "comma", NULL};
    int format = WG_FORMAT_LINES, mark = -1;
    WG_TRY(wg_option_choice(arguments, "format", wg_format_names, &format, error));
    WG_TRY(wg_option_choice(arguments, "decimal", marks, &mark, error));
    const char *separator = wg_option(arguments, "separator");
    if (separator && (!strcmp(separator, "tab") || !strcmp(separator, "\\t")))
        separator = "\t";
    if (separator && (separator[1] || strchr("\" \r\n", separator[0])))
        return wg_fail(error, WG_INVALID, "--separator takes one character, or `tab`");
    if ((separator || mark >= 0) && format != WG_FORMAT_CSV)
        return wg_fail(error, WG_INVALID, "--separator and --decimal need --format csv");
    if (wg_option_at(arguments, "map", WG_FIELDS_MAX))
        return wg_fail(error, WG_INVALID, "--map is given more than %d times", WG_FIELDS_MAX);
    for (size_t i = 0; i < WG_FIELDS_MAX; i++)
        pub->mappings[i] = wg_option_at(arguments, "map", i);
    pub->import = (wg_import_spec_t){.format = (wg_format_t)format,
                                     .mappings = pub->mappings,
                                     .partial = wg_flag(arguments, "partial"),
                                     .separator = (char)(separator ? *separator : 0),
                                     .decimal = (wg_decimal_t)(mark + 1),
                                     .note = note,
                                     .context = pub};
    pub->skip_bad = wg_flag(arguments, "skip-bad");
    return WG_OK;
}

static wg_status_t read_route(pub_t *pub, const wg_arguments_t *arguments, wg_error_t *error)
{
    wg_write_spec_t *spec = &pub->spec;
    WG_TRY(wg_route_parse(wg_operand(arguments, 0), &spec->route, error));
    const char *name = wg_option(arguments, "name"), *fields = wg_option(arguments, "schema");
    if (name)
        WG_TRY(wg_name_check("producer", name, error));
    WG_SET_TEXT(spec->producer, name ? name : "pub");
    spec->kind = WG_PRODUCER_APPLICATION;
    spec->declare = pub->declared = wg_descriptor_create(&spec->route, "");
    pub->declared->retention.retained = wg_flag(arguments, "retain");
    if (fields && pub->import.format == WG_FORMAT_LINES)
        return wg_fail(error, WG_INVALID, "--schema needs --format jsonl or csv");
    if (fields && wg_fields_parse_schema("Record", fields, &pub->declared->schema.type, error))
        return wg_error_wrap(error, WG_INVALID, "--schema");
    return WG_OK;
}

static wg_status_t open_input(pub_t *pub, const char *path, wg_error_t *error)
{
    if (path && strcmp(path, "-") != 0)
        pub->fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (pub->fd < 0 || fstat(pub->fd, &status) != 0)
        return wg_fail(error, WG_INVALID, "cannot open %s: %s", path ? path : "standard input",
                       strerror(errno));
    if (S_ISREG(status.st_mode))
        pub->total_bytes = (uint64_t)status.st_size;
    if (S_ISFIFO(status.st_mode))
        fcntl(pub->fd, F_SETPIPE_SZ, READ_BYTES);
    return WG_OK;
}

static void input_ready(void *context, unsigned events)
{
    (void)events;
    ((pub_t *)context)->readable = true;
}

/* The route may have existed before, so what was asked for is compared with what is. */
static wg_status_t begin(pub_t *pub, const wg_descriptor_t *found, wg_error_t *error)
{
    wg_route_text_t route = wg_route_short(&pub->spec.route);
    if (pub->declared->retention.retained && !found->retention.retained)
        return wg_fail(error, WG_CONFLICT,
                       "%s exists on %s and is not retained; drop --retain, "
                       "or retain it in the deployment file",
                       route.text, found->identity.node);
    if (pub->declared->schema.type &&
        !wg_schema_equal(pub->declared->schema.type, found->schema.type))
        return wg_fail(error, WG_CONFLICT,
                       "%s exists with another schema; see `wiregraph describe`", route.text);
    /* After a typo, the records would go nowhere and nothing would show it. */
    if (wg_publication_state(pub->publication)->created && !found->retention.retained)
        wg_warn("no node had the route %s; it is declared now, and not retained", route.text);
    pub->import.schema = found->schema.type;
    WG_TRY(wg_importer_create(&pub->import, &pub->importer, error));
    pub->readable =
        !wg_watch_start(&pub->watch, &pub->client.poller, pub->fd, WG_READABLE, input_ready, pub);
    wg_progress_start(&pub->progress, isatty(pub->fd) ? NULL : "published",
                      pub->client.poller.loop.now_ns);
    return WG_OK;
}

static void flush(pub_t *pub)
{
    wg_batch_t *batch = wg_builder_finish(&pub->builder);
    if (!batch)
        return;
    if (pub->spec.route.plane == WG_PLANE_WRITE)
        batch->ingest_ns = pub->given_ns;
    wg_publication_write(pub->publication, batch);
}

static void publish_rows(pub_t *pub)
{
    wg_bytes_t rest = wg_buffer_bytes(&pub->input);
    wg_record_t record = wg_record(wg_bytes(NULL, 0));
    wg_error_t fault;
    for (;;) {
        wg_import_result_t result =
            wg_importer_next(pub->importer, &rest, pub->ended, &record.payload, &fault);
        if (result == WG_IMPORT_RECORD) {
            wg_builder_add(&pub->builder, &record);
            if (wg_builder_full(&pub->builder))
                flush(pub);
        } else if (result == WG_IMPORT_BAD_ROW && pub->skip_bad) {
            note(pub, fault.message);
            pub->bad_rows++;
        } else {
            if (result != WG_IMPORT_MORE) {
                pub->bad_input = fault;
                pub->ended = true;
            }
            break;
        }
    }
    flush(pub);
    wg_buffer_consume(&pub->input, pub->input.size - rest.size);
}

static void read_input(pub_t *pub)
{
    ssize_t got = read(pub->fd, wg_buffer_reserve(&pub->input, READ_BYTES), READ_BYTES);
    pub->readable = !pub->watch.poller;
    if (got >= 0) {
        pub->input.size += (size_t)got;
        pub->read_bytes += (size_t)got;
        pub->ended = got == 0;
        publish_rows(pub);
    } else if (errno != EINTR && errno != EAGAIN) {
        wg_fail(&pub->bad_input, WG_IO, "cannot read the input: %s", strerror(errno));
        pub->ended = true;
    }
}

/* An owner that has answered may be waiting itself, for its disk, a copy or a subscriber. */
static void say_waiting(pub_t *pub)
{
    wg_progress_clear(&pub->progress);
    wg_warn("waiting for the owner of %s%s", wg_route_short(&pub->spec.route).text,
            pub->importer ? " to acknowledge; `wiregraph why` names the cause" : "");
    pub->said_waiting = true;
}

/* A command that lies unread in a pipe grows old too. Only one that ends a wait for input is new.
 */
static wg_status_t wait_for_work(pub_t *pub, int64_t deadline_ns, wg_error_t *error)
{
    bool wants_input = !pub->ended && wg_publication_has_room(pub->publication);
    wg_watch_change(&pub->watch, wants_input ? WG_READABLE : 0);
    bool empty = pub->spec.route.plane == WG_PLANE_WRITE &&
                 poll(&(struct pollfd){pub->fd, POLLIN}, 1, 0) == 0;
    if (empty)
        pub->given_ns = pub->client.poller.loop.now_ns;
    WG_TRY(wg_client_step(&pub->client, wants_input && pub->readable ? 0 : deadline_ns, error));
    if (empty && wants_input && pub->watch.poller)
        pub->given_ns = pub->client.poller.loop.now_ns;
    return WG_OK;
}

static wg_status_t publish(pub_t *pub, wg_error_t *error)
{
    const wg_loop_t *loop = &pub->client.poller.loop;
    int64_t moved_ns = loop->now_ns;
    for (uint64_t settled = 0;;) {
        const wg_write_state_t *state = wg_publication_state(pub->publication);
        if (state->failed)
            return wg_fail(error, state->error.status, "%s", state->error.message);
        if (pub->client.interrupted)
            return wg_fail(error, WG_INCOMPLETE, "interrupted");
        if (state->descriptor && !pub->importer)
            WG_TRY(begin(pub, state->descriptor, error));
        if (pub->readable && !pub->ended && wg_publication_has_room(pub->publication))
            read_input(pub);
        state = wg_publication_state(pub->publication);
        bool waiting = !pub->importer || state->settled != state->written;
        if (pub->ended && !waiting)
            return WG_OK;
        if (!waiting || state->settled != settled)
            moved_ns = loop->now_ns;
        settled = state->settled;
        if (pub->timeout_ns && loop->now_ns - moved_ns >= pub->timeout_ns)
            return wg_fail(error, WG_TIMEOUT, "nothing was acknowledged for %s",
                           wg_duration_text(pub->timeout_ns).text);
        if (!pub->said_waiting && loop->now_ns - moved_ns >= WG_WAITING_NOTE_NS)
            say_waiting(pub);
        wg_progress_show(&pub->progress, loop->now_ns, settled, pub->read_bytes,
                         pub->total_bytes ? (double)pub->read_bytes / (double)pub->total_bytes
                                          : -1);
        WG_TRY(wait_for_work(pub, waiting ? loop->now_ns + WG_MS(250) : WG_NEVER, error));
        if (!waiting)
            moved_ns = loop->now_ns;
    }
}

static wg_status_t connect_and_publish(pub_t *pub, const wg_arguments_t *arguments,
                                       wg_error_t *error)
{
    WG_TRY(wg_client_open(&pub->client, arguments, error));
    wg_client_catch_signals(&pub->client);
    pub->publication = wg_publication_open(pub->client.channel, &pub->spec);
    wg_status_t status = publish(pub, error);
    wg_progress_clear(&pub->progress);
    uint64_t settled = wg_publication_state(pub->publication)->settled;
    if (status == WG_OK && pub->bad_input.status != WG_OK)
        status = wg_fail(error, pub->bad_input.status, "%s", pub->bad_input.message);
    if (status == WG_OK && pub->bad_rows)
        status = wg_fail(error, WG_INCOMPLETE, "bad rows skipped: %" PRIu64, pub->bad_rows);
    if (status != WG_OK && (pub->importer || pub->client.interrupted))
        wg_fail(error, status, "%s (records published: %" PRIu64 ")", error->message, settled);
    wg_watch_stop(&pub->watch);
    wg_publication_close(pub->publication);
    wg_client_close(&pub->client);
    return status;
}

static wg_status_t prepare_and_publish(pub_t *pub, const wg_arguments_t *arguments,
                                       wg_error_t *error)
{
    WG_TRY(read_format(pub, arguments, error));
    WG_TRY(read_route(pub, arguments, error));
    WG_TRY(wg_option_duration(arguments, "timeout", &pub->timeout_ns, error));
    WG_TRY(open_input(pub, wg_operand(arguments, 1), error));
    return connect_and_publish(pub, arguments, error);
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    pub_t pub = {.fd = STDIN_FILENO, .given_ns = wg_monotonic_ns()};
    wg_status_t status = prepare_and_publish(&pub, arguments, error);
    if (pub.fd > STDIN_FILENO)
        close(pub.fd);
    wg_importer_destroy(pub.importer);
    wg_builder_free(&pub.builder);
    wg_buffer_free(&pub.input);
    wg_descriptor_release(pub.declared);
    return status;
}

static const wg_option_t options[] = {
    {"format", "FORMAT", "lines (the default), jsonl or csv"},
    {"retain", NULL, "Keep the history of a route that this declares"},
    {"schema", "FIELDS", "Fields of a route that this declares, as t:f64,x:f32"},
    {"map", "COLUMN=FIELD", "Fill a field from a column or key of another name", true},
    {"partial", NULL, "Take a missing value as zero"},
    {"skip-bad", NULL, "Report a bad row and carry on; exits with 3"},
    {"separator", "CHARACTER", "Of CSV cells, if not comma, semicolon, tab or bar"},
    {"decimal", "MARK", "point or comma, where CSV numbers leave it in doubt"},
    {"name", "NAME", "The producer's name in envelopes and traces"},
    {"timeout", "DURATION", "Give up when nothing is acknowledged for so long"},
    {0},
};

const wg_command_t wg_pub_command = {
    .name = "pub",
    .summary = "Publish standard input or a file to a route",
    .operands = "ROUTE [FILE]",
    .min_operands = 1,
    .max_operands = 2,
    .details = "An unknown route is declared on this node. Exits with 0 only when every record is\n"
               "acknowledged, durably if the route is retained. Waits while the node restarts.",
    .example = "wiregraph pub read.raw.mast.ais.sentence --retain < ais.nmea\n"
               "wiregraph pub read.raw.imu.gyro.sample imu.csv --format csv \\\n"
               "    --schema t:f64,x:f64 --map 'Time (s)=t' --map 'Gyroscope X (deg/s)=x'",
    .options = options,
    .client = true,
    .run = run,
};
