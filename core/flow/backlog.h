/* What one consumer group of a mailbox has yet to finish (RFC 12.3 to 12.5): a bounded queue that
 * decides what goes next, and what is lost when it is full. */
#pragma once

#include "core/flow/mailboxes.h"
#include "core/model/columns.h"

typedef struct {
    wg_mailbox_delivery_t delivery;
    wg_mailbox_ordering_t ordering;
    wg_overflow_t overflow;
    uint32_t sample_every; /* If set, a full backlog takes every nth letter, for its oldest. */
    uint64_t capacity, capacity_bytes; /* Of letters waiting and leased. */
    int64_t deadline_ns;               /* How long a letter may wait; 0 for ever. */
    uint32_t attempts;                 /* Leases of one letter, after which it is poison. */
} wg_backlog_policy_t;

/* Records lost at one place in the order. Zero is none. */
typedef wg_gap_t wg_loss_t;

/* One record, with its bytes after it. Release with free(). */
typedef struct {
    wg_link_t link;    /* In its class while it waits; free for the lease's holder after that. */
    wg_link_t arrival; /* Among all that wait. */
    wg_link_t kin;     /* Among those of its key that wait, if they may be coalesced. */
    struct wg_class *class;
    uint64_t id, producer, key_hash;
    uint32_t weight, attempts;
    uint8_t priority;
    bool stored;
    int64_t arrived_ns, lease_ends_ns;
    uint64_t ticket; /* For the lease's holder. */
    wg_loss_t loss;  /* Just before it. */
    wg_address_t address, root;
    struct wg_stamp {
        char emitter[WG_NAME_SIZE];
        uint64_t clock;
        int64_t ingest_ns, utc_offset_ns, utc_error_ns;
    } stamp;
    wg_record_t record;
    uint8_t bytes[];
} wg_letter_t;

size_t wg_letter_size(const wg_letter_t *letter);

typedef struct wg_class {
    wg_link_t link; /* Among those that can give a letter. */
    wg_list_t letters;
    uint64_t name;
    uint32_t served, leased;
} wg_class_t;

/* Finished letters of up to so many steps in size are kept, to hold later ones. */
enum { WG_SPARE_STEPS = 32, WG_SPARE_STEP_BYTES = 64 };

/* Set the first three members and zero the rest. */
typedef struct {
    const wg_backlog_policy_t *policy;
    void (*forget)(void *context, const wg_letter_t *letter); /* Before it is freed. Optional. */
    void *context;

    uint64_t count, bytes, dropped, coalesced, offered_full;
    wg_loss_t front_loss, back_loss;
    wg_list_t arrivals, ready;
    wg_class_t single;
    wg_map_t classes, kin;
    wg_list_t spares[WG_SPARE_STEPS + 1]; /* By their steps. */
    size_t spare_bytes;
} wg_backlog_t;

/* A copy of `like`, whose record may point anywhere, in no list. */
wg_letter_t *wg_letter_create(wg_backlog_t *backlog, const wg_letter_t *like);

bool wg_backlog_is_full(const wg_backlog_t *backlog);
/* Whether a full one makes its producers wait, or refuses or spills for them, and loses nothing. */
bool wg_backlog_is_lossless(const wg_backlog_policy_t *policy);
/* Takes the letter. A lossless backlog does so even when full, so ask first. */
void wg_backlog_offer(wg_backlog_t *backlog, wg_letter_t *letter);
/* Notes records that were lost after all that it holds. */
void wg_backlog_lose(wg_backlog_t *backlog, wg_loss_t loss);
/* Drops what has waited too long, and returns when it next will. */
int64_t wg_backlog_expire(wg_backlog_t *backlog, int64_t now_ns);

/* The next letter for `consumer`, or NULL. `group` names all consumers, for key affinity. The
 * letter counts against the capacity until it is finished. */
wg_letter_t *wg_backlog_lease(wg_backlog_t *backlog, uint64_t consumer, const uint64_t *group,
                              size_t group_count);
/* What to report before the letter just leased, or while none waits; and forgets it. */
wg_loss_t wg_backlog_take_loss(wg_backlog_t *backlog);
/* Each ends a lease: the first frees the letter, and the second puts it back in its place. */
void wg_backlog_finish(wg_backlog_t *backlog, wg_letter_t *letter);
void wg_backlog_return(wg_backlog_t *backlog, wg_letter_t *letter);
/* Frees the waiting letters without `forget`. End the leases first. */
void wg_backlog_clear(wg_backlog_t *backlog);

void wg_loss_add(wg_loss_t *sum, wg_loss_t loss);
