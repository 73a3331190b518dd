#include "storage/pacer.h"

enum {
    BURST_COMMITS = 40,
    WORTHWHILE_BYTES = 48 << 10, /* A commit of this size is mostly data, and is not counted. */
    UNHELD_BYTES = 512 << 10,
    SCORE_WAITING = 3,
    SCORE_MAX = 12,
    /* Among many writers, some answer a commit by chance. Only the first of them may cut a hold
     * short, since the others' commits are then no longer recent. */
    RECENT_COMMITS = 2,
};

#define ANSWER_NS WG_MS(10)
#define PROBE_NS WG_SECONDS(1)

void wg_pacer_init(wg_pacer_t *pacer, int64_t now_ns)
{
    *pacer = (wg_pacer_t){.budget_ns = now_ns - BURST_COMMITS * WG_HOLD_NS};
}

/* A waiting writer answers each of its commits soon and is then silent. One that is merely fast
 * looks the same until a group is held, when it goes on writing. */
void wg_pacer_note(wg_pacer_t *pacer, wg_cadence_t *writer, uint64_t mark, int64_t now_ns)
{
    bool idle = writer->mark <= pacer->synced_mark;
    if (idle)
        writer->synced_ns = writer->mark && pacer->synced_mark - writer->mark < WG_PACER_MEMORY
                                ? pacer->ended_ns[writer->mark % WG_PACER_MEMORY]
                                : WG_NO_TIME;
    else if (writer->mark < mark && pacer->synced_mark)
        writer->synced_ns = pacer->ended_ns[pacer->synced_mark % WG_PACER_MEMORY];
    bool late = writer->synced_ns < now_ns - ANSWER_NS;
    if (late)
        writer->score = idle ? writer->score / 2 : 0;
    else if (idle)
        writer->score = WG_MIN(writer->score + 1, SCORE_MAX);
    pacer->awaited |=
        !late && writer->score >= SCORE_WAITING && mark - writer->mark <= RECENT_COMMITS;
    writer->mark = mark;
}

int64_t wg_pacer_due(const wg_pacer_t *pacer, size_t staged_bytes, int64_t now_ns)
{
    bool unheld = staged_bytes >= UNHELD_BYTES || (pacer->awaited && now_ns < pacer->probe_ns);
    return unheld ? now_ns : pacer->budget_ns;
}

void wg_pacer_begin(wg_pacer_t *pacer, int64_t now_ns)
{
    if (now_ns >= pacer->budget_ns)
        pacer->probe_ns = now_ns + PROBE_NS;
    pacer->began_ns = now_ns;
    pacer->awaited = false;
}

void wg_pacer_end(wg_pacer_t *pacer, size_t bytes, int64_t now_ns)
{
    pacer->ended_ns[++pacer->synced_mark % WG_PACER_MEMORY] = now_ns;
    if (bytes >= WORTHWHILE_BYTES)
        return;
    int64_t budget_ns = WG_MAX(pacer->budget_ns, now_ns - BURST_COMMITS * WG_HOLD_NS);
    pacer->budget_ns = WG_MIN(budget_ns + (now_ns - pacer->began_ns), now_ns) + WG_HOLD_NS;
}
