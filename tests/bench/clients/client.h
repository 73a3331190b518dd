/* What the benchmark driver asks of each system. A process has one connection. Any failure
 * ends the process, through `die`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void on_record_t(const uint8_t *data, size_t size);

/* Topics are single words; either may be NULL. With `durable`, publishing goes to a store,
 * and reading begins at its first record. `on_record` may be called from another thread. */
void client_open(const char *address, const char *publishes, const char *reads, bool durable,
                 on_record_t *on_record);
/* One call per record. */
void client_publish(const uint8_t *data, size_t size);
/* Sends what is buffered. */
void client_flush(void);
/* Waits until every record is acknowledged as stored. */
void client_settle(void);
/* Passes on the records that have come, waiting up to 100 ms for some. */
void client_receive(void);

/* How far the driver may run ahead of a reader, where the system would drop a slow one or queue
 * without bound; otherwise 0. */
extern const size_t client_window_bytes;

_Noreturn void die(const char *what, const char *why);
