#include "node/writes/spout.h"

#include "core/base/text.h"

static void on_idle(void *context)
{
    wg_spout_flush(context);
}

void wg_spout_open(wg_spout_t *spout, wg_mesh_t *mesh, const wg_route_t *route,
                   const char *producer, wg_producer_kind_t kind, wg_callback_t *changed,
                   void *context)
{
    wg_write_spec_t spec = {.route = *route, .kind = kind, .changed = changed, .context = context};
    WG_SET_TEXT(spec.producer, producer);
    *spout = (wg_spout_t){.writer = wg_writer_open(mesh, &spec),
                          .fed = wg_mesh_route_begun(mesh, route)};
    wg_task_init(&spout->flush, mesh->loop, on_idle, spout);
}

void wg_spout_add(wg_spout_t *spout, const wg_record_t *record, const wg_address_t *parents,
                  size_t parent_count)
{
    spout->fed = true;
    wg_builder_add(&spout->builder, record);
    for (size_t i = 0; i < parent_count; i++)
        wg_builder_parents(&spout->builder, (wg_parents_t){parents[i], 1});
    if (wg_builder_full(&spout->builder))
        wg_spout_flush(spout);
    else
        wg_task_when_idle(&spout->flush);
}

void wg_spout_flush(wg_spout_t *spout)
{
    wg_batch_t *batch = wg_builder_finish(&spout->builder);
    if (!batch)
        return;
    if (wg_writer_state(spout->writer)->failed)
        spout->writer = wg_writer_renew(spout->writer);
    wg_writer_write(spout->writer, batch);
}

void wg_spout_gap(wg_spout_t *spout, wg_gap_t gap)
{
    wg_spout_flush(spout);
    wg_writer_write(spout->writer, wg_batch_create_gap((wg_cursor_t){0}, 1, gap));
}

void wg_spout_outage(wg_spout_t *spout)
{
    if (spout->fed)
        wg_spout_gap(spout, (wg_gap_t){WG_GAP_LINK});
    spout->fed = false;
}

void wg_spout_mark_restart(wg_spout_t *spout)
{
    if (wg_writer_mark_restart(spout->writer))
        spout->fed = false;
}

void wg_spout_close(wg_spout_t *spout)
{
    wg_task_cancel(&spout->flush);
    wg_builder_free(&spout->builder);
    wg_writer_close(spout->writer);
    spout->writer = NULL;
}
