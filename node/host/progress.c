#include "node/host/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

void wg_progress_start(wg_progress_t *progress, const char *verb, int64_t now_ns)
{
    *progress = (wg_progress_t){.verb = isatty(STDERR_FILENO) ? verb : NULL,
                                .started_ns = now_ns,
                                .due_ns = now_ns + WG_SECONDS(1)};
}

void wg_progress_show(wg_progress_t *progress, int64_t now_ns, uint64_t records, uint64_t bytes,
                      double share)
{
    if (!progress->verb || now_ns < progress->due_ns)
        return;
    progress->due_ns = now_ns + WG_MS(200);
    progress->shown = true;
    char percent[16] = "";
    if (share >= 0)
        snprintf(percent, sizeof percent, " (%.0f%%)", WG_MIN(share, 1) * 100);
    fprintf(stderr, "\r%s %" PRIu64 " records, %s%s, %.0f a second\033[K", progress->verb, records,
            wg_size_text(bytes).text, percent,
            (double)records * 1e9 / (double)(now_ns - progress->started_ns));
}

void wg_progress_clear(wg_progress_t *progress)
{
    if (progress->shown)
        fputs("\r\033[K", stderr);
    progress->shown = false;
}
