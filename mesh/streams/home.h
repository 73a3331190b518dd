/* A route on a node that holds it: the owner, which orders its records, or the keeper of a copy. */
#pragma once

#include "links/seen.h"
#include "mesh/streams/routes.h"
#include "mesh/streams/tail.h"
#include "storage/log.h"

typedef enum { WG_ROLE_NONE, WG_ROLE_UNRETAINED, WG_ROLE_RETAINED, WG_ROLE_COPY } wg_home_role_t;

struct wg_home {
    wg_route_state_t *route;
    wg_home_role_t role;
    wg_log_t *log; /* NULL if unretained. */
    wg_tail_t tail;
    wg_seen_t seen;
    wg_task_t resume, store_room, age;
    uint64_t aged_index;
    /* Where and when this run began to add to a route that had no history. */
    wg_cursor_t birth;
    int64_t birth_ns;
    bool doubted;
    wg_cursor_t stored[WG_COPIES_MAX]; /* By each copy, in the descriptor's order. */
    struct wg_import *import;          /* A copy's always; an owner's while it restores itself. */
};

wg_home_role_t wg_home_role(const wg_mesh_t *mesh, const wg_descriptor_t *descriptor);
/* Sets `route->home`. */
void wg_home_create(wg_route_state_t *route, wg_home_role_t role);
/* The descriptor has changed, and the role has not. */
void wg_home_update(wg_home_t *home);
/* Its readers keep their cursors. Accepts NULL. */
void wg_home_destroy(wg_home_t *home);

/* True if it is the owner and has restored itself, so that it takes records. */
bool wg_home_owns(const wg_home_t *home);
/* Whether a reader can start here. */
bool wg_home_readable(wg_home_t *home);
/* After false, the route's writers are woken when that may have changed. */
bool wg_home_has_room(wg_home_t *home);
/* Takes an unshared batch and puts it at the end. */
void wg_home_append(wg_home_t *home, wg_batch_t *batch);
/* Begins an epoch: the given one on a copy, a new one on the owner. */
void wg_home_begin(wg_home_t *home, wg_cursor_t at);
void wg_home_begin_anew(wg_home_t *home);
/* The index of an epoch among the log's spans, or -1. */
int wg_home_span(const wg_home_t *home, uint64_t epoch);

void wg_home_note_stored(wg_home_t *home, const char *node, wg_cursor_t stored);
/* Whether enough copies have synced everything before `cursor`. */
bool wg_home_replicated(const wg_home_t *home, wg_cursor_t cursor);
