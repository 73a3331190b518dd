/* Errors and invariants. */
#pragma once

#include <wiregraph/status.h>

#define WG_PRINTF(at) __attribute__((format(printf, (at), (at) + 1)))
#define WG_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define WG_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WG_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Checked in releases too. For bugs, never for input. */
#define WG_ASSERT(condition) ((condition) ? (void)0 : wg_panic(__FILE__, __LINE__, #condition))

/* Returns the status of `call` from the enclosing function unless it is WG_OK. */
#define WG_TRY(call)                                                                               \
    do {                                                                                           \
        wg_status_t tried_ = (call);                                                               \
        if (tried_ != WG_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

_Noreturn void wg_panic(const char *file, int line, const char *what);

/* Fills `error`, which may be NULL, and returns `status`. */
wg_status_t wg_fail(wg_error_t *error, wg_status_t status, const char *format, ...) WG_PRINTF(3);

/* Puts "context: " before the message and returns `status`. */
wg_status_t wg_error_wrap(wg_error_t *error, wg_status_t status, const char *format, ...)
    WG_PRINTF(3);
