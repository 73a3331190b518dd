/* What sinks and takers share: membership of a group, and leases. */
#include "node/flow/mailbox.h"

struct wg_stamp wg_stamp_of(const wg_batch_t *batch)
{
    const wg_origin_t *origin = &batch->origin;
    struct wg_stamp stamp = {"", origin->clock, batch->ingest_ns, origin->utc_offset_ns,
                             origin->utc_error_ns};
    memcpy(stamp.emitter, origin->emitter, sizeof stamp.emitter);
    return stamp;
}

void wg_letter_stamp(const struct wg_stamp *stamp, wg_batch_t *batch)
{
    memcpy(batch->origin.emitter, stamp->emitter, sizeof stamp->emitter);
    batch->origin.clock = stamp->clock;
    batch->origin.utc_offset_ns = stamp->utc_offset_ns;
    batch->origin.utc_error_ns = stamp->utc_error_ns;
    batch->ingest_ns = stamp->ingest_ns;
}

void wg_letter_build(const wg_letter_t *letter, const wg_record_t *record, wg_builder_t *builder)
{
    wg_builder_add(builder, record);
    wg_builder_parents(builder, (wg_parents_t){letter->address, 1});
    if (letter->root.route_id != letter->address.route_id)
        wg_builder_parents(builder, (wg_parents_t){letter->root, 1, .root = true});
}

/* The egress has the id 0, and takes no keys from the others: it may never be read. */
static void list_consumers(wg_group_t *group)
{
    group->consumer_ids.count = 0;
    WG_LIST_EACH (wg_consumer_t, consumer, &group->consumers, link) {
        if (consumer->id)
            WG_PUSH(group->consumer_ids, consumer->id);
    }
}

wg_consumer_t *wg_consumer_join(wg_group_t *group, uint64_t id)
{
    wg_consumer_t *consumer = WG_NEW(wg_consumer_t);
    *consumer = (wg_consumer_t){.group = group, .id = id};
    wg_list_append(&group->consumers, &consumer->link);
    list_consumers(group);
    return consumer;
}

void wg_consumer_leave(wg_consumer_t *consumer)
{
    wg_group_t *group = consumer->group;
    WG_LIST_EACH (wg_letter_t, letter, &consumer->leases, link) {
        if (group->mailbox->drained)
            wg_backlog_return(&group->backlog, letter);
        else
            wg_consumer_return(consumer, letter);
    }
    wg_sink_close(consumer->sink);
    wg_taker_destroy(consumer->taker);
    wg_list_remove(&consumer->link);
    free(consumer);
    list_consumers(group);
    wg_task_soon(&group->mailbox->step);
}

wg_letter_t *wg_consumer_lease(wg_consumer_t *consumer, int64_t lease_ns)
{
    wg_group_t *group = consumer->group;
    wg_letter_t *letter = wg_backlog_lease(&group->backlog, consumer->id, group->consumer_ids.items,
                                           group->consumer_ids.count);
    if (!letter)
        return NULL;
    letter->lease_ends_ns = lease_ns ? group->mailbox->step.loop->now_ns + lease_ns : WG_NEVER;
    wg_list_append(&consumer->leases, &letter->link);
    group->delivered++;
    group->redelivered += letter->attempts > 1;
    return letter;
}

void wg_consumer_return(wg_consumer_t *consumer, wg_letter_t *letter)
{
    wg_group_t *group = consumer->group;
    wg_mailbox_run_t *mailbox = group->mailbox;
    bool poison = letter->attempts >= mailbox->plan->policy.attempts;
    wg_mesh_event(mailbox->node->mesh,
                  &(wg_event_t){"mailbox", poison ? "poisoned" : "returned",
                                &mailbox->plan->egress->descriptor->identity.route, group->name});
    if (!poison) {
        wg_backlog_return(&group->backlog, letter);
        return;
    }
    group->poisoned++;
    if (mailbox->poison)
        wg_sink_put(mailbox->poison, letter);
    else
        wg_loss_add(&group->backlog.front_loss, (wg_loss_t){WG_GAP_EXPIRED, 1});
    wg_backlog_finish(&group->backlog, letter);
}

int64_t wg_consumer_expire(wg_consumer_t *consumer)
{
    WG_LIST_EACH (wg_letter_t, letter, &consumer->leases, link) {
        if (letter->lease_ends_ns > consumer->group->mailbox->step.loop->now_ns)
            return letter->lease_ends_ns;
        ++*wg_counter(consumer->group->mailbox->step.loop, "mailbox_leases_expired_total");
        wg_consumer_return(consumer, letter);
    }
    return WG_NEVER;
}
