/* What those outside the mesh may see of a route. */
#pragma once

#include "mesh/mesh.h"

/* Takes a batch, and returns it without the fields that the route redacts. */
static inline wg_batch_t *wg_redact_for_outsider(wg_mesh_t *mesh, const wg_descriptor_t *descriptor,
                                                 wg_batch_t *batch)
{
    static const wg_caller_t outsider = {.address = "a third party"};
    if (!mesh->guard.redact || batch->gap.cause)
        return batch;
    return mesh->guard.redact(mesh->guard.context, &outsider, descriptor, batch);
}
