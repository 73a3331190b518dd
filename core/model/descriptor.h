/* Everything declared about one route, in the ten blocks of RFC 7. Immutable once shared. */
#pragma once

#include "core/model/batch.h"
#include "core/schema/schema.h"

enum { WG_COPIES_MAX = 8, WG_ALIASES_MAX = 4, WG_NAMES_MAX = 8, WG_DESCRIPTION_SIZE = 200 };

#define WG_LANES ((wg_lane_t)(WG_LANE_DEBUG + 1))

/* What a full queue does. The numbers are those of the wire's OverflowPolicy. */
typedef enum {
    WG_OVERFLOW_BLOCK = 1,
    WG_OVERFLOW_DROP_OLDEST,
    WG_OVERFLOW_DROP_NEWEST,
    WG_OVERFLOW_COALESCE_LATEST,
    WG_OVERFLOW_DEADLINE_DROP,
    WG_OVERFLOW_SPILL_TO_STORE,
    WG_OVERFLOW_REJECT_WRITE,
} wg_overflow_t;

/* Who may see a route (RFC 20.1), from the fewest to the most. The numbers travel on the wire. */
typedef enum {
    WG_EXPORT_PRIVATE = 1, /* The parts of the mesh that the deployment file wires to it. */
    WG_EXPORT_RUNTIME,     /* Also clients on its own node. */
    WG_EXPORT_APPLICATION, /* Every member and client of the mesh: the default. */
    WG_EXPORT_THIRD_PARTY, /* Also those outside it. */
} wg_export_t;

/* The names of each in the deployment file, by number, as wg_yaml_enum takes them. */
extern const char *const wg_lane_names[],
    *const wg_overflow_names[], *const wg_export_names[], *const wg_producer_kind_names[];

typedef struct {
    char names[WG_NAMES_MAX][WG_NAME_SIZE];
    size_t count;
} wg_names_t;

typedef struct {
    uint32_t references;
    struct {
        wg_route_t route;
        char node[WG_NAME_SIZE]; /* The owner, which orders it. */
        /* Its one source inside the mesh, such as a device or an operator. Empty if clients
         * publish to it; otherwise they are refused. */
        char producer[WG_NAME_SIZE];
        wg_producer_kind_t producer_kind;
        wg_route_t aliases[WG_ALIASES_MAX];
        size_t alias_count;
        char description[WG_DESCRIPTION_SIZE];
    } identity;
    struct {
        wg_schema_t *type; /* Owned; NULL for raw bytes. */
        bool lazy;         /* Records are headers, and payloads are opened on demand. */
    } schema;
    struct {
        char field[WG_NAME_SIZE]; /* Gives the logical time of published records; may be empty. */
        int64_t unit_ns;          /* Of that field. */
        char clock[WG_NAME_SIZE]; /* The domain of the logical time; empty for UTC. */
        bool processing_time;     /* Its records may depend on when they were processed. */
        bool control_epochs;      /* Its records carry the epoch of a control loop. */
        int64_t lateness_ns;      /* How far its watermark trails its newest record. */
        int64_t ttl_ns;           /* How long a record stays valid; 0 for ever. */
        wg_taints_t taints;       /* The declared upper bound (RFC 10.5). */
    } time;
    struct {
        char key_field[WG_NAME_SIZE]; /* Gives their partition key, as text; may be empty. */
        uint32_t partitions;          /* 0 if it is not partitioned. */
        uint32_t resequence_window;   /* In frames, on its device's link; 0 for none. */
    } ordering;
    struct {
        wg_lane_t lane;
        /* How long a subscriber may hold back an unretained route before it is skipped. */
        int64_t stall_ns;
        wg_overflow_t overflow;
        char mailbox[WG_NAME_SIZE]; /* Whose ingress or egress it is; may be empty. */
        bool fire_and_forget; /* A write route without a shadow; its records are tainted so. */
    } flow;
    struct {
        bool retained;
        uint64_t max_bytes;
        int64_t max_age_ns; /* 0 for no limit. */
        char copies[WG_COPIES_MAX][WG_NAME_SIZE];
        size_t copy_count;
        /* How many stores, the owner's among them, must have synced a record before its
         * publisher is done. */
        uint32_t acks;
        int64_t payload_lease_ns; /* How long a lazy payload can be opened; 0 for the default. */
    } retention;
    struct {
        wg_names_t read, write, open; /* The roles that may; with none, any that has the right. */
        wg_names_t redact;            /* Fields hidden from those who may not open payloads. */
        char label[WG_NAME_SIZE];     /* The security label of its envelopes; may be empty. */
    } security;
    struct {
        wg_export_t level;
        bool query, debug; /* Whether those planes show it; both by default. */
    } visibility;
    struct {
        char transport[WG_NAME_SIZE]; /* The class of its device's link. All may be empty. */
        char device_class[WG_NAME_SIZE], resource_class[WG_NAME_SIZE];
        char ephemeral_scope[WG_NAME_SIZE];
    } environment;
    struct {
        bool audit, trace, metrics, peek, explain; /* All by default. */
    } debug;
} wg_descriptor_t;

/* With every default: raw bytes, unretained, published by clients. */
wg_descriptor_t *wg_descriptor_create(const wg_route_t *route, const char *node);
/* Both accept NULL. */
wg_descriptor_t *wg_descriptor_retain(const wg_descriptor_t *descriptor);
void wg_descriptor_release(wg_descriptor_t *descriptor);

/* The marks that its records may bear: those declared, and those of a node without a wall clock. */
static inline wg_taints_t wg_descriptor_bound(const wg_descriptor_t *descriptor)
{
    return descriptor->time.taints |
           (descriptor->time.field[0] ? 0 : WG_TIME_UNKNOWN | WG_TIME_REPAIRED);
}

/* The domain of its records' event times, declared or implied. */
const char *wg_descriptor_clock(const wg_descriptor_t *descriptor);

/* Whether its records should bring their own event time, so that ingest cannot stand for it. */
bool wg_descriptor_is_timed(const wg_descriptor_t *descriptor);

/* Visits every setting that RFC 7 lists, declared or implied, as text and block by block. */
void wg_descriptor_describe(const wg_descriptor_t *descriptor,
                            void (*visit)(void *context, const char *block, const char *setting,
                                          const char *value),
                            void *context);
