/* Moves frames of 1 MiB out of this process, and prints bytes per second.
 *
 *   frames shm|socket COUNT         to a child process
 *   frames shm|socket COUNT PATH    to a node: its shared_memory device, or its Unix socket
 *
 * Each frame is written where the link wants it, with its number in every page. A child checks
 * every page. */
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wiregraph/shm.h>

#include "core/model/columns.h"
#include "links/channel.h"
#include "links/host/sockets.h"

enum { FRAME_BYTES = 1 << 20, PAGE_BYTES = 4096, RING_BYTES = 4 * FRAME_BYTES };

static uint8_t own_frame[FRAME_BYTES];
static wg_poller_t poller;

static void stamp(uint8_t *frame, uint32_t number)
{
    for (size_t at = 0; at < FRAME_BYTES; at += PAGE_BYTES)
        memcpy(frame + at, &number, sizeof number);
}

static void verify(const uint8_t *frame, uint32_t number)
{
    for (size_t at = 0; at < FRAME_BYTES; at += PAGE_BYTES)
        WG_ASSERT(memcmp(frame + at, &number, sizeof number) == 0);
}

/* Waits for the other side, and returns its next frame if it has sent one. */
static wg_bytes_t await_peer(wg_shm_t *shm)
{
    wg_bytes_t frame = {0};
    poll(&(struct pollfd){wg_shm_fd(shm), POLLIN}, 1, -1);
    wg_status_t status = wg_shm_receive(shm, &frame);
    WG_ASSERT(status == WG_OK || status == WG_UNAVAILABLE || !wg_shm_in_flight(shm));
    return frame;
}

static void send_shared(wg_shm_t *shm, uint32_t count)
{
    WG_ASSERT(shm);
    for (uint32_t number = 0; number < count; number++) {
        uint8_t *frame;
        while (!(frame = wg_shm_reserve(shm, FRAME_BYTES)))
            await_peer(shm);
        stamp(frame, number);
        WG_ASSERT(wg_shm_commit(shm, FRAME_BYTES));
    }
    while (wg_shm_in_flight(shm))
        await_peer(shm);
    wg_shm_close(shm);
}

static void receive_shared(wg_shm_t *shm, uint32_t count)
{
    for (uint32_t number = 0; number < count;) {
        wg_bytes_t frame = await_peer(shm);
        if (frame.size) {
            verify(frame.data, number++);
            wg_shm_release(shm);
        }
    }
}

static void use_socket(int fd, uint32_t count, bool receives)
{
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){RING_BYTES}, sizeof(int));
    for (uint32_t number = 0; number < count; number++) {
        if (!receives)
            stamp(own_frame, number);
        WG_ASSERT(FRAME_BYTES == (receives ? recv(fd, own_frame, FRAME_BYTES, MSG_WAITALL)
                                           : send(fd, own_frame, FRAME_BYTES, 0)));
        if (receives)
            verify(own_frame, number);
    }
}

static void to_child(bool shared, uint32_t count)
{
    int ends[2], status;
    WG_ASSERT(socketpair(AF_UNIX, shared ? SOCK_SEQPACKET : SOCK_STREAM, 0, ends) == 0);
    bool child = fork() == 0;
    close(ends[!child]);
    if (!shared)
        use_socket(ends[child], count, child);
    else
        (child ? receive_shared : send_shared)(wg_shm_attach(ends[child], RING_BYTES), count);
    if (child)
        _exit(0);
    WG_ASSERT(wait(&status) > 0 && status == 0);
}

static wg_pipe_t *dial(void *path)
{
    return wg_unix_dial(&poller, path);
}

static void publish(char *path, uint32_t count)
{
    wg_write_spec_t spec = {.producer = "bench"};
    WG_ASSERT(wg_poller_init(&poller, NULL) == WG_OK);
    WG_ASSERT(wg_route_parse("read.bulk.bench.frames.socket", &spec.route, NULL) == WG_OK);
    wg_publication_t *publication = wg_publication_open(
        wg_channel_create(&poller.loop, &(wg_channel_spec_t){.dial = dial, .context = path}),
        &spec);
    wg_record_t record = wg_record(WG_KEY(own_frame));
    for (uint32_t number = 0; wg_publication_state(publication)->settled < count;) {
        WG_ASSERT(!wg_publication_state(publication)->failed);
        if (number < count && wg_publication_has_room(publication)) {
            stamp(own_frame, number++);
            wg_publication_write(publication, wg_batch_of(&record));
            wg_poller_step(&poller, 0);
        } else {
            wg_poller_step(&poller, WG_NEVER);
        }
    }
}

int main(int argc, char **argv)
{
    WG_ASSERT(argc >= 3);
    bool shared = strcmp(argv[1], "shm") == 0;
    uint32_t count = (uint32_t)strtoul(argv[2], NULL, 10);
    wg_memory_tune();
    int64_t start_ns = wg_monotonic_ns();
    if (argc == 3)
        to_child(shared, count);
    else if (shared)
        send_shared(wg_shm_connect(argv[3], RING_BYTES), count);
    else
        publish(argv[3], count);
    printf("%.0f\n", (double)count * FRAME_BYTES * 1e9 / (double)(wg_monotonic_ns() - start_ns));
    return 0;
}
