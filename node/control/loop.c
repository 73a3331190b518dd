#include "node/control/loop.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/model/extra.h"
#include "node/writes/binding.h"
#include "node/writes/inbox.h"
#include "node/writes/spout.h"

#define UNUSABLE (WG_COHERENCE_STALE_REPORTED | WG_SCHED_EXPIRED)
#define COHERENCE (WG_COHERENCE_WRITE_PENDING | WG_COHERENCE_ECHO_UNMATCHED)

typedef struct {
    wg_inbox_t inbox;
    bool known;
    int64_t born_ns;
    wg_taints_t taints;
} input_t;

struct wg_control_loop {
    wg_node_t *node;
    const wg_loop_plan_t *plan;
    wg_step_t *step;
    input_t inputs[WG_LOOP_ROUTES_MAX];
    wg_address_t parents[WG_LOOP_ROUTES_MAX];
    wg_inbox_t ticks, acks[WG_LOOP_ROUTES_MAX];
    int64_t awaited_until_ns[WG_LOOP_ROUTES_MAX];
    char key[WG_NAME_SIZE + 24]; /* Of the last writes. */
    wg_spout_t outputs[WG_LOOP_ROUTES_MAX], epochs;
    wg_task_t timer;
    int64_t due_ns, stepped_ns; /* The latter is WG_NO_TIME after an epoch without a step. */
    uint64_t epoch;
    double numbers[WG_FIELDS_MAX]; /* In the order of the plan's scope. */
    wg_pid_t pid;
    wg_buffer_t payload, extra;
    const char *status, *culprit;
    wg_provider_t provider;
};

static void take_input(wg_control_loop_t *loop, size_t index, const wg_arrival_t *arrival)
{
    const wg_loop_port_t *port = &loop->plan->inputs[index];
    wg_value_t values[WG_FIELDS_MAX];
    if (arrival->batch->gap.cause ||
        !wg_schema_decode(port->schema, arrival->record.payload, values))
        return;
    double *number = &loop->numbers[port->first];
    for (size_t i = 0; i < port->schema->count; i++) {
        if (!wg_type_is_text(port->schema->fields[i].type))
            *number++ = wg_value_number(port->schema->fields[i].type, values[i]);
    }
    loop->inputs[index].known = true;
    loop->inputs[index].born_ns = arrival->born_ns;
    loop->inputs[index].taints = arrival->record.taints;
    loop->parents[index] = arrival->address;
}

static void take_acks(wg_control_loop_t *loop, size_t index)
{
    wg_write_ack_t ack;
    for (wg_arrival_t arrival; wg_inbox_next(&loop->acks[index], &arrival);) {
        if (!arrival.batch->gap.cause && wg_write_ack_decode(arrival.record.payload, &ack) &&
            ack.outcome != WG_OUTCOME_ACCEPTED && wg_bytes_equal(ack.key, wg_text(loop->key)))
            loop->awaited_until_ns[index] = 0;
    }
}

static void collect(void *context)
{
    wg_control_loop_t *loop = context;
    for (size_t i = 0; i < loop->plan->output_count && loop->plan->awaits_writes; i++)
        take_acks(loop, i);
    for (size_t i = 0; i < loop->plan->input_count; i++) {
        for (wg_arrival_t arrival; wg_inbox_next(&loop->inputs[i].inbox, &arrival);)
            take_input(loop, i, &arrival);
    }
}

/* Why the snapshot cannot be used, or NULL. */
static const char *fault_of_snapshot(wg_control_loop_t *loop)
{
    for (size_t i = 0; i < loop->plan->input_count; i++) {
        const input_t *input = &loop->inputs[i];
        int64_t max_age_ns = loop->plan->inputs[i].max_age_ns;
        loop->culprit = loop->plan->inputs[i].name;
        if (!input->known)
            return "missing";
        if (input->taints & UNUSABLE ||
            (max_age_ns && input->born_ns < loop->node->loop->now_ns - max_age_ns))
            return "stale";
        if (loop->plan->awaits_writes && input->taints & WG_COHERENCE_WRITE_PENDING)
            return "pending";
    }
    loop->culprit = "";
    for (size_t i = 0; i < loop->plan->output_count; i++) {
        if (loop->awaited_until_ns[i] > loop->node->loop->now_ns)
            return "pending";
    }
    return NULL;
}

static double evaluate(const wg_expression_t *expression, const wg_value_t *snapshot)
{
    return wg_value_number(
        wg_expression_type(expression),
        wg_expression_evaluate(expression, &(wg_item_t){.values = snapshot}, NULL));
}

/* Every expression sees the same snapshot, so their order does not matter. */
static bool run_step(wg_control_loop_t *loop, double dt, double *outputs)
{
    const wg_loop_plan_t *plan = loop->plan;
    double *state = &loop->numbers[plan->input_numbers];
    state[plan->state_count] = (double)loop->epoch;
    state[plan->state_count + 1] = dt;
    wg_value_t snapshot[WG_FIELDS_MAX];
    for (size_t i = 0; i < plan->scope->count; i++)
        snapshot[i].f = loop->numbers[i];
    if (plan->when && evaluate(plan->when, snapshot) == 0) {
        loop->stepped_ns = WG_NO_TIME;
        return false;
    }
    if (loop->step)
        return loop->step(&(wg_epoch_t){loop->epoch, dt, loop->numbers, state, outputs,
                                        plan->input_numbers, plan->state_count,
                                        plan->output_numbers});
    for (size_t i = 0; i < plan->output_numbers; i++)
        outputs[i] = plan->output_steps[i] ? evaluate(plan->output_steps[i], snapshot) : 0;
    for (size_t i = 0; i < plan->state_count; i++)
        state[i] = plan->state_steps[i] ? evaluate(plan->state_steps[i], snapshot) : state[i];
    if (plan->measured)
        outputs[plan->pid_output] =
            wg_pid_step(&loop->pid, &plan->gains, evaluate(plan->setpoint, snapshot),
                        evaluate(plan->measured, snapshot), dt);
    return true;
}

static wg_record_t record_of(wg_control_loop_t *loop, const wg_schema_t *schema,
                             const wg_value_t *values)
{
    loop->payload.size = 0;
    wg_schema_encode(schema, values, &loop->payload);
    wg_record_t record = wg_record(wg_buffer_bytes(&loop->payload));
    record.extra = wg_buffer_bytes(&loop->extra);
    return record;
}

static void write_outputs(wg_control_loop_t *loop, const double *numbers, int64_t expires_ns)
{
    const wg_loop_plan_t *plan = loop->plan;
    wg_taints_t taints = plan->period_ns ? WG_DET_PROCESSING_CLOCK : 0;
    for (size_t i = 0; i < plan->input_count; i++)
        taints |= loop->inputs[i].taints & ~COHERENCE;
    wg_schedule_t schedule = wg_schedule_none();
    schedule.expires = (wg_instant_t){loop->node->loop->boot, expires_ns};
    size_t unguarded = loop->extra.size;
    wg_schedule_put(&schedule, &loop->extra);
    if (plan->awaits_writes) {
        snprintf(loop->key, sizeof loop->key, "%s-%" PRIx64, plan->name,
                 wg_random(loop->node->loop));
        wg_pb_bytes(&loop->extra, WG_EXTRA_IDEMPOTENCY_KEY, wg_text(loop->key));
    }
    for (size_t i = 0; i < plan->output_count; i++) {
        loop->awaited_until_ns[i] = plan->awaits_writes ? expires_ns : 0;
        const wg_schema_t *schema = plan->outputs[i].schema;
        wg_value_t values[WG_FIELDS_MAX] = {0};
        for (size_t j = 0; j < schema->count; j++) {
            if (!wg_type_is_text(schema->fields[j].type))
                values[j] = wg_value_nearest(schema->fields[j].type, *numbers++);
        }
        wg_record_t record = record_of(loop, schema, values);
        record.taints = taints;
        wg_spout_add(&loop->outputs[i], &record, loop->parents, plan->input_count);
        wg_spout_flush(&loop->outputs[i]);
    }
    loop->extra.size = unguarded;
}

static const char *attempt_epoch(wg_control_loop_t *loop, int64_t began_ns)
{
    const wg_loop_plan_t *plan = loop->plan;
    int64_t now_ns = loop->node->loop->now_ns, last_ns = loop->stepped_ns;
    const char *fault = fault_of_snapshot(loop);
    loop->stepped_ns = WG_NO_TIME;
    if (fault)
        return fault;
    if (began_ns <= now_ns - plan->expires_ns)
        return "late";
    /* After a stall, the controller must not integrate over the whole of it. */
    int64_t step_ns =
        last_ns == WG_NO_TIME
            ? 0
            : WG_MIN(now_ns - last_ns, plan->period_ns ? 3 * plan->period_ns : plan->expires_ns);
    double outputs[WG_FIELDS_MAX] = {0};
    loop->stepped_ns = now_ns;
    if (!run_step(loop, (double)step_ns / 1e9, outputs))
        return "idle";
    for (size_t i = 0; i < plan->output_numbers; i++) {
        if (!isfinite(outputs[i]))
            return "not_finite";
    }
    write_outputs(loop, outputs, began_ns + plan->expires_ns);
    return "wrote";
}

/* The seal: inputs are read only before the step, and nothing else runs on this node until the
 * writes are out. So whatever follows from them can enter only a later snapshot. */
static void run_epoch(wg_control_loop_t *loop, int64_t began_ns)
{
    collect(loop);
    loop->extra.size = 0;
    wg_extra_put_number(&loop->extra, WG_EXTRA_CONTROL_EPOCH, ++loop->epoch);
    loop->status = attempt_epoch(loop, began_ns);
    wg_value_t values[] = {
        {.u = loop->epoch}, {.bytes = wg_text(loop->status)}, {.bytes = wg_text(loop->culprit)}};
    wg_record_t record = record_of(loop, loop->plan->epochs->descriptor->schema.type, values);
    wg_spout_add(&loop->epochs, &record, NULL, 0);
    wg_spout_flush(&loop->epochs); /* A reload may end the loop in this very turn. */
}

static void on_timer(void *context)
{
    wg_control_loop_t *loop = context;
    int64_t now_ns = loop->node->loop->now_ns, period_ns = loop->plan->period_ns;
    run_epoch(loop, now_ns);
    loop->due_ns +=
        ((now_ns - loop->due_ns) / period_ns + 1) * period_ns; /* Missed ticks are skipped. */
    wg_task_at(&loop->timer, loop->due_ns);
}

static void on_ticks(void *context)
{
    wg_control_loop_t *loop = context;
    for (wg_arrival_t arrival; wg_inbox_next(&loop->ticks, &arrival);) {
        if (!arrival.batch->gap.cause)
            run_epoch(loop, arrival.born_ns);
    }
}

static void report(void *context, wg_facts_t *facts)
{
    const wg_control_loop_t *loop = context;
    const wg_loop_plan_t *plan = loop->plan;
    for (const wg_loop_port_t *output = plan->outputs; output < plan->outputs + plan->output_count;
         output++) {
        for (const wg_loop_port_t *input = plan->inputs; input < plan->inputs + plan->input_count;
             input++) {
            wg_facts_edge(facts, &(wg_edge_fact_t){&input->route, &output->route, "control",
                                                   plan->name, true});
            if (strcmp(input->name, loop->culprit) != 0)
                continue;
            char text[200];
            snprintf(text, sizeof text, "the input '%s' of loop %s is %s", input->name, plan->name,
                     loop->status);
            wg_facts_cause(facts,
                           &(wg_cause_fact_t){&output->route, "stale_input", text, &input->route});
        }
    }
}

static void open_spout(wg_control_loop_t *loop, wg_spout_t *spout, const wg_route_t *route)
{
    wg_spout_open(spout, loop->node->mesh, route, loop->plan->name, WG_PRODUCER_CONTROL_LOOP, NULL,
                  NULL);
    wg_spout_mark_restart(spout);
}

wg_control_loop_t *wg_control_loop_create(wg_node_t *node, const wg_loop_plan_t *plan,
                                          wg_step_t *step)
{
    wg_control_loop_t *loop = WG_NEW(wg_control_loop_t);
    *loop = (wg_control_loop_t){.node = node,
                                .plan = plan,
                                .step = step,
                                .stepped_ns = WG_NO_TIME,
                                .culprit = "",
                                .due_ns = node->loop->now_ns + plan->period_ns,
                                .provider = {.report = report, .context = loop}};
    memcpy(&loop->numbers[plan->input_numbers], plan->initial_state,
           plan->state_count * sizeof(double));
    for (size_t i = 0; i < plan->input_count; i++)
        wg_inbox_open(&loop->inputs[i].inbox, node, &plan->inputs[i].route, WG_START_LAST,
                      plan->name, collect, loop);
    for (size_t i = 0; i < plan->output_count; i++)
        open_spout(loop, &loop->outputs[i], &plan->outputs[i].route);
    open_spout(loop, &loop->epochs, &plan->epochs->descriptor->identity.route);
    for (size_t i = 0; i < plan->output_count && plan->awaits_writes; i++) {
        wg_route_t acks = wg_route_with(plan->outputs[i].route, WG_VARIANT_ACK);
        wg_inbox_open(&loop->acks[i], node, &acks, WG_START_LIVE, plan->name, collect, loop);
    }
    wg_task_init(&loop->timer, node->loop, on_timer, loop);
    if (plan->period_ns)
        wg_task_at(&loop->timer, loop->due_ns);
    else
        wg_inbox_open(&loop->ticks, node, &plan->tick, WG_START_LIVE, plan->name, on_ticks, loop);
    wg_provider_add(node, &loop->provider);
    return loop;
}

void wg_control_loop_move(wg_control_loop_t *loop, const wg_loop_plan_t *plan)
{
    loop->plan = plan;
    loop->culprit = "";
}

void wg_control_loop_destroy(wg_control_loop_t *loop)
{
    for (size_t i = 0; i < WG_LOOP_ROUTES_MAX; i++) {
        wg_inbox_close(&loop->inputs[i].inbox);
        wg_inbox_close(&loop->acks[i]);
        wg_spout_close(&loop->outputs[i]);
    }
    wg_inbox_close(&loop->ticks);
    wg_spout_close(&loop->epochs);
    wg_task_cancel(&loop->timer);
    wg_list_remove(&loop->provider.link);
    wg_buffer_free(&loop->payload);
    wg_buffer_free(&loop->extra);
    free(loop);
}
