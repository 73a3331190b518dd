/* Measures one system, through client.h, and prints one figure.
 *
 *   stream FROM TO TOPIC SIZE COUNT [READERS]   records per second, each checked by every reader
 *   store AT AT TOPIC SIZE COUNT                records per second acknowledged as stored
 *   echo FROM TO TOPIC SIZE COUNT               the median round trip, in microseconds
 *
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
enum { READERS_MAX = 128, WINDOW_BYTES = 16 << 20, PATIENCE_S = 300 };

static struct {
    _Atomic uint64_t probed;
    struct {
        _Alignas(64) _Atomic uint64_t count;
    } received[READERS_MAX];
} * shared;

static size_t record_size, readers = 1, reader_index;
static uint64_t record_count, received;
static bool probed, echoing;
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
    atomic_store_explicit(&shared->received[reader_index].count, ++received, memory_order_relaxed);
}

static void start_reader(const char *address, const char *topic, const char *answers)
{
    if (fork())
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    echoing = answers;
    client_open(address, answers, topic, false, on_record);
    while (received < record_count || echoing)
        client_receive();
    _exit(0);
}

static void await_readers(bool listening)
{
    while (shared->probed < readers) {
        publish(PROBE);
        client_flush();
        if (listening)
            client_receive();
        else
            usleep(10000);
    }
}

static void keep_window(uint64_t sent)
{
    for (size_t i = 0; i < readers; i++) {
        while ((sent - shared->received[i].count) * (record_size + 32) > WINDOW_BYTES) {
            client_flush();
            usleep(200);
        }
    }
}

static double stream(const char *from, const char *to, const char *topic)
{
    for (reader_index = 0; reader_index < readers; reader_index++)
        start_reader(to, topic, NULL);
    client_open(from, topic, NULL, false, NULL);
    await_readers(false);
    double start_s = now_s();
    uint64_t stride = WINDOW_BYTES / 16 / record_size + 1;
    for (uint64_t number = 0; number < record_count; number++) {
        if (client_needs_window && number % stride == 0)
            keep_window(number);
        publish(number);
    }
    client_settle();
    for (size_t i = 0; i < readers; i++) {
        int status;
        if (wait(&status) < 0 || status)
            die("a reader", "failed");
    }
    return (double)record_count / (now_s() - start_s);
}

static double store(const char *at, const char *topic)
{
    client_open(at, topic, NULL, true, NULL);
    publish(0);
    client_settle();
    double start_s = now_s();
    for (uint64_t number = 1; number <= record_count; number++)
        publish(number);
    client_settle();
    return (double)record_count / (now_s() - start_s);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double echo(const char *from, const char *to, const char *topic)
{
    char answers[64];
    snprintf(answers, sizeof answers, "%s_back", topic);
    start_reader(to, topic, answers);
    reader_index = 1;
    client_open(from, topic, answers, false, on_record);
    await_readers(true);
    double *trips = calloc(record_count, sizeof *trips);
    for (uint64_t number = 0; number < record_count; number++) {
        double start_s = now_s();
        publish(number);
        client_flush();
        while (received <= number)
            client_receive();
        trips[number] = now_s() - start_s;
    }
    qsort(trips, record_count, sizeof *trips, compare);
    double median_us = trips[record_count / 2] * 1e6;
    free(trips);
    return median_us;
}

int main(int argc, char **argv)
{
    if (argc < 7)
        die("usage", "MODE FROM TO TOPIC SIZE COUNT [READERS]");
    record_size = strtoull(argv[5], NULL, 10);
    record_count = strtoull(argv[6], NULL, 10);
    readers = argc > 7 ? strtoull(argv[7], NULL, 10) : 1;
    if (record_size < 16 || !record_count || !readers || readers > READERS_MAX)
        die("usage", "records of 16 bytes or more, and 1 to 128 readers");
    record = malloc(record_size);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    alarm(PATIENCE_S);
    double figure = strcmp(argv[1], "stream") == 0  ? stream(argv[2], argv[3], argv[4])
                    : strcmp(argv[1], "store") == 0 ? store(argv[2], argv[4])
                                                    : echo(argv[2], argv[3], argv[4]);
    printf("%f\n", figure);
    fflush(stdout);
    _exit(0); /* The connections are left to the kernel. */
}
