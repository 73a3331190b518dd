#include "mesh/streams/hooks.h"

#include "core/model/columns.h"
#include "mesh/streams/admission.h"

static const char *first_mark(wg_taints_t marks)
{
    const char *name = wg_taint_name((unsigned)__builtin_ctzll(marks));
    return name ? name : "an unknown mark";
}

/* RFC 10.5. The bound of a derived route is proven when its graph is compiled. */
static wg_taints_t forbidden_marks(const wg_descriptor_t *descriptor)
{
    bool watched =
        descriptor->time.taints && descriptor->identity.producer_kind != WG_PRODUCER_TRANSFORM;
    return watched ? ~wg_descriptor_bound(descriptor) : 0;
}

static wg_batch_t *refuse_excess(const wg_party_t *writer, wg_batch_t *batch, wg_error_t *error)
{
    const wg_descriptor_t *descriptor = writer->route->descriptor;
    wg_taints_t forbidden = forbidden_marks(descriptor);
    bool from_client = writer->caller && !descriptor->identity.producer[0] &&
                       (!writer->caller->node[0] || batch->origin.kind == WG_PRODUCER_APPLICATION);
    if (!forbidden || !from_client)
        return batch;
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; wg_records_next(&records, &record);) {
        if (!(record.taints & forbidden))
            continue;
        wg_fail(error, WG_INVALID, "record %llu bears %s, which is not among the 'taints' of %s",
                (unsigned long long)batch->sequence + records.index,
                first_mark(record.taints & forbidden), wg_route_short(&writer->route->name).text);
        return wg_batch_cut(batch, records.index - 1);
    }
    return batch;
}

/* A source inside the mesh cannot be refused without losing its records, so it is reported. */
static void report_excess(wg_route_state_t *route, const wg_batch_t *batch)
{
    wg_taints_t forbidden = forbidden_marks(route->descriptor), marks = 0;
    if (!forbidden)
        return;
    uint64_t exceeding = 0;
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; wg_records_next(&records, &record);) {
        exceeding += (record.taints & forbidden) != 0;
        marks |= record.taints & forbidden;
    }
    if (!exceeding)
        return;
    wg_loop_t *loop = route->mesh->loop;
    wg_route_text_t name = wg_route_short(&route->name);
    uint64_t *total = wg_counter(loop, "taint_bound_exceeded_total{route=\"%s\"}", name.text);
    if (!*total)
        wg_log(loop, WG_LOG_WARNING, "records of %s bear %s, which is not among its 'taints'",
               name.text, first_mark(marks));
    *total += exceeding;
    route->taints |= marks;
}

/* Runs the hooks from `*hook` on, as far as those of `last`, or past the one that returns NULL. */
static wg_batch_t *run_through(const wg_hook_t **hook, wg_hook_place_t last, wg_batch_t *batch,
                               wg_refusal_t *refusal)
{
    for (; batch && *hook && (*hook)->place <= last;
         *hook = WG_OWNER((*hook)->link.next, wg_hook_t, link))
        batch = (*hook)->admit((*hook)->context, batch, refusal);
    return batch;
}

static wg_batch_t *encode(const wg_party_t *writer, const wg_hook_t *hook, wg_batch_t *batch,
                          wg_refusal_t *refusal)
{
    report_excess(writer->route, batch);
    return run_through(&hook, WG_HOOK_ENCODING, batch, refusal);
}

/* What comes before a refused record goes on to the later steps, which may refuse an earlier one.
 */
wg_batch_t *wg_hooks_run(const wg_party_t *writer, wg_batch_t *batch, wg_refusal_t *refusal)
{
    const wg_hook_t *hook = WG_OWNER(writer->route->hooks.first, wg_hook_t, link);
    batch = run_through(&hook, WG_HOOK_FRAMING, batch, refusal);
    if (batch)
        batch =
            wg_admission_apply(writer->route->descriptor, batch, writer->caller, &refusal->error);
    if (batch)
        batch = refuse_excess(writer, batch, &refusal->error);
    batch = run_through(&hook, WG_HOOK_MIDDLEWARE, batch, refusal);
    for (size_t left = refusal->runs.count; left; left--)
        wg_queue_push(&refusal->runs, encode(writer, hook, wg_queue_pop(&refusal->runs), refusal));
    return batch ? encode(writer, hook, batch, refusal) : NULL;
}
