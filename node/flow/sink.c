/* A route as a consumer. On this node a letter is finished as it is written, in one commit with
 * it. On another node it is leased until the route's owner has settled it. */
#include "core/base/text.h"
#include "node/flow/mailbox.h"

struct wg_sink {
    wg_mailbox_run_t *mailbox;
    wg_consumer_t *consumer;
    const wg_descriptor_t *descriptor;
    wg_writer_t *writer;
    wg_chain_t *chain;
    wg_builder_t builder;
    struct wg_stamp stamp; /* Of what is in the builder. */
    uint32_t window;
    bool local, on_demand;
    bool granted; /* Its writer had room, and has been given nothing since. */
};

static void wake(void *context)
{
    wg_task_soon(&((struct wg_sink *)context)->mailbox->step);
}

static void open_writer(struct wg_sink *sink)
{
    const wg_mailbox_plan_t *plan = sink->mailbox->plan;
    wg_write_spec_t spec = {.route = sink->descriptor->identity.route,
                            .kind = plan->ingress ? WG_PRODUCER_MAILBOX : WG_PRODUCER_BRIDGE,
                            .changed = wake,
                            .context = sink};
    WG_SET_TEXT(spec.producer, plan->name);
    sink->writer = wg_writer_open(sink->mailbox->node->mesh, &spec);
}

struct wg_sink *wg_sink_open(wg_mailbox_run_t *mailbox, const wg_end_plan_t *plan,
                             wg_consumer_t *consumer, bool on_demand)
{
    wg_mesh_t *mesh = mailbox->node->mesh;
    const wg_descriptor_t *descriptor = plan->route->descriptor;
    struct wg_sink *sink = WG_NEW(struct wg_sink);
    *sink = (struct wg_sink){mailbox,
                             consumer,
                             descriptor,
                             .chain = wg_chain_create(plan->chain, mesh->loop, mailbox->plan->name),
                             .window = plan->window,
                             .local = strcmp(descriptor->identity.node, mesh->node) == 0,
                             .on_demand = on_demand && !descriptor->retention.retained};
    open_writer(sink);
    if (sink->on_demand)
        wg_mesh_watch_demand(mesh, &descriptor->identity.route, &mailbox->step);
    if (consumer)
        consumer->sink = sink;
    return sink;
}

void wg_sink_close(struct wg_sink *sink)
{
    if (!sink)
        return;
    if (sink->on_demand)
        wg_mesh_watch_demand(sink->mailbox->node->mesh, &sink->descriptor->identity.route, NULL);
    wg_writer_close(sink->writer);
    wg_chain_destroy(sink->chain);
    wg_builder_free(&sink->builder);
    free(sink);
}

bool wg_sink_is_active(const struct wg_sink *sink)
{
    wg_route_facts_t facts;
    return !sink->on_demand || (wg_mesh_route_facts(sink->mailbox->node->mesh,
                                                    &sink->descriptor->identity.route, &facts) &&
                                facts.followers);
}

/* On this node the letters are finished already, so the batch must be in the same commit. */
static void write_batch(struct wg_sink *sink, wg_batch_t *batch)
{
    sink->granted = false;
    wg_writer_write_now(sink->writer, batch);
}

void wg_sink_flush(struct wg_sink *sink)
{
    if (!sink->builder.count)
        return;
    wg_batch_t *batch = wg_builder_finish(&sink->builder);
    wg_letter_stamp(&sink->stamp, batch);
    write_batch(sink, batch);
}

void wg_sink_put(struct wg_sink *sink, const wg_letter_t *letter)
{
    wg_record_t record = letter->record;
    if (sink->chain) {
        wg_batch_t head = {0};
        wg_letter_stamp(&letter->stamp, &head);
        if (!wg_chain_apply(sink->chain, &head, 0, &record, NULL))
            return;
    }
    /* Records keep their ingest time, by which a command expires. */
    if (letter->stamp.ingest_ns != sink->stamp.ingest_ns ||
        letter->stamp.clock != sink->stamp.clock) {
        wg_sink_flush(sink);
        sink->stamp = letter->stamp;
    }
    wg_letter_build(letter, &record, &sink->builder);
    if (wg_builder_full(&sink->builder))
        wg_sink_flush(sink);
}

/* A writer fails when its route refuses a record. What it had not settled is offered again. */
static void replace_writer(struct wg_sink *sink)
{
    wg_consumer_t *consumer = sink->consumer;
    const wg_write_state_t *state = wg_writer_state(sink->writer);
    wg_log(sink->mailbox->node->loop, WG_LOG_WARNING, "%s refused records of %s: %s",
           wg_route_short(&sink->descriptor->identity.route).text, sink->mailbox->plan->name,
           state->error.message);
    if (sink->local)
        wg_loss_add(&consumer->group->backlog.front_loss,
                    (wg_loss_t){WG_GAP_OVERFLOW, state->written - state->accepted});
    WG_LIST_EACH (wg_letter_t, letter, &consumer->leases, link)
        wg_consumer_return(consumer, letter);
    wg_writer_close(sink->writer);
    open_writer(sink);
}

void wg_sink_settle(struct wg_sink *sink)
{
    const wg_write_state_t *state = wg_writer_state(sink->writer);
    WG_LIST_EACH (wg_letter_t, letter, &sink->consumer->leases, link) {
        if (letter->ticket > state->settled)
            break;
        wg_backlog_finish(&sink->consumer->group->backlog, letter);
    }
    if (state->failed && state->written)
        replace_writer(sink);
}

static bool has_room(struct wg_sink *sink)
{
    const wg_write_state_t *state = wg_writer_state(sink->writer);
    /* What is unsettled counts even after its lease has ended, so a lost node gets no more. */
    if (!sink->local && state->written - state->settled + sink->builder.count >= sink->window)
        return false;
    if (!sink->granted || !sink->builder.count)
        sink->granted =
            state->descriptor && wg_writer_has_room(sink->writer) && wg_sink_is_active(sink);
    return sink->granted;
}

bool wg_sink_feed(struct wg_sink *sink)
{
    wg_consumer_t *consumer = sink->consumer;
    wg_group_t *group = consumer->group;
    if (!has_room(sink))
        return false;
    /* With nobody else to offer it to, a letter is better left with a node that may come back. */
    int64_t lease_ns = group->consumers.count > 1 ? sink->mailbox->plan->lease_ns : 0;
    wg_letter_t *letter = wg_consumer_lease(consumer, lease_ns);
    wg_loss_t loss = wg_backlog_take_loss(&group->backlog);
    if (loss.cause) {
        wg_sink_flush(sink);
        write_batch(sink, wg_batch_create_gap((wg_cursor_t){0}, 1, loss));
    }
    if (!letter)
        return loss.cause;
    wg_sink_put(sink, letter);
    letter->ticket = wg_writer_state(sink->writer)->written + sink->builder.count;
    if (sink->local)
        wg_backlog_finish(&group->backlog, letter);
    else if (sink->mailbox->plan->durable)
        wg_letter_save(group, letter);
    return true;
}
