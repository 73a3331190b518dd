#include "links/carriers/trunk.h"

#include "core/base/text.h"
#include "core/base/varint.h"

/* A message begins with a varint: the pipe's number * 4 + one of these. CREDIT gives back
 * CREDIT_BYTES. */
enum { OPEN, DATA, CREDIT, CLOSE };
enum { WINDOW_BYTES = 64 << 10, CREDIT_BYTES = WINDOW_BYTES / 4, PIPES_MAX = 256 };

typedef struct {
    wg_pipe_t pipe;
    wg_link_t link;
    wg_trunk_t *trunk; /* NULL once it is closed. */
    uint64_t number;
    bool unopened, paused, abandoned, drained, told;
    const char *reason;
    wg_buffer_t out, in;
    size_t out_start;
    size_t credit, owed; /* Bytes that it may send; bytes delivered and not yet given back. */
    wg_task_t events;
} strand_t;

struct wg_trunk {
    wg_loop_t *loop;
    wg_trunk_spec_t spec;
    bool up;
    uint64_t next_number;
    wg_list_t strands; /* In the order of their turns. */
    wg_task_t flush;
    wg_buffer_t message;
};

static size_t queued(const wg_pipe_t *pipe)
{
    const strand_t *strand = (const strand_t *)pipe;
    return strand->out.size - strand->out_start;
}

static void free_strand(strand_t *strand)
{
    wg_list_remove(&strand->link);
    wg_task_cancel(&strand->events);
    wg_buffer_free(&strand->out);
    wg_buffer_free(&strand->in);
    free(strand);
}

static void end(strand_t *strand, const char *reason)
{
    if (strand->abandoned) {
        free_strand(strand);
        return;
    }
    wg_list_remove(&strand->link);
    strand->trunk = NULL;
    strand->reason = reason;
    wg_task_soon(&strand->events);
}

static void wake(const strand_t *strand)
{
    if (strand->trunk)
        wg_task_when_idle(&strand->trunk->flush);
}

/* One event per run, and last, since a handler may destroy the pipe. */
static void on_events(void *context)
{
    strand_t *strand = context;
    const wg_pipe_events_t *events = strand->pipe.events;
    if (strand->in.size && (!strand->paused || strand->reason)) {
        wg_buffer_t bytes = strand->in;
        strand->in = (wg_buffer_t){0};
        strand->owed += bytes.size;
        wake(strand);
        wg_task_soon(&strand->events);
        events->received(strand->pipe.context, wg_buffer_bytes(&bytes));
        wg_buffer_free(&bytes);
    } else if (strand->reason && !strand->told) {
        strand->told = true;
        events->closed(strand->pipe.context, strand->reason);
    } else if (strand->drained && !strand->reason) {
        strand->drained = false;
        events->drained(strand->pipe.context);
    }
}

static void write_bytes(wg_pipe_t *pipe, wg_blob_t *blob, wg_bytes_t bytes)
{
    (void)blob;
    strand_t *strand = (strand_t *)pipe;
    if (strand->out_start > strand->out.size / 2) {
        wg_buffer_consume(&strand->out, strand->out_start);
        strand->out_start = 0;
    }
    wg_buffer_append(&strand->out, bytes.data, bytes.size);
    wake(strand);
}

static void pause_pipe(wg_pipe_t *pipe, bool paused)
{
    strand_t *strand = (strand_t *)pipe;
    strand->paused = paused;
    if (!paused)
        wg_task_soon(&strand->events);
}

static void destroy_pipe(wg_pipe_t *pipe)
{
    strand_t *strand = (strand_t *)pipe;
    if (!strand->trunk || strand->unopened) {
        free_strand(strand);
        return;
    }
    /* A last word, such as an error, still goes out; a backlog would only hold up the link. */
    strand->out.size = strand->out_start + WG_MIN(WG_MIN(queued(pipe), strand->credit), 1024);
    strand->abandoned = true;
    wg_task_cancel(&strand->events);
    wake(strand);
}

static strand_t *add_strand(wg_trunk_t *trunk, uint64_t number)
{
    static const wg_pipe_ops_t OPS = {write_bytes, queued, pause_pipe, destroy_pipe};
    strand_t *strand = WG_NEW(strand_t);
    *strand = (strand_t){.pipe = {.ops = &OPS, .patience_ns = trunk->spec.patience_ns},
                         .trunk = trunk,
                         .number = number,
                         .credit = WINDOW_BYTES};
    WG_SET_TEXT(strand->pipe.address, trunk->spec.address);
    wg_task_init(&strand->events, trunk->loop, on_events, strand);
    wg_list_append(&trunk->strands, &strand->link);
    return strand;
}

typedef enum { NOTHING, SENT, NO_ROOM } turn_t;

static turn_t take_turn(wg_trunk_t *trunk, strand_t *strand)
{
    size_t size = WG_MIN(WG_MIN(queued(&strand->pipe), strand->credit), trunk->spec.chunk_bytes);
    int kind = strand->unopened               ? OPEN
               : strand->owed >= CREDIT_BYTES ? CREDIT
               : size                         ? DATA
                                              : CLOSE;
    if (kind == CLOSE && !strand->abandoned)
        return NOTHING;
    trunk->message.size = 0;
    wg_varint_put(&trunk->message, strand->number * 4 + (uint64_t)kind);
    if (kind == DATA)
        wg_buffer_append(&trunk->message, strand->out.data + strand->out_start, size);
    if (!trunk->spec.send(trunk->spec.context, wg_buffer_bytes(&trunk->message)))
        return NO_ROOM;
    strand->unopened = false;
    wg_list_append(&trunk->strands, &strand->link);
    if (kind == CREDIT) {
        strand->owed -= CREDIT_BYTES;
    } else if (kind == CLOSE) {
        free_strand(strand);
    } else if (kind == DATA) {
        strand->out_start += size;
        strand->credit -= size;
        strand->drained = true;
        if (!strand->abandoned)
            wg_task_soon(&strand->events);
    }
    return SENT;
}

static void flush(void *context)
{
    wg_trunk_t *trunk = context;
    for (turn_t turn = SENT; turn == SENT;) {
        turn = NOTHING;
        for (wg_link_t *link = trunk->strands.first; turn == NOTHING && link;
             link = turn == NOTHING ? link->next : NULL)
            turn = take_turn(trunk, WG_OWNER(link, strand_t, link));
    }
}

static bool take_open(wg_trunk_t *trunk, uint64_t number)
{
    if (number % 2 == trunk->spec.leads || trunk->strands.count >= 2 * (size_t)PIPES_MAX)
        return false;
    trunk->spec.accept(trunk->spec.context, &add_strand(trunk, number)->pipe);
    return true;
}

bool wg_trunk_receive(wg_trunk_t *trunk, wg_bytes_t message)
{
    uint64_t head;
    if (!wg_varint_take(&message, &head))
        return false;
    strand_t *strand = NULL;
    WG_LIST_EACH (strand_t, other, &trunk->strands, link)
        strand = other->number == head / 4 ? other : strand;
    if (head % 4 == OPEN)
        return !strand && take_open(trunk, head / 4);
    if (!strand)
        return true; /* It crossed our CLOSE. */
    if (head % 4 == CLOSE) {
        end(strand, "the other end closed");
    } else if (head % 4 == CREDIT) {
        strand->credit = WG_MIN(strand->credit + CREDIT_BYTES, WINDOW_BYTES);
        wake(strand);
    } else if (!strand->abandoned) {
        if (strand->in.size + message.size > WINDOW_BYTES)
            return false;
        wg_buffer_append(&strand->in, message.data, message.size);
        wg_task_soon(&strand->events);
    }
    return true;
}

wg_pipe_t *wg_trunk_dial(wg_trunk_t *trunk)
{
    if (!trunk->up || trunk->strands.count >= PIPES_MAX)
        return NULL;
    strand_t *strand = add_strand(trunk, trunk->next_number++ * 2 + trunk->spec.leads);
    strand->unopened = true;
    wake(strand);
    return &strand->pipe;
}

void wg_trunk_link(wg_trunk_t *trunk, bool up)
{
    trunk->up = up;
    if (up) {
        wg_task_when_idle(&trunk->flush);
        return;
    }
    trunk->next_number = 0;
    WG_LIST_EACH (strand_t, strand, &trunk->strands, link)
        end(strand, "the wire is down");
}

wg_trunk_t *wg_trunk_create(wg_loop_t *loop, const wg_trunk_spec_t *spec)
{
    wg_trunk_t *trunk = WG_NEW(wg_trunk_t);
    trunk->loop = loop;
    trunk->spec = *spec;
    wg_task_init(&trunk->flush, loop, flush, trunk);
    return trunk;
}

void wg_trunk_destroy(wg_trunk_t *trunk)
{
    wg_trunk_link(trunk, false);
    wg_task_cancel(&trunk->flush);
    wg_buffer_free(&trunk->message);
    free(trunk);
}
