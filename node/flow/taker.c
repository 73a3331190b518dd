/* A client as a consumer, through the calls of mailbox.proto. */
#include "core/base/varint.h"
#include "node/flow/mailbox.h"
#include "proto/batch_codec.h"
#include "proto/descriptor_codec.h"
#include "proto/message.h"
#include "wiregraph/v1/mailbox.pb-c.h"

#define WAIT_MAX_NS WG_SECONDS(10)
#define PRESENCE_NS WG_MS(250) /* How often a waiting call is checked for its caller. */
enum { LETTERS_MAX = 256, TAKERS_MAX = 1024, REPLY_BYTES = 256 << 10 };
enum { TAKEN_LETTERS = 1, TAKEN_DECLARATION, LETTER_ID = 1, LETTER_ATTEMPT, LETTER_BATCH };

struct wg_taker {
    wg_consumer_t *consumer;
    wg_request_t *request; /* NULL between calls. */
    wg_buffer_t reply;     /* A `Taken`. */
    uint32_t wanted;
    uint64_t mark; /* What the reply depends on, in a durable mailbox; 0 until it is closed. */
    int64_t answer_ns, seen_ns;
    bool leaving;
};

static void add_letter(struct wg_taker *taker, const wg_letter_t *letter, wg_batch_t *batch)
{
    wg_buffer_t bytes = {0}, message = {0};
    wg_batch_encode_head(&(wg_batch_context_t){0}, batch, &bytes);
    wg_buffer_append(&bytes, batch->columns.data, batch->columns.size);
    wg_pb_varint(&message, LETTER_ID, letter ? letter->id : 0);
    wg_pb_varint(&message, LETTER_ATTEMPT, letter ? letter->attempts : 0);
    wg_pb_bytes(&message, LETTER_BATCH, wg_buffer_bytes(&bytes));
    wg_pb_bytes(&taker->reply, TAKEN_LETTERS, wg_buffer_bytes(&message));
    wg_buffer_free(&message);
    wg_buffer_free(&bytes);
    wg_batch_release(batch);
}

bool wg_taker_feed(struct wg_taker *taker)
{
    wg_group_t *group = taker->consumer->group;
    const wg_mailbox_plan_t *plan = group->mailbox->plan;
    if (!taker->wanted || wg_request_abandoned(taker->request) || taker->reply.size >= REPLY_BYTES)
        return false;
    wg_letter_t *letter = wg_consumer_lease(taker->consumer, plan->lease_ns);
    wg_loss_t loss = wg_backlog_take_loss(&group->backlog);
    if (loss.cause)
        add_letter(taker, NULL, wg_batch_create_gap((wg_cursor_t){0}, 1, loss));
    if (!letter)
        return loss.cause;
    taker->wanted--;
    wg_builder_t builder = {0};
    wg_letter_build(letter, &letter->record, &builder);
    wg_batch_t *batch = wg_builder_finish(&builder);
    wg_builder_free(&builder);
    wg_letter_stamp(&letter->stamp, batch);
    add_letter(taker, letter, batch);
    if (plan->durable)
        wg_letter_save(group, letter);
    return true;
}

static void answer(struct wg_taker *taker)
{
    wg_mailbox_run_t *mailbox = taker->consumer->group->mailbox;
    wg_buffer_t declaration = {0};
    wg_descriptor_encode(mailbox->plan->egress->descriptor, &declaration);
    wg_pb_bytes(&taker->reply, TAKEN_DECLARATION, wg_buffer_bytes(&declaration));
    wg_request_reply(taker->request, wg_buffer_bytes(&taker->reply));
    wg_buffer_free(&declaration);
    wg_buffer_free(&taker->reply);
    *taker = (struct wg_taker){taker->consumer, .seen_ns = mailbox->step.loop->now_ns,
                               .leaving = taker->leaving};
}

int64_t wg_taker_flush(struct wg_taker *taker)
{
    wg_mailbox_run_t *mailbox = taker->consumer->group->mailbox;
    wg_store_t *store = mailbox->node->store;
    int64_t now_ns = mailbox->step.loop->now_ns;
    bool gone = taker->request && wg_request_abandoned(taker->request);
    if (taker->request && !gone) {
        if (!taker->reply.size && now_ns < taker->answer_ns)
            return WG_MIN(taker->answer_ns, now_ns + PRESENCE_NS);
        taker->wanted = 0;
        taker->mark = taker->mark ? taker->mark : wg_store_mark(store);
        if (mailbox->plan->durable && !wg_store_is_synced(store, taker->mark)) {
            wg_store_when_synced(store, &mailbox->synced);
            return WG_NEVER;
        }
        answer(taker);
    }
    int64_t missed_ns = taker->seen_ns + WG_MAX(mailbox->plan->lease_ns, WG_SECONDS(1));
    if (!gone && !taker->leaving && now_ns < missed_ns)
        return missed_ns;
    wg_consumer_leave(taker->consumer);
    return WG_NEVER;
}

void wg_taker_destroy(struct wg_taker *taker)
{
    if (!taker)
        return;
    wg_error_t error;
    wg_fail(&error, WG_UNAVAILABLE, "the mailbox is stopping");
    if (taker->request)
        wg_request_fail(taker->request, &error);
    wg_buffer_free(&taker->reply);
    free(taker);
}

static wg_status_t find_taker(wg_mailbox_run_t *mailbox, const Wiregraph__V1__Take *take,
                              struct wg_taker **out, wg_error_t *error)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    wg_group_t *group = take->group[0] ? NULL : &mailbox->groups[0];
    for (size_t i = 0; i < plan->group_count; i++) {
        if (strcmp(plan->groups[i], take->group) == 0)
            group = &mailbox->groups[i];
    }
    if (!group)
        return wg_fail(error, WG_INVALID, "mailbox %s has no group '%.48s'; its first is %s",
                       plan->name, take->group, plan->groups[0]);
    if (!take->consumer)
        return wg_fail(error, WG_INVALID, "a consumer needs an id");
    size_t others = 0;
    WG_LIST_EACH (wg_consumer_t, consumer, &group->consumers, link) {
        if (consumer->taker && consumer->id == take->consumer) {
            *out = consumer->taker;
            return WG_OK;
        }
        others += consumer->taker || wg_sink_is_active(consumer->sink);
    }
    if (others && plan->policy.delivery == WG_MPSC_SERIAL)
        return wg_fail(error, WG_CONFLICT, "mailbox %s is mpsc_serial, and has its one consumer",
                       plan->name);
    if (others >= TAKERS_MAX)
        return wg_fail(error, WG_LIMIT, "a group may have %d consumers", TAKERS_MAX);
    *out = WG_NEW(struct wg_taker);
    (*out)->consumer = wg_consumer_join(group, take->consumer);
    (*out)->consumer->taker = *out;
    return WG_OK;
}

/* An id that it does not hold is ignored: that lease has ended, and another has the letter. */
static void end_leases(wg_consumer_t *consumer, const uint64_t *ids, size_t count, bool done)
{
    for (size_t i = 0; i < WG_MIN(count, LETTERS_MAX); i++) {
        WG_LIST_EACH (wg_letter_t, letter, &consumer->leases, link) {
            if (letter->id != ids[i])
                continue;
            if (done)
                wg_backlog_finish(&consumer->group->backlog, letter);
            else
                wg_consumer_return(consumer, letter);
            break;
        }
    }
}

void wg_taker_request(wg_mailbox_run_t *mailbox, wg_request_t *request, const void *message)
{
    const Wiregraph__V1__Take *take = message;
    struct wg_taker *taker = NULL;
    wg_error_t error;
    if (mailbox->drained)
        wg_fail(&error, WG_UNAVAILABLE, "the mailbox is stopping");
    if (mailbox->drained || find_taker(mailbox, take, &taker, &error) != WG_OK) {
        wg_request_fail(request, &error);
        return;
    }
    if (taker->request)
        answer(taker);
    end_leases(taker->consumer, take->acks, take->n_acks, true);
    end_leases(taker->consumer, take->returns, take->n_returns, false);
    taker->request = request;
    taker->wanted = WG_MIN(take->most, LETTERS_MAX);
    taker->leaving = !take->most && !take->stays;
    taker->answer_ns = mailbox->step.loop->now_ns +
                       (take->most ? (int64_t)WG_MIN(take->wait_ns, (uint64_t)WAIT_MAX_NS) : 0);
    wg_task_soon(&mailbox->step);
}
