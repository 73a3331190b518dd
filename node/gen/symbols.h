/* The names that `wiregraph gen` gives a deployment's routes, and the writers of each language. */
#pragma once

#include "node/config/deployment.h"

/* A part of a name such as Ports.Read.Raw.ImuLeft.Accel.V1. */
typedef struct {
    wg_map_t children;                 /* By their part. */
    const wg_descriptor_t *descriptor; /* Of a leaf. */
} wg_symbol_t;

typedef struct {
    wg_deployment_t *deployment;
    /* Its children are Ports, StatePorts, WriteBindings, DeviceBindings and MailboxRefs. Below the
     * last three, a leaf is the request or ingress route. */
    wg_symbol_t root;
    WG_VECTOR(struct wg_named_type {
        const wg_schema_t *schema;
        char name[128];
    }) types;
} wg_symbols_t;

/* Fails if two routes would get one name. Clear it in either case. */
WG_NODISCARD wg_status_t wg_symbols_make(wg_symbols_t *symbols, wg_deployment_t *deployment,
                                         wg_error_t *error);
void wg_symbols_clear(wg_symbols_t *symbols);

/* The name of a route's payload type; NULL for raw bytes. */
const char *wg_symbols_type(const wg_symbols_t *symbols, const wg_descriptor_t *descriptor);
/* Another route of the same binding, or NULL. */
const wg_descriptor_t *wg_symbols_sibling(const wg_symbols_t *symbols,
                                          const wg_descriptor_t *request, wg_variant_t variant);
bool wg_port_is_readable(const wg_symbols_t *symbols, const wg_descriptor_t *descriptor);
bool wg_port_is_writable(const wg_descriptor_t *descriptor);

/* "imu_left" as "ImuLeft". */
wg_route_text_t wg_camel_case(const char *name);
/* Whether `words`, which have a space on either side, has this one. */
bool wg_words_have(const char *words, const char *word);

typedef struct {
    char of[WG_FIELDS_MAX][WG_NAME_SIZE + 2 * WG_FIELDS_MAX + 2];
} wg_members_t;

/* The fields' names as identifiers, all different. One that begins as the language's own do gets
 * an `n` before it, and one that is `reserved` a `_` after it. The caller frees them. */
wg_members_t *wg_members_name(const wg_schema_t *schema, bool (*is_own)(const char *name),
                              bool (*reserved)(const char *name));

void wg_generate_python(const wg_symbols_t *symbols, wg_buffer_t *out);
void wg_generate_c(const wg_symbols_t *symbols, wg_buffer_t *out);
