#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/text.h"
#include "node/format/escape.h"
#include "node/host/load.h"
#include "sim/outcome.h"

enum { TIMELINE_LINES = 40, SHRINK_RUNS = 200 };
/* Shrinking may simulate this much in all, so a long scenario gets fewer tries. */
#define SHRINK_NODE_SECONDS 2000000

static const char usage[] =
    "Runs a deployment file under virtual time and faults, and checks every record.\n\n"
    "Usage: wiregraph-sim SCENARIO [OPTION]...\n\n"
    "  --seed N         the first seed (default 1)\n"
    "  --seeds COUNT    how many seeds to run (default 1)\n"
    "  --duration TIME  how long the workload and the faults last, such as 7d\n"
    "  --faults LIST    keep only these of the seed's faults, such as 0,3-5 or none\n"
    "  --report FILE    write an HTML page of the first failure, or else of the last seed\n"
    "  --timeline       print each run's timeline on standard error\n"
    "  --no-shrink      do not look for the fewest faults that give a failure\n"
    "  --help, --version\n\n"
    "SCENARIO is any deployment file; a `scenario:` section sets the workload, the faults and\n"
    "the expectations. Prints one JSON line per seed. Exits with 1 if any failed.\n\n"
    "Example:\n  wiregraph-sim sim/scenarios/raft.yaml --seeds 200\n\nFaults:";

typedef struct {
    const char *program, *path, *duration, *faults, *report;
    uint64_t seed, seeds;
    bool timeline, no_shrink;
} options_t;

/* What a run that aborts leaves on standard error. A signal handler can reach nothing else. */
static char last_words[1024];

static void on_abort(int signal_number)
{
    ssize_t written = write(STDERR_FILENO, last_words, strlen(last_words));
    (void)written;
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void put_word(wg_buffer_t *out, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    if (!word[strspn(word, plain)]) {
        wg_buffer_printf(out, "%s", word);
        return;
    }
    wg_buffer_byte(out, '\'');
    for (; *word; word++)
        wg_buffer_printf(out, *word == '\'' ? "'\\%c'" : "%c", *word);
    wg_buffer_byte(out, '\'');
}

static void put_command(const options_t *options, uint64_t seed, const bool *keep, size_t count,
                        wg_buffer_t *out)
{
    put_word(out, options->program);
    wg_buffer_byte(out, ' ');
    put_word(out, options->path);
    wg_buffer_printf(out, " --seed %" PRIu64, seed);
    if (options->duration) {
        wg_buffer_printf(out, " --duration ");
        put_word(out, options->duration);
    }
    if (memchr(keep, false, count)) {
        const char *separator = " --faults ";
        for (size_t first = 0, last; first < count; first = last + 1) {
            for (last = first; keep[first] && last + 1 < count && keep[last + 1];)
                last++;
            if (!keep[first])
                continue;
            wg_buffer_printf(out, "%s%zu", separator, first);
            if (last > first)
                wg_buffer_printf(out, "-%zu", last);
            separator = ",";
        }
        wg_buffer_printf(out, "%s", *separator == ',' ? "" : " --faults none");
    }
    wg_buffer_byte(out, '\n');
}

static bool take_number(const char **text, uint64_t *number)
{
    if (**text < '0' || **text > '9')
        return false;
    char *end;
    errno = 0;
    *number = strtoull(*text, &end, 10);
    *text = end;
    return !errno;
}

static wg_status_t select_faults(const char *list, bool *keep, size_t count, wg_error_t *error)
{
    memset(keep, !list, count);
    if (!list || strcmp(list, "none") == 0)
        return WG_OK;
    for (uint64_t first, last; take_number(&list, &first); list++) {
        last = first;
        if (*list == '-' && (list++, !take_number(&list, &last)))
            break;
        if (last < first || last >= count || (*list && *list != ','))
            break;
        memset(keep + first, true, (size_t)(last - first + 1));
        if (!*list)
            return WG_OK;
    }
    return wg_fail(error, WG_INVALID,
                   "--faults takes 'none', or numbers and ranges below %zu, such as 0,3-5", count);
}

static void flush(wg_buffer_t *text, FILE *file)
{
    fputs(wg_buffer_text(text), file);
    fflush(file);
    wg_buffer_free(text);
}

static void explain(const options_t *options, const wg_scenario_t *scenario, uint64_t seed,
                    const wg_faults_t *faults, bool *keep, const wg_sim_outcome_t *outcome,
                    bool in_full)
{
    wg_buffer_t text = {0};
    wg_buffer_printf(&text, "seed %" PRIu64 " failed the %s checker: ", seed, outcome->checker);
    wg_escape_terminal(wg_text(outcome->failure), &text);
    wg_buffer_printf(&text, "\nRepeat it with: ");
    put_command(options, seed, keep, faults->count, &text);
    if (!in_full || options->no_shrink || !faults->count) {
        wg_outcome_timeline(outcome, in_full && !options->timeline ? TIMELINE_LINES : 0, &text);
        flush(&text, stderr);
        return;
    }
    flush(&text, stderr);
    uint64_t cost = (uint64_t)(outcome->ended_ns / WG_SECONDS(1) + 1) * scenario->nodes.count;
    wg_shrink(scenario, seed, faults, keep, outcome->checker,
              (size_t)WG_MIN(SHRINK_RUNS, 2 + SHRINK_NODE_SECONDS / cost / scenario->nodes.count));
    size_t kept = 0;
    for (size_t i = 0; i < faults->count; i++)
        kept += keep[i];
    wg_buffer_printf(&text, "It still fails with %zu of its %zu faults: ", kept, faults->count);
    put_command(options, seed, keep, faults->count, &text);
    for (size_t i = 0; i < faults->count && kept <= TIMELINE_LINES; i++) {
        if (!keep[i])
            continue;
        wg_buffer_printf(&text, "  - ");
        wg_fault_format(scenario, &faults->items[i], &text);
        wg_buffer_byte(&text, '\n');
    }
    wg_sim_outcome_t *shrunk = WG_NEW(wg_sim_outcome_t);
    wg_simulate(scenario, seed, faults, keep, shrunk);
    wg_buffer_printf(&text, "The end of that run:\n");
    wg_outcome_timeline(shrunk, TIMELINE_LINES, &text);
    wg_outcome_clear(shrunk);
    free(shrunk);
    flush(&text, stderr);
}

static wg_status_t write_report(const char *path, const wg_scenario_t *scenario, uint64_t seed,
                                const wg_sim_outcome_t *outcome, wg_error_t *error)
{
    wg_buffer_t page = {0};
    wg_outcome_page(scenario, seed, outcome, &page);
    FILE *file = fopen(path, "w");
    bool written = file && fwrite(page.data, 1, page.size, file) == page.size;
    if (file && fclose(file) != 0)
        written = false;
    wg_buffer_free(&page);
    return written ? WG_OK : wg_fail(error, WG_IO, "cannot write %s: %s", path, strerror(errno));
}

static wg_status_t run_seed(const options_t *options, const wg_scenario_t *scenario, uint64_t seed,
                            uint64_t *failures, wg_error_t *error)
{
    wg_faults_t faults = {0};
    wg_faults_plan(scenario, seed, &faults);
    bool *keep = wg_alloc(faults.count + 1), first = !*failures;
    wg_sim_outcome_t *outcome = WG_NEW(wg_sim_outcome_t);
    outcome->detailed = options->report && first;
    wg_status_t status = select_faults(options->faults, keep, faults.count, error);
    if (status == WG_OK) {
        wg_buffer_t text = {0};
        wg_buffer_printf(&text, "The run aborted. Repeat it with: ");
        put_command(options, seed, keep, faults.count, &text);
        WG_SET_TEXT(last_words, wg_buffer_text(&text));
        text.size = 0;
        wg_simulate(scenario, seed, &faults, keep, outcome);
        wg_outcome_timeline(outcome, options->timeline ? WG_TIMELINE_MAX : 0, &text);
        flush(&text, stderr);
        wg_outcome_json(outcome, seed, &text);
        flush(&text, stdout);
        if (outcome->detailed && (outcome->checker || seed - options->seed == options->seeds - 1))
            status = write_report(options->report, scenario, seed, outcome, error);
    }
    if (outcome->checker) {
        ++*failures;
        explain(options, scenario, seed, &faults, keep, outcome, first);
    }
    wg_outcome_clear(outcome);
    free(outcome);
    free(keep);
    wg_faults_clear(&faults);
    return status;
}

static void print_usage(void)
{
    fputs(usage, stdout);
    for (wg_fault_kind_t kind = 0; kind < WG_FAULT_KINDS; kind++)
        printf("%s%s", kind % 9 ? " " : "\n  ", wg_fault_name(kind));
    putchar('\n');
}

static wg_status_t read_count(const char *name, const char *text, uint64_t least, uint64_t *number,
                              wg_error_t *error)
{
    if (take_number(&text, number) && !*text && *number >= least)
        return WG_OK;
    return wg_fail(error, WG_INVALID, "--%s takes a whole number from %" PRIu64, name, least);
}

/* Leaves `path` NULL after --help or --version. */
static wg_status_t read_options(int argc, char **argv, options_t *options, wg_error_t *error)
{
    static const struct option known[] = {{"seed", 1, 0, 's'},      {"seeds", 1, 0, 'n'},
                                          {"duration", 1, 0, 'd'},  {"faults", 1, 0, 'f'},
                                          {"report", 1, 0, 'r'},    {"timeline", 0, 0, 't'},
                                          {"no-shrink", 0, 0, 'k'}, {"help", 0, 0, 'h'},
                                          {"version", 0, 0, 'v'},   {0}};
    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            WG_TRY(read_count("seed", optarg, 0, &options->seed, error));
            break;
        case 'n':
            WG_TRY(read_count("seeds", optarg, 1, &options->seeds, error));
            break;
        case 'd':
            options->duration = optarg;
            break;
        case 'f':
            options->faults = optarg;
            break;
        case 'r':
            options->report = optarg;
            break;
        case 't':
            options->timeline = true;
            break;
        case 'k':
            options->no_shrink = true;
            break;
        case 'h':
            print_usage();
            return WG_OK;
        case 'v':
            puts("wiregraph-sim " WG_VERSION);
            return WG_OK;
        default:
            return wg_fail(error, WG_INVALID, "%s %s; see --help", argv[optind - 1],
                           option == ':' ? "needs a value" : "is not an option");
        }
    }
    if (argc - optind != 1)
        return wg_fail(error, WG_INVALID, "give one scenario or deployment file; see --help");
    options->path = argv[optind];
    return WG_OK;
}

static wg_status_t run(const options_t *options, uint64_t *failures, wg_error_t *error)
{
    int64_t duration_ns = 0;
    if (options->duration)
        WG_TRY(wg_duration_parse(options->duration, &duration_ns, error));
    if (options->duration && (duration_ns < WG_SECONDS(1) || duration_ns > WG_DURATION_MAX_NS))
        return wg_fail(error, WG_INVALID, "--duration is from 1s to 366d");
    wg_scenario_t *scenario;
    WG_TRY(wg_scenario_load(options->path, wg_file_load, duration_ns, &scenario, error));
    signal(SIGABRT, on_abort);
    wg_status_t status = WG_OK;
    for (uint64_t i = 0; i < options->seeds && status == WG_OK; i++)
        status = run_seed(options, scenario, options->seed + i, failures, error);
    wg_scenario_destroy(scenario);
    return status;
}

int main(int argc, char **argv)
{
    options_t options = {.program = argv[0], .seed = 1, .seeds = 1};
    uint64_t failures = 0;
    wg_error_t error;
    wg_status_t status = read_options(argc, argv, &options, &error);
    if (status == WG_OK && options.path)
        status = run(&options, &failures, &error);
    if (status != WG_OK) {
        wg_buffer_t text = {0};
        wg_escape_terminal(wg_text(error.message), &text);
        wg_buffer_byte(&text, '\n');
        flush(&text, stderr);
        return status == WG_INVALID ? 2 : 1;
    }
    if (failures && options.seeds > 1)
        fprintf(stderr, "%" PRIu64 " of %" PRIu64 " seeds failed\n", failures, options.seeds);
    return failures || ferror(stdout);
}
