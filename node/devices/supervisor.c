#include "node/devices/supervisor.h"

#include "core/base/text.h"

/* Looking for a missing device costs nothing, so a replugged one need not wait out a backoff. */
#define HOT_PLUG_NS WG_MS(250)
#define PROBE_AGAIN_NS WG_SECONDS(2)

const char *const wg_target_names[] = {"",          "detached", "discoverable",
                                       "connected", "quiesced", NULL};
const char *const wg_link_state_names[] = {"",          "absent",      "discovering",  "connecting",
                                           "connected", "backing_off", "disconnected", "failed",
                                           "quiesced",  NULL};

wg_intent_t wg_intent_default(void)
{
    return (wg_intent_t){WG_TARGET_CONNECTED,
                         {WG_RETRY_EXPONENTIAL_BACKOFF, 0, WG_MS(100), WG_SECONDS(5), 0.2},
                         true};
}

static wg_loop_t *loop_of(const wg_link_supervisor_t *supervisor)
{
    return supervisor->attempt.loop;
}

static void enter(wg_link_supervisor_t *supervisor, wg_link_state_t state, const char *reason)
{
    if (state == supervisor->state &&
        strncmp(reason, supervisor->reason, sizeof supervisor->reason - 1) == 0)
        return;
    supervisor->state = state;
    WG_SET_TEXT(supervisor->reason, reason);
    supervisor->spec.changed(supervisor->spec.context);
}

static void discard(void *context)
{
    wg_link_supervisor_t *supervisor = context;
    wg_carrier_destroy(supervisor->carrier);
    supervisor->carrier = NULL;
    supervisor->open = supervisor->spent = false;
    wg_task_cancel(&supervisor->discard);
    wg_task_cancel(&supervisor->silence);
}

/* A carrier cannot be destroyed inside its own event. */
static void retire(wg_link_supervisor_t *supervisor, int64_t delay_ns)
{
    supervisor->open = false;
    supervisor->spent = true;
    wg_task_soon(&supervisor->discard);
    supervisor->retry_ns = delay_ns == WG_NEVER ? WG_NEVER : loop_of(supervisor)->now_ns + delay_ns;
    wg_task_at(&supervisor->attempt, supervisor->retry_ns);
}

static void fail(wg_link_supervisor_t *supervisor, bool absent, const char *reason)
{
    const wg_intent_t *intent = &supervisor->intent;
    if (supervisor->probing) {
        retire(supervisor, PROBE_AGAIN_NS);
        enter(supervisor, WG_STATE_ABSENT, reason);
        return;
    }
    bool lost = supervisor->open;
    supervisor->attempts += !lost;
    int64_t delay_ns =
        lost && !intent->keep_alive
            ? WG_NEVER
            : wg_retry_delay(&intent->retry, supervisor->attempts, loop_of(supervisor));
    if (absent && delay_ns != WG_NEVER && !intent->retry.max_attempts)
        delay_ns = WG_MIN(delay_ns, HOT_PLUG_NS);
    retire(supervisor, delay_ns);
    bool rests = intent->retry.mode == WG_RETRY_MANUAL_ONLY || (lost && !intent->keep_alive);
    if (lost || rests)
        enter(supervisor, WG_STATE_DISCONNECTED, reason);
    if (!rests)
        enter(supervisor,
              delay_ns == WG_NEVER ? WG_STATE_FAILED
              : absent             ? WG_STATE_ABSENT
                                   : WG_STATE_BACKING_OFF,
              reason);
}

void wg_link_supervisor_drop(wg_link_supervisor_t *supervisor, const char *reason)
{
    if (supervisor->open)
        fail(supervisor, false, reason);
}

static void enter_open_state(wg_link_supervisor_t *supervisor)
{
    supervisor->opened_ns = supervisor->heard_ns = loop_of(supervisor)->now_ns;
    if (supervisor->spec.stale_ns)
        wg_task_after(&supervisor->silence, supervisor->spec.stale_ns);
    enter(supervisor,
          supervisor->intent.target == WG_TARGET_QUIESCED ? WG_STATE_QUIESCED : WG_STATE_CONNECTED,
          "");
}

static void on_silence(void *context)
{
    wg_link_supervisor_t *supervisor = context;
    int64_t due_ns = supervisor->heard_ns + supervisor->spec.stale_ns;
    if (supervisor->state != WG_STATE_CONNECTED)
        return;
    if (due_ns > loop_of(supervisor)->now_ns) {
        wg_task_at(&supervisor->silence, due_ns);
        return;
    }
    wg_error_t cause;
    wg_fail(&cause, WG_TIMEOUT, "silent for %s", wg_duration_text(supervisor->spec.stale_ns).text);
    wg_link_supervisor_drop(supervisor, cause.message);
}

static void on_lost(wg_link_supervisor_t *supervisor, const char *reason)
{
    wg_retry_mode_t mode = supervisor->intent.retry.mode;
    if (!supervisor->open)
        return;
    if (!supervisor->intent.keep_alive || mode == WG_RETRY_NONE || mode == WG_RETRY_MANUAL_ONLY) {
        fail(supervisor, false, reason);
        return;
    }
    supervisor->open = false;
    enter(supervisor, WG_STATE_DISCONNECTED, reason);
    enter(supervisor, WG_STATE_CONNECTING, "");
}

static void on_changed(void *context, wg_carrier_event_t event, const char *reason)
{
    wg_link_supervisor_t *supervisor = context;
    if (supervisor->spent)
        return;
    if (event == WG_CARRIER_OPENED && supervisor->probing) {
        retire(supervisor, PROBE_AGAIN_NS);
        enter(supervisor, WG_STATE_DISCONNECTED, "present");
    } else if (event == WG_CARRIER_OPENED) {
        supervisor->open = true;
        supervisor->attempts = 0;
        enter_open_state(supervisor);
    } else if (event == WG_CARRIER_LOST) {
        on_lost(supervisor, reason);
    } else if (event != WG_CARRIER_WRITABLE) {
        fail(supervisor, event == WG_CARRIER_ABSENT, reason);
    } else if (supervisor->state == WG_STATE_CONNECTED) {
        supervisor->spec.writable(supervisor->spec.context);
    }
}

static void on_received(void *context, wg_bytes_t bytes)
{
    wg_link_supervisor_t *supervisor = context;
    if (supervisor->state == WG_STATE_CONNECTED)
        supervisor->spec.received(supervisor->spec.context, bytes);
}

static void attempt(void *context)
{
    static const wg_carrier_events_t EVENTS = {on_changed, on_received};
    wg_link_supervisor_t *supervisor = context;
    discard(supervisor);
    supervisor->retry_ns = WG_NEVER;
    if (supervisor->intent.target == WG_TARGET_DETACHED) {
        enter(supervisor, WG_STATE_DISCONNECTED, "detached");
        return;
    }
    wg_opening_t opening = supervisor->spec.opening;
    opening.probe = supervisor->intent.target == WG_TARGET_DISCOVERABLE;
    if (opening.probe && !supervisor->probing)
        enter(supervisor, WG_STATE_DISCOVERING, "");
    supervisor->probing = opening.probe;

    wg_error_t error;
    wg_opener_t *opener = supervisor->spec.opener;
    wg_status_t status = opener->open(opener, &opening, &supervisor->carrier, &error);
    if (status != WG_OK) {
        fail(supervisor, status == WG_NOT_FOUND, error.message);
        return;
    }
    supervisor->carrier->events = &EVENTS;
    supervisor->carrier->context = supervisor;
    if (!opening.probe)
        enter(supervisor, WG_STATE_CONNECTING, "");
}

void wg_link_supervisor_init(wg_link_supervisor_t *supervisor, wg_loop_t *loop,
                             const wg_link_supervisor_spec_t *spec, const wg_intent_t *intent)
{
    *supervisor = (wg_link_supervisor_t){
        .spec = *spec, .intent = *intent, .heard_ns = loop->now_ns, .retry_ns = WG_NEVER};
    wg_task_init(&supervisor->attempt, loop, attempt, supervisor);
    wg_task_init(&supervisor->discard, loop, discard, supervisor);
    wg_task_init(&supervisor->silence, loop, on_silence, supervisor);
    /* Last in the turn, so that a stored intent replaces this one before the link is touched. */
    wg_task_when_idle(&supervisor->attempt);
}

void wg_link_supervisor_clear(wg_link_supervisor_t *supervisor)
{
    discard(supervisor);
    wg_task_cancel(&supervisor->attempt);
}

void wg_link_supervisor_intend(wg_link_supervisor_t *supervisor, const wg_intent_t *intent,
                               bool reconnect)
{
    supervisor->intent = *intent;
    supervisor->attempts = 0;
    /* Pausing an agent would lose what it sends meanwhile; in a new session it sends that again. */
    bool resumes_agent = supervisor->spec.opening.framed && supervisor->state == WG_STATE_QUIESCED;
    if (supervisor->open && intent->target >= WG_TARGET_CONNECTED && !reconnect && !resumes_agent) {
        enter_open_state(supervisor);
        return;
    }
    bool was_open = supervisor->open;
    supervisor->probing = false;
    discard(supervisor);
    wg_task_cancel(&supervisor->attempt);
    if (was_open && intent->target != WG_TARGET_DETACHED) {
        supervisor->retry_ns = loop_of(supervisor)->now_ns;
        enter(supervisor, WG_STATE_DISCONNECTED, "as requested");
    }
    attempt(supervisor);
}

bool wg_link_supervisor_arrived(const wg_link_supervisor_t *supervisor)
{
    if (supervisor->intent.target == WG_TARGET_DETACHED)
        return !supervisor->carrier;
    return supervisor->intent.target == WG_TARGET_DISCOVERABLE ? supervisor->probing
                                                               : supervisor->open;
}

bool wg_link_supervisor_gave_up(const wg_link_supervisor_t *supervisor)
{
    return supervisor->spent && supervisor->retry_ns == WG_NEVER;
}

void wg_link_supervisor_heard(wg_link_supervisor_t *supervisor)
{
    supervisor->heard_ns = loop_of(supervisor)->now_ns;
}

bool wg_link_supervisor_send(wg_link_supervisor_t *supervisor, wg_bytes_t bytes)
{
    return supervisor->state == WG_STATE_CONNECTED &&
           supervisor->carrier->ops->send(supervisor->carrier, bytes);
}
