/* What the parts of the membership share:
 *
 *   roster.c    the table of members, and which of two records wins
 *   self.c      this node's own record: refutation, succession and twins
 *   probes.c    SWIM's datagrams: failure detection and news
 *   sync.c      joining and full synchronisation, over calls
 *   uplink.c    both ends of the attachment of a node that only dials out */
#pragma once

#include "mesh/calls.h"
#include "mesh/gossip/record.h"

#define WG_GOSSIP_TICK_NS WG_MS(250)
#define WG_GOSSIP_SYNC "gossip.sync"
#define WG_LEFT_PREFIX "left/" /* In the store, of remembered peers that left in good order. */
/* In the record of a node that is only remembered. It loses to any real boot. */
#define WG_UNKNOWN_BOOT UINT64_C(1)

enum {
    WG_MEMBERS_MAX = 8192,
    WG_REMEMBERED_MAX = 256,
    /* Up to this size, a node can afford to deal with every other one directly. */
    WG_SMALL_MESH = 32,
    WG_GOSSIP_BUCKETS = 64,
    WG_PROBES_MAX = 16,
    WG_CONFIRMATIONS = 2,
};

typedef struct wg_fellow wg_fellow_t;

typedef struct {
    wg_link_t link;
    wg_fellow_t *fellow;
    int64_t since_ns;
    uint64_t accusers[WG_CONFIRMATIONS + 1];
    size_t accuser_count;
    bool first_hand, warned;
} wg_suspicion_t;

/* A member, and what only the membership knows of it. */
struct wg_fellow {
    wg_link_t news;
    uint64_t serial;            /* The roster's, when this last changed. */
    int64_t heard_ns;           /* Of one that only dials out: when it was last vouched for. */
    struct wg_holding *holding; /* The catalog's. */
    wg_suspicion_t *suspicion;
    uint64_t catalog, identity, twin;
    /* What a merge reads lies together: in a large mesh, cache misses are most of the cost. */
    wg_member_t member;
    uint64_t reign, incarnation;
    uint32_t hash, round_trip_us;
    uint8_t sends_left;
    /* Taken for dead without evidence worth spreading: only remembered, or out of our reach. */
    bool presumed;
    bool remembered, remembered_left, unreported;
    bool moved;  /* Its address and relay are in an allocation of their own. */
    char name[]; /* Followed by its first address, and an empty relay. */
};

typedef struct {
    uint32_t hash;
    uint32_t place; /* In the roster, from 1; 0 in a free slot. */
} wg_roster_slot_t;

typedef WG_VECTOR(wg_fellow_t *) wg_fellows_t;

typedef struct {
    wg_fellow_t *target; /* NULL in a free slot. */
    uint64_t boot;
    int64_t sent_ns, step_ns;
    unsigned steps, asked, answered;
} wg_probe_t;

typedef struct {
    wg_membership_t *membership;
    wg_fellow_t *fellow; /* Who was last known to listen there. */
    wg_call_t *call;
    int64_t retry_ns;
    unsigned failures;
    char address[];
} wg_seed_t;

/* Another boot that holds this node's name. */
typedef struct {
    wg_rumour_t rumour; /* As we spread it: suspect. Its texts are below. */
    char address[WG_ADDRESS_SIZE], via[WG_NAME_SIZE];
    wg_task_t deadline;   /* Pending while it is being challenged. */
    unsigned quiet_ticks; /* In company, and with no challenge under way. */
    uint64_t reported;    /* The last boot that was reported as a twin. */
    bool yielded;         /* It answered, and keeps the name. */
} wg_holder_t;

struct wg_membership {
    wg_mesh_t *mesh;
    wg_loop_t *loop;
    uint64_t mesh_id; /* 0 in a node that joins a mesh of any name. */
    wg_buffer_t out;
    wg_task_t tick;
    int64_t started_ns, ticked_ns;

    wg_fellow_t *self;
    wg_holder_t holder;
    wg_fellows_t all, dialers, unreported;
    wg_roster_slot_t *slots;
    size_t slot_count, present, remembered;
    uint64_t serial, digest, buckets[WG_GOSSIP_BUCKETS];
    WG_VECTOR(char *) retired;
    wg_list_t watches, suspicions;
    wg_task_t report;
    /* For the catalog: a member's record changed; or, with NULL, the first join has ended. */
    void (*noticed)(void *context, wg_fellow_t *fellow);
    void *noticer;

    wg_list_t fresh_news, old_news;
    wg_task_t spread, probe_timer;
    int64_t spread_ns;
    wg_probe_t probes[WG_PROBES_MAX];
    size_t probe_at, probe_left, probe_stride, probe_span;
    unsigned health; /* Lifeguard's multiplier: 0 is healthy. */
    unsigned ticks, disagreements;
    int64_t disagreed_ns;
    uint64_t *sent_bytes;

    wg_map_t seeds;
    wg_task_t join;
    bool joined;
    wg_call_t *sync;
    int64_t synced_ns;
    wg_fellow_t *informant; /* Who last answered a sync. */

    struct {
        wg_task_t task;
        wg_call_t *call;
        wg_seed_t *seed;
        uint64_t serial, serial_boot;
        int64_t answered_ns;
    } uplink;
    wg_list_t polls;
};

typedef enum {
    WG_HEARD_AS_NEWS,  /* Worth passing on. */
    WG_HEARD_IN_A_SYNC /* Perhaps old, and one of many. */
} wg_heard_t;

/* roster.c */
wg_fellow_t *wg_roster_find(const wg_membership_t *m, wg_bytes_t name);
/* NULL for a bad name, or past the limit. It starts as presumed dead. */
wg_fellow_t *wg_roster_add(wg_membership_t *m, wg_bytes_t name, wg_bytes_t address);
wg_rumour_t wg_roster_rumour(const wg_fellow_t *fellow);
void wg_roster_encode(const wg_fellow_t *fellow, wg_buffer_t *out);
/* Replaces the record, whatever it was. */
void wg_roster_set(wg_membership_t *m, wg_fellow_t *fellow, const wg_rumour_t *rumour, bool spread);
/* Keeps whichever record wins. Returns the member, or NULL if it was refused. */
wg_fellow_t *wg_roster_merge(wg_membership_t *m, const wg_rumour_t *rumour, wg_heard_t heard);
/* True if the sender of `rumour`, its own record, should be told what we hold instead. */
bool wg_roster_disputes(const wg_fellow_t *fellow, const wg_rumour_t *rumour);
void wg_roster_suspect(wg_membership_t *m, wg_fellow_t *fellow);
void wg_roster_presume_dead(wg_membership_t *m, wg_fellow_t *fellow);
/* A random other member that listens and is present, or is dead; NULL if there is none. */
wg_fellow_t *wg_roster_pick(wg_membership_t *m, bool present);
/* The shortest that a suspicion lasts: longer in a larger mesh, where a refutation travels far. */
int64_t wg_roster_patience(const wg_membership_t *m);
void wg_roster_init(wg_membership_t *m);
void wg_roster_clear(wg_membership_t *m);
static inline size_t wg_roster_bucket(const wg_fellow_t *fellow)
{
    return fellow->hash % WG_GOSSIP_BUCKETS;
}

/* self.c */
void wg_self_init(wg_membership_t *m);
void wg_self_tick(wg_membership_t *m);
void wg_self_hear(wg_membership_t *m, const wg_rumour_t *rumour);
/* Publishes a changed copy of this node's record. */
void wg_self_announce(wg_membership_t *m, wg_rumour_t rumour);
/* Appends this node's record, and its challenge if it has one. */
void wg_self_encode(const wg_membership_t *m, wg_buffer_t *out);

/* probes.c */
void wg_probes_init(wg_membership_t *m);
void wg_probes_tick(wg_membership_t *m);
void wg_probes_spread(wg_membership_t *m, wg_fellow_t *fellow);
/* Pings an address, with what we hold of `about`, which may be NULL. */
void wg_probes_ping(wg_membership_t *m, const char *address, const wg_fellow_t *about);
void wg_probes_farewell(wg_membership_t *m);

/* sync.c */
void wg_sync_init(wg_membership_t *m);
void wg_sync_clear(wg_membership_t *m);
/* Does nothing while another is under way. */
void wg_sync_with(wg_membership_t *m, const wg_fellow_t *fellow);
/* Merges a GossipSync and returns its sender, or NULL. */
wg_fellow_t *wg_sync_merge(wg_membership_t *m, wg_bytes_t message);
wg_seed_t *wg_sync_seed(wg_membership_t *m, const char *address);
void wg_sync_seed_failed(wg_seed_t *seed, const wg_error_t *error);
void wg_sync_joined(wg_membership_t *m);

/* uplink.c */
void wg_uplink_init(wg_membership_t *m);
void wg_uplink_clear(wg_membership_t *m);
/* Sends this node's record to its relay now. */
void wg_uplink_hurry(wg_membership_t *m);
void wg_uplink_serve(wg_membership_t *m, wg_request_t *request, const wg_rumour_t *sender);
/* If this node relays for `fellow`, tells it of another boot with its name and reign. Nothing else
 * would, and only it can settle which of the two stands. */
void wg_uplink_warn(wg_membership_t *m, const wg_fellow_t *fellow, const wg_rumour_t *rival);
/* Answers the held polls that have news or are due. */
void wg_uplink_release(wg_membership_t *m);
void wg_uplink_tick(wg_membership_t *m);
