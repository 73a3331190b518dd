#include "mesh/streams/hooks.h"

#include "core/model/columns.h"
#include "mesh/streams/admission.h"

/* RFC 10.5. The bound of a derived route is proven when its graph is compiled. A source inside the
 * mesh cannot be refused without losing its records, so it is only counted. */
static wg_batch_t *enforce_bound(const wg_party_t *writer, wg_batch_t *batch, wg_error_t *error)
{
    const wg_descriptor_t *descriptor = writer->route->descriptor;
    if (!descriptor->time.taints || descriptor->identity.producer_kind == WG_PRODUCER_TRANSFORM)
        return batch;
    wg_taints_t bound = wg_descriptor_bound(descriptor);
    bool refusable = writer->caller && !descriptor->identity.producer[0] &&
                     (!writer->caller->node[0] || batch->origin.kind == WG_PRODUCER_APPLICATION);
    uint64_t exceeding = 0;
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; wg_records_next(&records, &record);) {
        wg_taints_t beyond = record.taints & ~bound;
        exceeding += beyond != 0;
        if (!beyond || !refusable)
            continue;
        const char *name = wg_taint_name((unsigned)__builtin_ctzll(beyond));
        wg_fail(error, WG_INVALID, "record %llu bears %s, which is not among the 'taints' of %s",
                (unsigned long long)batch->sequence + records.index,
                name ? name : "an unknown mark", wg_route_short(&writer->route->name).text);
        return wg_batch_cut(batch, records.index - 1);
    }
    if (exceeding)
        *wg_counter(writer->route->mesh->loop, "taint_bound_exceeded_total{route=\"%s\"}",
                    wg_route_short(&writer->route->name).text) += exceeding;
    return batch;
}

/* What comes before a refused record goes on to the later steps, which may refuse an earlier one.
 */
wg_batch_t *wg_hooks_run(const wg_party_t *writer, wg_batch_t *batch, wg_refusal_t *refusal)
{
    refusal->error.status = WG_OK;
    refusal->left_out = 0;
    const wg_hook_t *hook = WG_OWNER(writer->route->hooks.first, wg_hook_t, link);
    for (; batch && hook && hook->place == WG_HOOK_FRAMING;
         hook = WG_OWNER(hook->link.next, wg_hook_t, link))
        batch = hook->admit(hook->context, batch, refusal);
    if (batch)
        batch =
            wg_admission_apply(writer->route->descriptor, batch, writer->caller, &refusal->error);
    if (batch)
        batch = enforce_bound(writer, batch, &refusal->error);
    for (; batch && hook; hook = WG_OWNER(hook->link.next, wg_hook_t, link))
        batch = hook->admit(hook->context, batch, refusal);
    return batch;
}
