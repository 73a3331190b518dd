/* Measures one system, through client.h, and prints the figures.
 *
 *   MODE FROM TO TOPIC SIZE COUNT [READERS [SECONDS]]
 *
 *   stream   records per second, each checked by every reader; then how many there were
 *   paced    COUNT records spread over SECONDS: the median and 99th percentile of their delay, in
 *            microseconds from when each was due, so that a stall counts against all it holds up
 *   echo     the median round trip, in microseconds
 *   store    records per second acknowledged as stored, after one that is not timed
 *   replay   records per second read back from TO and checked, of those that `store` wrote
 *
 * With SECONDS, `stream` and `echo` stop sending after that long, even short of COUNT.
 * A record is its number and then that number's low byte, repeated. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "client.h"

#define PROBE UINT64_MAX /* Sent until the readers have all heard one. */
enum { READERS_MAX = 128, SAMPLES_MAX = 1 << 16, PATIENCE_S = 120 };

static struct {
    _Atomic uint64_t probed;
    _Atomic uint64_t count; /* Lowered, before the last record is sent, if time runs out. */
    _Atomic double start_s;
    double delays_s[SAMPLES_MAX];
    struct {
        _Alignas(64) _Atomic uint64_t count;
    } received[READERS_MAX];
} * shared;

static const char *from, *to, *topic;
static size_t record_size, readers = 1, reader_index;
static uint64_t record_count, received;
static uint64_t sample_every; /* 0 unless delays are measured. */
static double seconds;
static bool probed, echoing, exits_at_end;
static uint8_t *record;

void die(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    _exit(1);
}

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double due_s(uint64_t number)
{
    return shared->start_s + seconds * (double)number / (double)record_count;
}

static bool out_of_time(void)
{
    return seconds > 0 && now_s() - shared->start_s > seconds;
}

static void publish(uint64_t number)
{
    memcpy(record, &number, sizeof number);
    memset(record + sizeof number, (uint8_t)number, record_size - sizeof number);
    client_publish(record, record_size);
}

static void on_record(const uint8_t *data, size_t size)
{
    uint64_t number;
    if (size != record_size)
        die("a record", "has the wrong size");
    memcpy(&number, data, sizeof number);
    if (echoing) {
        client_publish(data, size);
        client_flush();
    }
    if (number == PROBE) {
        shared->probed += !probed && !echoing;
        probed = true;
        return;
    }
    const uint8_t *fill = data + sizeof number;
    if (number != received || fill[0] != (uint8_t)number ||
        memcmp(fill, fill + 1, size - sizeof number - 1) != 0)
        die("a record", "is missing, repeated or changed");
    if (sample_every && number % sample_every == 0)
        shared->delays_s[number / sample_every] = now_s() - due_s(number);
    atomic_store_explicit(&shared->received[reader_index].count, ++received, memory_order_relaxed);
    if (exits_at_end && received == shared->count)
        _exit(0);
}

static void start_reader(const char *answers)
{
    pid_t child = fork();
    if (child < 0)
        die("a reader", "cannot be started");
    if (child)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    echoing = answers;
    exits_at_end = !echoing;
    client_open(to, answers, topic, false, on_record);
    for (;;)
        client_receive();
}

static void await_readers(bool listening)
{
    while (shared->probed < readers) {
        publish(PROBE);
        client_flush();
        if (listening)
            client_receive();
        else
            usleep((useconds_t)(9 + readers) * 1000); /* Or probes pile up in a slow system. */
    }
    shared->start_s = now_s();
}

static void begin_stream(void)
{
    for (reader_index = 0; reader_index < readers; reader_index++)
        start_reader(NULL);
    client_open(from, topic, NULL, false, NULL);
    await_readers(false);
}

static void end_stream(void)
{
    client_settle();
    for (size_t i = 0; i < readers; i++) {
        int status;
        if (wait(&status) < 0 || status)
            die("a reader", "failed");
    }
}

/* Many readers share the window, down to a sixteenth each, or it would take minutes to drain. */
static void keep_window(uint64_t sent)
{
    size_t window = client_window_bytes / (readers < 16 ? readers : 16);
    for (size_t i = 0; window && i < readers; i++) {
        while ((sent - shared->received[i].count) * (record_size + 32) > window) {
            if (waitpid(-1, NULL, WNOHANG) > 0)
                die("a reader", "failed");
            client_flush();
            usleep(200);
        }
    }
}

static void stream(void)
{
    begin_stream();
    uint64_t stride = (64 << 10) / record_size + 1, count = record_count;
    for (uint64_t number = 0, look_at = 0; number < count; number++) {
        if (number == look_at) {
            look_at += stride;
            keep_window(number);
            if (out_of_time())
                shared->count = count = number + 1;
        }
        publish(number);
    }
    end_stream();
    printf("%f %f\n", (double)count / (now_s() - shared->start_s), (double)count);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double percentile_us(size_t samples, size_t percent)
{
    qsort(shared->delays_s, samples, sizeof *shared->delays_s, compare);
    return shared->delays_s[samples * percent / 100] * 1e6;
}

static void paced(void)
{
    if (seconds <= 0 || readers != 1)
        die("usage", "paced takes one reader, and SECONDS");
    sample_every = record_count / SAMPLES_MAX + 1;
    begin_stream();
    for (uint64_t number = 0; number < record_count;) {
        keep_window(number);
        double due = (now_s() - shared->start_s) / seconds * (double)record_count;
        while (number < record_count && (double)number <= due)
            publish(number++);
        client_flush();
        double early_s = due_s(number) - now_s();
        if (early_s > -1e-4) /* Otherwise it is behind, and carries straight on. */
            usleep(early_s > 1e-4 ? (useconds_t)(early_s * 1e6) : 100);
    }
    end_stream();
    size_t samples = (record_count - 1) / sample_every + 1;
    printf("%f %f\n", percentile_us(samples, 50), percentile_us(samples, 99));
}

static void echo(void)
{
    char answers[64];
    snprintf(answers, sizeof answers, "%s_back", topic);
    start_reader(answers);
    reader_index = 1;
    client_open(from, topic, answers, false, on_record);
    await_readers(true);
    size_t trips = 0;
    do {
        double start_s = now_s();
        publish(trips);
        client_flush();
        while (shared->received[reader_index].count <= trips)
            client_receive();
        shared->delays_s[trips++] = now_s() - start_s;
        if (trips == 1) /* It waited behind the probes, which must not use up the time. */
            shared->start_s = now_s();
    } while (trips < record_count && trips < SAMPLES_MAX && !out_of_time());
    printf("%f\n", percentile_us(trips, 50));
}

static void store(void)
{
    client_open(from, topic, NULL, true, NULL);
    publish(0);
    client_settle();
    double start_s = now_s();
    for (uint64_t number = 1; number <= record_count; number++)
        publish(number);
    client_settle();
    printf("%f\n", (double)record_count / (now_s() - start_s));
}

static void replay(void)
{
    double start_s = now_s();
    client_open(to, NULL, topic, true, on_record);
    while (received <= record_count)
        client_receive();
    printf("%f\n", (double)received / (now_s() - start_s));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"stream", stream}, {"paced", paced}, {"echo", echo}, {"store", store}, {"replay", replay}};
    if (argc < 7)
        die("usage", "MODE FROM TO TOPIC SIZE COUNT [READERS [SECONDS]]");
    from = argv[2];
    to = argv[3];
    topic = argv[4];
    record_size = strtoull(argv[5], NULL, 10);
    record_count = strtoull(argv[6], NULL, 10);
    readers = argc > 7 ? strtoull(argv[7], NULL, 10) : 1;
    seconds = argc > 8 ? strtod(argv[8], NULL) : 0;
    if (record_size < 16 || !record_count || !readers || readers > READERS_MAX)
        die("usage", "records of 16 bytes or more, and 1 to 128 readers");
    record = malloc(record_size);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    shared->count = record_count;
    alarm(PATIENCE_S);
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            fflush(stdout);
            _exit(0); /* The connections are left to the kernel. */
        }
    }
    die(argv[1], "is not a mode");
}
