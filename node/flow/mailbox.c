#include "node/flow/mailbox.h"

#include "core/base/text.h"
#include "core/model/extra.h"
#include "node/flow/item.h"

#define DEADLOCK_NS WG_SECONDS(2)
enum { RECORDS_PER_STEP = 32768 };

static bool group_has_room(const wg_group_t *group, uint64_t more)
{
    const wg_mailbox_plan_t *plan = group->mailbox->plan;
    if (plan->policy.overflow == WG_OVERFLOW_SPILL_TO_STORE)
        return group->spilled_bytes < plan->spill_bytes && more <= RECORDS_PER_STEP;
    return !wg_backlog_is_lossless(&plan->policy) ||
           (!wg_backlog_is_full(&group->backlog) &&
            group->backlog.count + group->spilled + more <= plan->policy.capacity);
}

/* Upstream credit is the least of the groups', since each gets every record. */
static bool has_room(const wg_mailbox_run_t *mailbox, uint64_t more)
{
    for (size_t i = 0; i < mailbox->plan->group_count; i++) {
        if (!group_has_room(&mailbox->groups[i], more))
            return false;
    }
    return true;
}

static void hold_ingress(wg_mailbox_run_t *mailbox)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    if (plan->ingress && plan->policy.overflow != WG_OVERFLOW_REJECT_WRITE)
        wg_mesh_hold(mailbox->node->mesh, wg_planned_name(plan->ingress),
                     !has_room(mailbox, mailbox->published + 1));
}

static wg_batch_t *reject_overflow(void *context, wg_batch_t *batch, wg_refusal_t *refusal)
{
    const wg_mailbox_run_t *mailbox = context;
    const wg_mailbox_plan_t *plan = mailbox->plan;
    uint64_t count = batch->count;
    while (count && !has_room(mailbox, mailbox->published + count))
        count--;
    if (count == batch->count)
        return batch;
    wg_fail(&refusal->error, WG_FULL, "mailbox %s is full: it has room for %llu records",
            plan->name, (unsigned long long)plan->policy.capacity);
    return wg_batch_cut(batch, count);
}

static wg_batch_t *count_published(void *context, wg_batch_t *batch, wg_refusal_t *refusal)
{
    (void)refusal;
    wg_mailbox_run_t *mailbox = context;
    mailbox->published += batch->count;
    hold_ingress(mailbox);
    return batch;
}

static void lose(wg_mailbox_run_t *mailbox, uint64_t missing)
{
    for (size_t i = 0; i < mailbox->plan->group_count; i++)
        wg_backlog_lose(&mailbox->groups[i].backlog, (wg_loss_t){WG_GAP_UPSTREAM, missing});
}

static bool is_volatile_ingress(const wg_mailbox_run_t *mailbox, const wg_mailbox_input_t *input)
{
    const wg_planned_route_t *route = input->plan->route;
    return route == mailbox->plan->ingress && !route->descriptor->retention.retained;
}

/* Leaves out what a publisher sends again because its ack was lost when this node stopped. */
static wg_batch_t *next_batch(wg_mailbox_run_t *mailbox, wg_mailbox_input_t *input)
{
    for (;;) {
        wg_batch_t *batch = wg_reader_next(input->reader);
        if (!batch || !is_volatile_ingress(mailbox, input))
            return batch;
        uint64_t count = batch->count;
        batch = wg_seen_filter(&mailbox->seen, batch, 0);
        mailbox->published -= WG_MIN(mailbox->published, count - (batch ? batch->count : 0));
        if (batch)
            return batch;
    }
}

/* False if the input has no record at present. */
static bool next_record(wg_mailbox_run_t *mailbox, wg_mailbox_input_t *input, wg_record_t *record)
{
    while (!input->batch || !wg_records_next(&input->records, record)) {
        wg_batch_release(input->batch);
        input->batch = next_batch(mailbox, input);
        if (!input->batch) {
            const wg_read_state_t *state = wg_reader_state(input->reader);
            if (state->descriptor)
                input->cursor = state->cursor;
            return false;
        }
        wg_records_open(&input->records, input->batch);
        if (!input->batch->gap.cause)
            continue;
        lose(mailbox, input->batch->gap.missing);
        if (input->plan->route == mailbox->plan->ingress)
            mailbox->published = 0;
    }
    wg_cursor_t at = input->batch->at;
    input->cursor = (wg_cursor_t){at.epoch, at.offset + input->records.index};
    return true;
}

static void classify(wg_mailbox_run_t *mailbox, const wg_batch_t *batch, uint64_t index,
                     wg_letter_t *letter)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    wg_record_t *record = &letter->record;
    uint64_t priority;
    if (record->extra.size && wg_extra_number(record->extra, WG_EXTRA_PRIORITY, &priority))
        letter->priority = (uint8_t)WG_MIN(priority, UINT8_MAX);
    wg_value_t values[WG_FIELDS_MAX];
    if ((plan->key_field < 0 && !plan->priority) ||
        (plan->schema && !wg_schema_decode(plan->schema, record->payload, values)))
        return;
    if (plan->key_field >= 0) {
        mailbox->key.size = 0;
        wg_value_format(plan->schema->fields[plan->key_field].type, values[plan->key_field],
                        &mailbox->key);
        record->key = wg_text_abridge(&mailbox->key, WG_KEY_MAX_BYTES);
    }
    if (plan->priority) {
        wg_item_t item = wg_item_of(batch, index, record, plan->schema ? values : NULL);
        double value = wg_expression_evaluate(plan->priority, &item, NULL).f;
        letter->priority = value > 0 ? (uint8_t)WG_MIN(value, UINT8_MAX) : 0;
    }
}

static void offer(wg_group_t *group, wg_letter_t *like)
{
    bool spills = group->mailbox->plan->policy.overflow == WG_OVERFLOW_SPILL_TO_STORE;
    if (!group->spilled && !(spills && wg_backlog_is_full(&group->backlog))) {
        wg_backlog_offer(&group->backlog, wg_letter_create(&group->backlog, like));
        return;
    }
    if (!group->spilled++)
        group->next_spilled = like->id;
    group->spilled_bytes += wg_letter_size(like);
    wg_letter_t spilled = *like;
    spilled.loss = group->backlog.back_loss;
    group->backlog.back_loss = (wg_loss_t){0};
    wg_letter_save(group, &spilled);
}

static void admit(wg_mailbox_run_t *mailbox, wg_mailbox_input_t *input, wg_record_t record)
{
    const wg_batch_t *batch = input->batch;
    bool ingress = input->plan->route == mailbox->plan->ingress;
    mailbox->published -= ingress && mailbox->published;
    wg_address_t root = wg_records_root(&input->records, input->route_id);
    uint64_t index = input->records.index - 1;
    if (input->chain && !wg_chain_apply(input->chain, batch, index, &record, NULL))
        return;
    wg_letter_t letter = {
        .id = mailbox->next_id++,
        .producer = ingress ? batch->origin.incarnation : input->route_id,
        .weight = input->plan->weight,
        .priority = (uint8_t)input->plan->priority,
        .arrived_ns = mailbox->step.loop->now_ns,
        .address = {input->route_id, {input->cursor.epoch, input->cursor.offset - 1}},
        .root = root,
        .stamp = wg_stamp_of(batch),
        .record = record,
    };
    classify(mailbox, batch, index, &letter);
    bool same_key = false;
    if (mailbox->plan->arbitration == WG_ARBITRATE_KEY_AFFINE) {
        uint64_t key = wg_hash(letter.record.key);
        same_key = key == mailbox->last_key;
        mailbox->last_key = key;
    }
    mailbox->served += !same_key;
    for (size_t i = 0; i < mailbox->plan->group_count; i++)
        offer(&mailbox->groups[i], &letter);
}

static bool admit_by_priority(wg_mailbox_run_t *mailbox)
{
    size_t count = mailbox->plan->inputs.count;
    wg_record_t record;
    for (int64_t level = UINT8_MAX, next; level >= 0; level = next) {
        next = -1;
        for (size_t i = 1; i <= count; i++) {
            wg_mailbox_input_t *input = &mailbox->inputs[(mailbox->turn + i) % count];
            if (input->plan->priority < level) {
                next = WG_MAX(next, (int64_t)input->plan->priority);
            } else if (input->plan->priority == level && next_record(mailbox, input, &record)) {
                mailbox->turn = (size_t)(input - mailbox->inputs);
                admit(mailbox, input, record);
                return true;
            }
        }
    }
    return false;
}

/* Takes one record from the input whose turn it is. */
static bool admit_next(wg_mailbox_run_t *mailbox)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    if (plan->arbitration == WG_ARBITRATE_STRICT_PRIORITY)
        return admit_by_priority(mailbox);
    for (size_t tries = 0; tries <= plan->inputs.count; tries++) {
        wg_mailbox_input_t *input = &mailbox->inputs[mailbox->turn];
        uint32_t share = plan->arbitration == WG_ARBITRATE_WEIGHTED_FAIR ? input->plan->weight
                         : plan->arbitration == WG_ARBITRATE_KEY_AFFINE  ? 2
                                                                         : 1;
        wg_record_t record;
        if (mailbox->served < share && next_record(mailbox, input, &record)) {
            admit(mailbox, input, record);
            return true;
        }
        mailbox->served = 0;
        mailbox->turn = mailbox->turn + 1 < plan->inputs.count ? mailbox->turn + 1 : 0;
    }
    return false;
}

/* Deals letters to the consumers in turn. Returns how many. */
static size_t deal(wg_group_t *group)
{
    size_t dealt = 0;
    for (size_t idle = 0; idle < group->consumers.count;) {
        wg_consumer_t *consumer = WG_OWNER(group->consumers.first, wg_consumer_t, link);
        if (group->consumers.count > 1)
            wg_list_append(&group->consumers, &consumer->link);
        bool fed = consumer->sink ? wg_sink_feed(consumer->sink) : wg_taker_feed(consumer->taker);
        idle = fed ? 0 : idle + 1;
        dealt += fed;
    }
    return dealt;
}

/* Fills the backlogs and empties them, until neither moves. A backlog that may drop gets the
 * chance to empty as soon as it is full. False if it stopped for others' sake. */
static bool move_letters(wg_mailbox_run_t *mailbox)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    bool stores = plan->durable || plan->policy.overflow == WG_OVERFLOW_SPILL_TO_STORE;
    for (size_t total = 0; total < RECORDS_PER_STEP;) {
        size_t moved = 0;
        bool may_stage = !stores || wg_store_has_room(mailbox->node->store);
        if (!may_stage)
            wg_store_when_synced(mailbox->node->store, &mailbox->synced);
        for (bool full = false; may_stage && !full && moved < RECORDS_PER_STEP &&
                                has_room(mailbox, 1) && admit_next(mailbox);
             moved++) {
            for (size_t i = 0; i < plan->group_count; i++)
                full |= wg_backlog_is_full(&mailbox->groups[i].backlog);
        }
        for (size_t i = 0; i < plan->group_count; i++) {
            wg_group_unspill(&mailbox->groups[i]);
            moved += deal(&mailbox->groups[i]);
        }
        if (!moved)
            return true;
        total += moved;
        mailbox->progress_ns = mailbox->step.loop->now_ns;
    }
    return false;
}

static int64_t expire(wg_group_t *group)
{
    int64_t due_ns = WG_NEVER;
    WG_LIST_EACH (wg_consumer_t, consumer, &group->consumers, link) {
        if (consumer->sink)
            wg_sink_settle(consumer->sink);
        int64_t lease_ns = wg_consumer_expire(consumer);
        due_ns = WG_MIN(due_ns, lease_ns);
    }
    int64_t deadline_ns = wg_backlog_expire(&group->backlog, group->mailbox->step.loop->now_ns);
    return WG_MIN(due_ns, deadline_ns);
}

/* Returns when to look again. */
static int64_t watch_blocking(wg_mailbox_run_t *mailbox)
{
    wg_loop_t *loop = mailbox->step.loop;
    bool blocked = !has_room(mailbox, 1);
    if (blocked && mailbox->blocked_ns == WG_NO_TIME) {
        mailbox->blocked_ns = loop->now_ns;
        mailbox->waits++;
    } else if (!blocked && mailbox->blocked_ns != WG_NO_TIME) {
        mailbox->waited_ns += loop->now_ns - mailbox->blocked_ns;
        mailbox->blocked_ns = WG_NO_TIME;
    }
    bool suspect = blocked && mailbox->plan->cyclic;
    bool stuck = suspect && loop->now_ns - mailbox->progress_ns >= DEADLOCK_NS;
    if (stuck && !mailbox->deadlocked) {
        ++*wg_counter(loop, "credit_deadlocks_total");
        wg_log(loop, WG_LOG_WARNING, "mailbox %s is deadlocked: it is full, and waits for itself",
               mailbox->plan->name);
        wg_mesh_event(mailbox->node->mesh, &(wg_event_t){"mailbox", "deadlocked",
                                                         wg_planned_name(mailbox->plan->ingress)});
    }
    mailbox->deadlocked = stuck;
    return suspect && !stuck ? mailbox->progress_ns + DEADLOCK_NS : WG_NEVER;
}

static void step(void *context)
{
    wg_mailbox_run_t *mailbox = context;
    if (mailbox->drained)
        return;
    size_t group_count = mailbox->plan->group_count;
    for (size_t i = 0; i < group_count; i++)
        expire(&mailbox->groups[i]);
    int64_t due_ns = move_letters(mailbox) ? WG_NEVER : mailbox->step.loop->now_ns;
    wg_mailbox_save(mailbox);
    for (size_t i = 0; i < group_count; i++) {
        WG_LIST_EACH (wg_consumer_t, consumer, &mailbox->groups[i].consumers, link) {
            int64_t taker_ns = consumer->taker ? wg_taker_flush(consumer->taker) : WG_NEVER;
            due_ns = WG_MIN(due_ns, taker_ns);
        }
        WG_LIST_EACH (wg_consumer_t, consumer, &mailbox->groups[i].consumers, link) {
            if (consumer->sink)
                wg_sink_flush(consumer->sink);
        }
        int64_t expiry_ns = expire(&mailbox->groups[i]);
        due_ns = WG_MIN(due_ns, expiry_ns);
    }
    if (mailbox->poison)
        wg_sink_flush(mailbox->poison);
    hold_ingress(mailbox);
    int64_t watch_ns = watch_blocking(mailbox);
    wg_task_at(&mailbox->step, WG_MIN(due_ns, watch_ns));
}

static void wake(void *context)
{
    wg_task_soon(&((wg_mailbox_run_t *)context)->step);
}

static void open_input(wg_mailbox_run_t *mailbox, wg_mailbox_input_t *input)
{
    const wg_descriptor_t *descriptor = input->plan->route->descriptor;
    bool whole = descriptor->retention.retained || input->plan->route == mailbox->plan->ingress;
    wg_read_spec_t spec = {.route = descriptor->identity.route,
                           .start = input->cursor.epoch ? WG_START_CURSOR
                                    : whole             ? WG_START_FIRST
                                                        : WG_START_LIVE,
                           .cursor = input->cursor,
                           .changed = wake,
                           .context = mailbox};
    WG_SET_TEXT(spec.name, mailbox->plan->name);
    input->reader = wg_reader_open(mailbox->node->mesh, &spec);
    input->chain = wg_chain_create(input->plan->chain, mailbox->node->loop, mailbox->plan->name);
}

static void open_sinks(wg_mailbox_run_t *mailbox)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    for (size_t i = 0; i < plan->sinks.count; i++) {
        const wg_end_plan_t *sink = &plan->sinks.items[i];
        uint64_t id = wg_route_id(wg_planned_name(sink->route));
        wg_sink_open(mailbox, sink, wg_consumer_join(&mailbox->groups[sink->group], id), false);
    }
    if (plan->egress && !mailbox->groups[0].consumers.count)
        wg_sink_open(mailbox, &(wg_end_plan_t){.route = plan->egress},
                     wg_consumer_join(&mailbox->groups[0], 0), true);
    if (plan->poison)
        mailbox->poison =
            wg_sink_open(mailbox, &(wg_end_plan_t){.route = plan->poison}, NULL, false);
}

wg_mailbox_run_t *wg_mailbox_start(wg_node_t *node, const wg_mailbox_plan_t *plan)
{
    wg_mailbox_run_t *mailbox = WG_NEW(wg_mailbox_run_t);
    *mailbox =
        (wg_mailbox_run_t){.node = node,
                           .plan = plan,
                           .inputs = wg_alloc(plan->inputs.count * sizeof(wg_mailbox_input_t)),
                           .next_id = 1,
                           .opened_ns = node->loop->now_ns,
                           .progress_ns = node->loop->now_ns,
                           .blocked_ns = WG_NO_TIME};
    wg_task_init(&mailbox->step, node->loop, step, mailbox);
    wg_task_init(&mailbox->synced, node->loop, wake, mailbox);
    for (size_t i = 0; i < plan->group_count; i++) {
        wg_group_t *group = &mailbox->groups[i];
        *group = (wg_group_t){mailbox, plan->groups[i], {&plan->policy, wg_letter_forget, group}};
    }
    for (size_t i = 0; i < plan->inputs.count; i++) {
        const wg_end_plan_t *end = &plan->inputs.items[i];
        mailbox->inputs[i] = (wg_mailbox_input_t){end, wg_route_id(wg_planned_name(end->route))};
    }
    wg_mailbox_load(mailbox);
    for (size_t i = 0; i < plan->inputs.count; i++)
        open_input(mailbox, &mailbox->inputs[i]);
    open_sinks(mailbox);
    mailbox->gate = (wg_hook_t){WG_HOOK_GATE, reject_overflow, mailbox};
    mailbox->tally = (wg_hook_t){WG_HOOK_TALLY, count_published, mailbox};
    if (plan->policy.overflow == WG_OVERFLOW_REJECT_WRITE)
        wg_mesh_hook(node->mesh, wg_planned_name(plan->ingress), &mailbox->gate);
    if (plan->ingress)
        wg_mesh_hook(node->mesh, wg_planned_name(plan->ingress), &mailbox->tally);
    wake(mailbox);
    return mailbox;
}

/* A publisher's last batch may have been accepted past the capacity, and be only in memory. */
static void empty_ingress(wg_mailbox_run_t *mailbox)
{
    for (size_t i = 0; i < mailbox->plan->inputs.count; i++) {
        wg_mailbox_input_t *input = &mailbox->inputs[i];
        if (!is_volatile_ingress(mailbox, input))
            continue;
        for (wg_record_t record; next_record(mailbox, input, &record);)
            admit(mailbox, input, record);
    }
}

void wg_mailbox_drain(wg_mailbox_run_t *mailbox)
{
    step(mailbox);
    empty_ingress(mailbox);
    mailbox->drained = true;
    wg_mailbox_save(mailbox);
    if (mailbox->plan->ingress)
        wg_mesh_hold(mailbox->node->mesh, wg_planned_name(mailbox->plan->ingress), true);
}

void wg_mailbox_stop(wg_mailbox_run_t *mailbox)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    mailbox->drained = true;
    for (size_t i = 0; i < plan->group_count; i++) {
        wg_group_t *group = &mailbox->groups[i];
        WG_LIST_EACH (wg_consumer_t, consumer, &group->consumers, link)
            wg_consumer_leave(consumer);
        wg_backlog_clear(&group->backlog);
        free(group->consumer_ids.items);
    }
    wg_sink_close(mailbox->poison);
    for (size_t i = 0; i < plan->inputs.count; i++) {
        wg_batch_release(mailbox->inputs[i].batch);
        wg_reader_close(mailbox->inputs[i].reader);
        wg_chain_destroy(mailbox->inputs[i].chain);
    }
    if (plan->ingress)
        wg_mesh_hold(mailbox->node->mesh, wg_planned_name(plan->ingress), false);
    wg_mesh_unhook(&mailbox->gate);
    wg_mesh_unhook(&mailbox->tally);
    wg_task_cancel(&mailbox->step);
    wg_task_cancel(&mailbox->synced);
    wg_buffer_free(&mailbox->key);
    free(mailbox->seen.items);
    free(mailbox->inputs);
    free(mailbox);
}
