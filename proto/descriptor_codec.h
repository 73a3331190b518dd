/* A descriptor as the `Descriptor` message of descriptor.proto, for the wire and the store. */
#pragma once

#include "core/model/descriptor.h"

/* Appends the message. Equal descriptors give equal bytes. */
void wg_descriptor_encode(const wg_descriptor_t *descriptor, wg_buffer_t *out);
/* Checks every name, enum and limit. What the message leaves out gets its default. */
WG_NODISCARD wg_status_t wg_descriptor_decode(wg_bytes_t bytes, wg_descriptor_t **out,
                                              wg_error_t *error);
