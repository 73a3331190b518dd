/* The typed references of envelope.proto. What is made lives in `arena`, which has no limit. */
#pragma once

#include "core/schema/schema.h"
#include "proto/message.h"
#include "wiregraph/v1/envelope.pb-c.h"

/* An empty message of any type. */
void *wg_message_create(const ProtobufCMessageDescriptor *type, wg_arena_t *arena);
ProtobufCBinaryData wg_binary_copy(wg_bytes_t bytes, wg_arena_t *arena);

/* `schema` may be NULL. */
Wiregraph__V1__RouteRef *wg_route_ref(const wg_route_t *route, const wg_schema_t *schema,
                                      wg_arena_t *arena);
/* Accepts NULL, which is an error. */
WG_NODISCARD wg_status_t wg_route_from_ref(const Wiregraph__V1__RouteRef *ref, wg_route_t *route,
                                           wg_error_t *error);

Wiregraph__V1__ClockDomainRef *wg_named_clock_ref(const char *name, wg_arena_t *arena);
/* The clock of one boot of a node. */
Wiregraph__V1__ClockDomainRef *wg_boot_clock_ref(uint64_t boot, wg_arena_t *arena);
/* That boot, or 0 for any other clock and for NULL. */
uint64_t wg_clock_ref_boot(const Wiregraph__V1__ClockDomainRef *ref);
Wiregraph__V1__DomainTimestamp *wg_timestamp(Wiregraph__V1__ClockDomainRef *domain, int64_t ns,
                                             wg_arena_t *arena);
