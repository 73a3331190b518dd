/* The least that speaks the NATS protocol: one thread and 64 KiB writes. It outruns libnats. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client.h"

enum { WRITE_BYTES = 64 << 10, BUFFER_BYTES = 8 << 20, UNACKNOWLEDGED_MAX = 8192 };

const size_t client_window_bytes = 16 << 20;

static int fd;
static char out[BUFFER_BYTES], in[BUFFER_BYTES], head[128];
static size_t out_size, in_size, head_size, unacknowledged;
static const char *subject;
static bool acknowledged;
static on_record_t *deliver;

static void put(const void *data, size_t size)
{
    memcpy(out + out_size, data, size);
    out_size += size;
}

void client_flush(void)
{
    for (size_t sent = 0; sent < out_size;) {
        ssize_t count = write(fd, out + sent, out_size - sent);
        if (count < 0)
            die("writing to NATS", strerror(errno));
        sent += (size_t)count;
    }
    out_size = 0;
}

static void on_ack(const uint8_t *data, size_t size)
{
    if (!memmem(data, size, "\"seq\"", 5) || memmem(data, size, "\"error\"", 7))
        die("JetStream", "refused a record");
    unacknowledged--;
}

void client_open(const char *address, const char *publishes, const char *reads, bool durable,
                 on_record_t *on_record)
{
    struct sockaddr_in server = {.sin_family = AF_INET,
                                 .sin_port = htons(strtol(strchr(address, ':') + 1, NULL, 10)),
                                 .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&server, sizeof server) != 0)
        die(address, strerror(errno));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    subject = publishes;
    acknowledged = durable;
    deliver = durable ? on_ack : on_record;
    reads = durable ? "acks" : reads;
    out_size = (size_t)sprintf(out, "CONNECT {\"verbose\":false,\"pedantic\":false}\r\n");
    if (reads)
        out_size += (size_t)sprintf(out + out_size, "SUB %s 1\r\n", reads);
    client_flush();
}

void client_publish(const uint8_t *data, size_t size)
{
    if (!head_size)
        head_size = (size_t)snprintf(head, sizeof head, "PUB %s %s%zu\r\n", subject,
                                     acknowledged ? "acks " : "", size);
    put(head, head_size);
    put(data, size);
    put("\r\n", 2);
    unacknowledged += acknowledged;
    if (out_size < WRITE_BYTES)
        return;
    client_flush();
    while (unacknowledged > UNACKNOWLEDGED_MAX)
        client_receive();
}

void client_settle(void)
{
    client_flush();
    while (unacknowledged)
        client_receive();
}

/* Returns where the next line begins, or NULL if this one's message is incomplete. */
static const char *take_line(const char *line, const char *end)
{
    const char *newline = memchr(line, '\n', (size_t)(end - line));
    if (!newline)
        return NULL;
    if (line[0] == '-')
        die("NATS", "reported an error");
    if (memcmp(line, "PING", 4) == 0) {
        put("PONG\r\n", 6);
        client_flush();
    }
    if (line[0] != 'M')
        return newline + 1;
    size_t size = 0;
    const char *digit = newline - 1;
    for (size_t scale = 1; *--digit != ' '; scale *= 10)
        size += (size_t)(*digit - '0') * scale;
    if ((size_t)(end - newline) < size + 3)
        return NULL;
    deliver((const uint8_t *)newline + 1, size);
    return newline + size + 3;
}

void client_receive(void)
{
    ssize_t count = recv(fd, in + in_size, sizeof in - in_size, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) {
        poll(&(struct pollfd){fd, POLLIN}, 1, 100);
        return;
    }
    if (count <= 0)
        die("reading from NATS", "the connection has closed");
    const char *at = in, *end = in + in_size + count;
    for (const char *next; (next = take_line(at, end));)
        at = next;
    in_size = (size_t)(end - at);
    if (at != in)
        memmove(in, at, in_size);
}
