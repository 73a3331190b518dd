#include "core/base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void wg_panic(const char *file, int line, const char *what)
{
    fprintf(stderr, "wiregraph: %s:%d: broken invariant: %s\n", file, line, what);
    abort();
}

wg_status_t wg_fail(wg_error_t *error, wg_status_t status, const char *format, ...)
{
    if (!error)
        return status;
    /* Built aside, because an argument may be the old message. */
    wg_error_t next = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    *error = next;
    return status;
}

wg_status_t wg_error_wrap(wg_error_t *error, wg_status_t status, const char *format, ...)
{
    if (!error)
        return status;
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    return wg_fail(error, status, "%s: %s", context, error->message);
}
