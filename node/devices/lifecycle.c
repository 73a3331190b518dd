#include "node/devices/lifecycle.h"

#include <strings.h>

#include "core/base/text.h"

enum { TARGET, RETRY, MAX_ATTEMPTS, BACKOFF_MS, MAX_BACKOFF_MS, JITTER, ONCE, RECONNECT };
enum { STATE, REASON, ATTEMPT, RETRY_IN_MS };

wg_schema_t *wg_intent_schema(void)
{
    static const wg_field_t FIELDS[] = {
        {"target", WG_TYPE_STRING},  {"retry", WG_TYPE_STRING},       {"max_attempts", WG_TYPE_U32},
        {"backoff_ms", WG_TYPE_U32}, {"max_backoff_ms", WG_TYPE_U32}, {"jitter", WG_TYPE_F32},
        {"once", WG_TYPE_BOOL},      {"reconnect", WG_TYPE_BOOL}};
    wg_schema_t *schema = NULL;
    WG_ASSERT(wg_schema_create("LifecycleIntent", 1, FIELDS, WG_COUNT(FIELDS), &schema, NULL) ==
              WG_OK);
    return schema;
}

wg_schema_t *wg_observation_schema(void)
{
    static const wg_field_t FIELDS[] = {{"state", WG_TYPE_STRING},
                                        {"reason", WG_TYPE_STRING},
                                        {"attempt", WG_TYPE_U32},
                                        {"retry_in_ms", WG_TYPE_U64}};
    wg_schema_t *schema = NULL;
    WG_ASSERT(wg_schema_create("LifecycleObservation", 1, FIELDS, WG_COUNT(FIELDS), &schema,
                               NULL) == WG_OK);
    return schema;
}

/* 0 if it is none of them. */
static int index_of(wg_bytes_t word, const char *const *names)
{
    for (int i = 1; names[i]; i++) {
        if (word.size == strlen(names[i]) &&
            strncasecmp((const char *)word.data, names[i], word.size) == 0)
            return i;
    }
    return 0;
}

static wg_status_t vet(void *context, const wg_value_t *values, wg_error_t *error)
{
    (void)context;
    if (!index_of(values[TARGET].bytes, wg_target_names))
        return wg_fail(error, WG_INVALID,
                       "'target' is one of detached, discoverable, connected and quiesced");
    if (values[RETRY].bytes.size && !index_of(values[RETRY].bytes, wg_retry_mode_names))
        return wg_fail(error, WG_INVALID,
                       "'retry' is one of none, immediate, fixed_backoff, exponential_backoff and "
                       "manual_only");
    return values[JITTER].f < 0 || values[JITTER].f > 1
               ? wg_fail(error, WG_INVALID, "'jitter' runs from 0 to 1")
               : WG_OK;
}

static void answer(wg_lifecycle_t *lifecycle)
{
    const wg_link_supervisor_t *supervisor = lifecycle->supervisor;
    bool arrived = wg_link_supervisor_arrived(supervisor);
    if (!lifecycle->awaited || !(arrived || wg_link_supervisor_gave_up(supervisor)))
        return;
    wg_binding_answer(lifecycle->binding, lifecycle->awaited,
                      arrived ? WG_OUTCOME_APPLIED : WG_OUTCOME_REJECTED,
                      wg_text(arrived ? "" : supervisor->reason));
    lifecycle->awaited = 0;
}

/* What a request leaves at zero stays as the deployment file has it. */
static bool intend(void *context, const wg_order_t *order)
{
    wg_lifecycle_t *lifecycle = context;
    const wg_value_t *values = order->values;
    wg_intent_t intent = lifecycle->plan->intent;
    wg_retry_t *retry = &intent.retry;
    intent.target = (wg_target_t)index_of(values[TARGET].bytes, wg_target_names);
    intent.keep_alive &= !values[ONCE].u;
    if (values[RETRY].bytes.size)
        retry->mode = (wg_retry_mode_t)index_of(values[RETRY].bytes, wg_retry_mode_names);
    if (values[MAX_ATTEMPTS].u)
        retry->max_attempts = (uint32_t)values[MAX_ATTEMPTS].u;
    if (values[BACKOFF_MS].u)
        retry->initial_backoff_ns = WG_MS(values[BACKOFF_MS].u);
    if (values[MAX_BACKOFF_MS].u)
        retry->max_backoff_ns = WG_MS(values[MAX_BACKOFF_MS].u);
    if (values[JITTER].f > 0)
        retry->jitter = values[JITTER].f;
    lifecycle->awaited = 0;
    wg_link_supervisor_intend(lifecycle->supervisor, &intent, values[RECONNECT].u);
    lifecycle->awaited = order->id;
    answer(lifecycle);
    return true;
}

/* A device that keeps failing for one reason gets one line, not one per attempt. */
static void log_change(wg_lifecycle_t *lifecycle, wg_node_t *node)
{
    const wg_link_supervisor_t *supervisor = lifecycle->supervisor;
    const char *state = wg_link_state_names[supervisor->state];
    const char *news =
        *supervisor->reason && supervisor->state != WG_STATE_FAILED ? supervisor->reason : state;
    if (supervisor->state == WG_STATE_CONNECTING || strcmp(news, lifecycle->logged) == 0)
        return;
    WG_SET_TEXT(lifecycle->logged, news);
    wg_log(node->loop, *supervisor->reason ? WG_LOG_WARNING : WG_LOG_INFO, "device %s is %s%s%s",
           lifecycle->plan->name, supervisor->state == WG_STATE_BACKING_OFF ? "backing off" : state,
           *supervisor->reason ? ": " : "", supervisor->reason);
    wg_mesh_event(node->mesh, &(wg_event_t){"link", state, &lifecycle->plan->events,
                                            lifecycle->plan->name, supervisor->reason});
}

void wg_lifecycle_observe(wg_lifecycle_t *lifecycle, wg_node_t *node)
{
    const wg_link_supervisor_t *supervisor = lifecycle->supervisor;
    wg_value_t values[] = {
        [STATE] = {.bytes = wg_text(wg_link_state_names[supervisor->state])},
        [REASON] = {.bytes = wg_text(supervisor->reason)},
        [ATTEMPT] = {.u = supervisor->attempts},
        [RETRY_IN_MS] = {.u = supervisor->retry_ns == WG_NEVER
                                  ? 0
                                  : (uint64_t)((supervisor->retry_ns - node->loop->now_ns) /
                                               WG_MS(1))},
    };
    wg_buffer_t payload = {0};
    wg_schema_encode(lifecycle->plan->lifecycle.state, values, &payload);
    wg_record_t record = wg_record(wg_buffer_bytes(&payload));
    wg_spout_add(&lifecycle->events, &record, NULL, 0);
    wg_buffer_free(&payload);
    answer(lifecycle);
    wg_binding_report(lifecycle->binding, values, 0, NULL);
    log_change(lifecycle, node);
}

void wg_lifecycle_open(wg_lifecycle_t *lifecycle, wg_node_t *node, const wg_device_plan_t *plan,
                       wg_link_supervisor_t *supervisor)
{
    *lifecycle = (wg_lifecycle_t){.plan = plan, .supervisor = supervisor};
    wg_spout_open(&lifecycle->events, node->mesh, &plan->events, plan->name,
                  WG_PRODUCER_LIFECYCLE_SERVICE, NULL, NULL);
    wg_spout_mark_restart(&lifecycle->events);
    lifecycle->binding = wg_binding_create(
        node, &plan->lifecycle,
        &(wg_actuator_t){.send = intend, .vet = vet, .context = lifecycle, .delivers = true});
    wg_binding_link(lifecycle->binding, true);
}

void wg_lifecycle_close(wg_lifecycle_t *lifecycle)
{
    wg_binding_destroy(lifecycle->binding);
    wg_spout_close(&lifecycle->events);
}
