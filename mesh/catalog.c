#include "mesh/gossip/claims.h"

/* Of GossipClaims, and of its Claim. */
enum { NODE_FIELD = 1, VERSION_FIELD, CLAIMS_FIELD };
enum { ROUTE_FIELD = 1, RETAINED_FIELD, COPIES_FIELD };

/* What wg_catalog_find has handed out in one turn. */
struct wg_listings {
    wg_arena_t arena;
    int64_t turn_ns;
};

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

static const char *past_copies(const wg_catalog_claim_t *claim)
{
    const char *end = claim->texts;
    for (unsigned i = 0; i <= claim->copy_count; i++)
        end = after(end);
    return end;
}

static wg_catalog_claim_t **bucket_of(const wg_catalog_t *catalog, uint32_t hash)
{
    return &catalog->buckets[hash & (catalog->bucket_count - 1)];
}

/* At the end of its chain: the older of two claims stays first. */
static void link_claim(wg_catalog_t *catalog, wg_catalog_claim_t *claim)
{
    wg_catalog_claim_t **at = bucket_of(catalog, claim->hash);
    while (*at)
        at = &(*at)->chain;
    claim->chain = NULL;
    *at = claim;
}

static void grow(wg_catalog_t *catalog)
{
    wg_catalog_claim_t **old = catalog->buckets;
    size_t old_count = catalog->bucket_count;
    catalog->bucket_count = old_count ? old_count * 4 : 32;
    catalog->buckets = wg_alloc(catalog->bucket_count * sizeof(wg_catalog_claim_t *));
    for (size_t i = 0; i < old_count; i++) {
        for (wg_catalog_claim_t *claim = old[i], *next; claim; claim = next) {
            next = claim->chain;
            link_claim(catalog, claim);
        }
    }
    free(old);
}

static void changed(wg_catalog_t *catalog, const char *route)
{
    wg_buffer_append(&catalog->changes, route, strlen(route) + 1);
    wg_task_soon(&catalog->report);
}

static bool claims_route(const wg_catalog_claim_t *claim, uint32_t hash, const char *route)
{
    return claim->hash == hash && strcmp(claim->texts, route) == 0;
}

static bool same_claim(const wg_catalog_claim_t *a, const wg_catalog_claim_t *b)
{
    const char *x = a->texts, *y = b->texts;
    bool same = a->retained == b->retained && a->copy_count == b->copy_count;
    for (unsigned i = 0; same && i < a->copy_count + 1u + !a->owner;
         i++, x = after(x), y = after(y))
        same = strcmp(x, y) == 0;
    return same;
}

/* Takes the place of the owner's previous claim to the route, if it has one. */
static void insert(wg_catalog_t *catalog, wg_catalog_claim_t *claim)
{
    claim->hash = (uint32_t)wg_hash(wg_text(claim->texts));
    for (wg_catalog_claim_t **at = bucket_of(catalog, claim->hash); *at; at = &(*at)->chain) {
        if ((*at)->owner == claim->owner && claims_route(*at, claim->hash, claim->texts)) {
            if (!same_claim(*at, claim))
                changed(catalog, claim->texts);
            claim->chain = (*at)->chain;
            *at = claim;
            return;
        }
    }
    if (++catalog->claim_count > catalog->bucket_count)
        grow(catalog);
    link_claim(catalog, claim);
    changed(catalog, claim->texts);
}

/* Does nothing to a claim that has been replaced. */
static void withdraw(wg_catalog_t *catalog, const wg_catalog_claim_t *claim)
{
    for (wg_catalog_claim_t **at = bucket_of(catalog, claim->hash); *at; at = &(*at)->chain) {
        if (*at == claim) {
            *at = claim->chain;
            catalog->claim_count--;
            changed(catalog, claim->texts);
            return;
        }
    }
}

static int standing(const wg_catalog_t *catalog, const wg_catalog_claim_t *claim)
{
    if (!claim->owner)
        return 0;
    if (claim->owner == catalog->membership->self)
        return 3;
    return wg_member_present(&claim->owner->member) ? 2 : 1;
}

/* The claim that stands, and another of a present node. */
static const wg_catalog_claim_t *judge(const wg_catalog_t *catalog, const char *route,
                                       const wg_catalog_claim_t **rival)
{
    uint32_t hash = (uint32_t)wg_hash(wg_text(route));
    const wg_catalog_claim_t *best = NULL;
    *rival = NULL;
    for (const wg_catalog_claim_t *claim = *bucket_of(catalog, hash); claim; claim = claim->chain) {
        if (!claims_route(claim, hash, route))
            continue;
        const wg_catalog_claim_t *loser = claim;
        if (!best || standing(catalog, claim) > standing(catalog, best)) {
            loser = best;
            best = claim;
        }
        if (loser && !*rival && standing(catalog, loser) >= 2)
            *rival = loser;
    }
    return best;
}

static void describe(const wg_catalog_claim_t *claim, const wg_catalog_claim_t *rival,
                     wg_listing_t *listing, const char **copies)
{
    const char *text = after(claim->texts);
    for (size_t i = 0; i < claim->copy_count; i++, text = after(text))
        copies[i] = text;
    *listing = (wg_listing_t){.route = claim->texts,
                              .node = claim->owner ? claim->owner->name : text,
                              .rival = rival ? rival->owner->name : NULL,
                              .retained = claim->retained,
                              .copy_count = claim->copy_count,
                              .copies = copies};
}

const wg_listing_t *wg_catalog_find(const wg_catalog_t *catalog, const char *route)
{
    const wg_catalog_claim_t *rival, *claim = judge(catalog, route, &rival);
    if (!claim)
        return NULL;
    struct wg_listings *listings = catalog->listings;
    if (listings->turn_ns != catalog->mesh->loop->now_ns)
        wg_arena_clear(&listings->arena);
    listings->turn_ns = catalog->mesh->loop->now_ns;
    wg_listing_t *listing =
        wg_arena_alloc(&listings->arena, sizeof *listing + claim->copy_count * sizeof(char *));
    describe(claim, rival, listing, (const char **)(listing + 1));
    return listing;
}

void wg_catalog_each(const wg_catalog_t *catalog,
                     void (*visit)(void *context, const wg_listing_t *listing), void *context)
{
    for (size_t i = 0; i < catalog->bucket_count; i++) {
        for (const wg_catalog_claim_t *claim = catalog->buckets[i], *rival; claim;
             claim = claim->chain) {
            if (judge(catalog, claim->texts, &rival) != claim)
                continue;
            wg_listing_t listing;
            const char *copies[WG_COPIES_MAX];
            describe(claim, rival, &listing, copies);
            visit(context, &listing);
        }
    }
}

static void report_rival(wg_catalog_t *catalog, const char *route)
{
    const wg_catalog_claim_t *rival, *own = wg_map_get(&catalog->local, wg_text(route));
    if (!own || !own->owner || !judge(catalog, route, &rival) || !rival) {
        wg_map_remove(&catalog->rivals, wg_text(route));
        return;
    }
    if (wg_map_put(&catalog->rivals, wg_text(route), rival->owner) == rival->owner)
        return;
    wg_mesh_t *mesh = catalog->mesh;
    ++*wg_counter(mesh->loop, "route_conflicts_total");
    wg_log(mesh->loop, WG_LOG_ERROR,
           "route conflict: %s is claimed by both %s and %s; their records are not merged. "
           "Remove it from one of them",
           route, mesh->node, rival->owner->name);
    wg_mesh_event(mesh, &(wg_event_t){.topic = "topology",
                                      .what = "conflict",
                                      .who = rival->owner->name,
                                      .detail = route});
}

static void tell_watchers(wg_catalog_t *catalog, const char *route)
{
    /* Going round the list lets a watcher remove any other. */
    for (size_t left = catalog->watches.count; left && catalog->watches.first; left--) {
        wg_catalog_watch_t *watch = WG_OWNER(catalog->watches.first, wg_catalog_watch_t, link);
        wg_list_append(&catalog->watches, &watch->link);
        watch->changed(watch->context, route);
    }
}

static void report(void *context)
{
    wg_catalog_t *catalog = context;
    wg_buffer_t changes = catalog->changes;
    catalog->changes = (wg_buffer_t){0};
    for (size_t at = 0; at < changes.size;) {
        const char *route = (const char *)changes.data + at;
        at += strlen(route) + 1;
        report_rival(catalog, route);
        tell_watchers(catalog, route[0] ? route : NULL);
    }
    wg_buffer_free(&changes);
}

void wg_claims_settled(wg_catalog_t *catalog)
{
    changed(catalog, "");
}

void wg_claims_review(wg_catalog_t *catalog, const wg_holding_t *holding)
{
    for (size_t i = 0; i < holding->count; i++) {
        const wg_catalog_claim_t *claim = &holding->claims[i];
        for (wg_catalog_claim_t *other = *bucket_of(catalog, claim->hash); other;
             other = other->chain) {
            if (other != claim && other->owner && claims_route(other, claim->hash, claim->texts))
                changed(catalog, claim->texts);
        }
    }
}

static void encode_claim(const wg_catalog_claim_t *claim, wg_buffer_t *scratch, wg_buffer_t *out)
{
    scratch->size = 0;
    wg_pb_bytes(scratch, ROUTE_FIELD, wg_text(claim->texts));
    wg_pb_varint(scratch, RETAINED_FIELD, claim->retained);
    const char *text = after(claim->texts);
    for (size_t i = 0; i < claim->copy_count; i++, text = after(text))
        wg_pb_bytes(scratch, COPIES_FIELD, wg_text(text));
    wg_pb_bytes(out, CLAIMS_FIELD, wg_buffer_bytes(scratch));
}

/* The version is a sum over the claims, so a restart with the same routes costs nobody a pull. */
static uint64_t weight(const wg_catalog_claim_t *claim)
{
    return wg_hash(wg_bytes(claim->texts, (size_t)(past_copies(claim) - claim->texts))) +
           claim->retained;
}

static bool is_claim_for(const wg_catalog_claim_t *claim, const wg_fellow_t *node)
{
    return claim->owner ? claim->owner == node : strcmp(past_copies(claim), node->name) == 0;
}

void wg_claims_encode(const wg_catalog_t *catalog, const wg_fellow_t *owner, wg_buffer_t *out)
{
    wg_buffer_t *scratch = &catalog->membership->out;
    wg_pb_bytes(out, NODE_FIELD, wg_text(owner->name));
    if (owner->holding && owner->holding->version) {
        wg_pb_fixed64(out, VERSION_FIELD, owner->holding->version);
        for (size_t i = 0; i < owner->holding->count; i++)
            encode_claim(&owner->holding->claims[i], scratch, out);
        return;
    }
    uint64_t version = 0;
    WG_MAP_EACH (entry, &catalog->local)
        version += is_claim_for(entry->value, owner) ? weight(entry->value) : 0;
    wg_pb_fixed64(out, VERSION_FIELD, version);
    WG_MAP_EACH (entry, &catalog->local) {
        if (is_claim_for(entry->value, owner))
            encode_claim(entry->value, scratch, out);
    }
}

/* Appends its texts, which are shorter than the message. */
static bool decode_claim(wg_bytes_t message, wg_catalog_claim_t *claim, char **texts)
{
    claim->texts = *texts;
    bool named = false;
    for (wg_pb_field_t field; wg_pb_take(&message, &field);) {
        wg_route_t route;
        if (field.number == RETAINED_FIELD) {
            claim->retained = field.value != 0;
        } else if (field.number == ROUTE_FIELD && !named) {
            named = true;
            if (!wg_gossip_text(field.bytes, *texts, WG_ROUTE_TEXT_SIZE) ||
                wg_route_parse(*texts, &route, NULL) != WG_OK)
                return false;
            *texts += field.bytes.size + 1;
        } else if (field.number == COPIES_FIELD) {
            if (!named || claim->copy_count++ == WG_COPIES_MAX ||
                !wg_gossip_text(field.bytes, *texts, WG_NAME_SIZE))
                return false;
            *texts += field.bytes.size + 1;
        }
    }
    return named && !message.size;
}

wg_holding_t *wg_claims_holding(wg_fellow_t *owner)
{
    if (!owner->holding) {
        owner->holding = WG_NEW(wg_holding_t);
        owner->holding->owner = owner;
    }
    return owner->holding;
}

bool wg_claims_replace(wg_catalog_t *catalog, wg_fellow_t *owner, uint64_t version,
                       wg_bytes_t message)
{
    size_t count = 0, text_bytes = 1;
    wg_bytes_t rest = message;
    for (wg_pb_field_t field; wg_pb_take(&rest, &field);) {
        if (field.number != CLAIMS_FIELD)
            continue;
        if (field.bytes.size < strlen("read.raw.a.b.c"))
            return false;
        count++;
        text_bytes += field.bytes.size;
    }
    wg_catalog_claim_t *claims = wg_alloc(count * sizeof *claims + text_bytes), *claim = claims;
    char *texts = (char *)(claims + count);
    for (wg_pb_field_t field; wg_pb_take(&message, &field);) {
        if (field.number == CLAIMS_FIELD && !decode_claim(field.bytes, claim++, &texts)) {
            free(claims);
            return false;
        }
    }
    wg_holding_t *holding = wg_claims_holding(owner);
    for (size_t i = 0; i < count; i++) {
        claims[i].owner = owner;
        insert(catalog, &claims[i]);
    }
    for (size_t i = 0; i < holding->count; i++)
        withdraw(catalog, &holding->claims[i]);
    free(holding->claims);
    holding->claims = claims;
    holding->count = (uint32_t)count;
    holding->version = version;
    return true;
}

static void set_local(wg_catalog_t *catalog, const char *route, wg_catalog_claim_t *claim)
{
    wg_catalog_claim_t *old = claim ? wg_map_put(&catalog->local, wg_text(route), claim)
                                    : wg_map_remove(&catalog->local, wg_text(route));
    if (claim)
        insert(catalog, claim);
    if (old)
        withdraw(catalog, old);
    catalog->version +=
        (claim && claim->owner ? weight(claim) : 0) - (old && old->owner ? weight(old) : 0);
    free(old);
    wg_rumour_t own = wg_roster_rumour(catalog->membership->self);
    if (own.catalog != catalog->version) {
        own.catalog = catalog->version;
        wg_self_announce(catalog->membership, own);
    }
}

void wg_catalog_put(wg_catalog_t *catalog, const wg_descriptor_t *descriptor)
{
    wg_route_text_t route = wg_route_text(&descriptor->identity.route);
    wg_buffer_t texts = {0};
    wg_buffer_append(&texts, route.text, strlen(route.text) + 1);
    for (size_t i = 0; i < descriptor->retention.copy_count; i++) {
        const char *copy = descriptor->retention.copies[i];
        wg_buffer_append(&texts, copy, strlen(copy) + 1);
    }
    const char *node = descriptor->identity.node;
    wg_buffer_append(&texts, node, strlen(node) + 1);

    wg_catalog_claim_t *claim = wg_alloc(sizeof *claim + texts.size);
    *claim = (wg_catalog_claim_t){
        .owner = strcmp(node, catalog->mesh->node) == 0 ? catalog->membership->self : NULL,
        .texts = memcpy(claim + 1, texts.data, texts.size),
        .copy_count = (uint8_t)descriptor->retention.copy_count,
        .retained = descriptor->retention.retained,
    };
    wg_buffer_free(&texts);
    set_local(catalog, route.text, claim);
}

void wg_catalog_remove(wg_catalog_t *catalog, const wg_route_t *route)
{
    set_local(catalog, wg_route_text(route).text, NULL);
}

bool wg_catalog_settled(const wg_catalog_t *catalog)
{
    return catalog->settled;
}

void wg_catalog_watch(wg_catalog_t *catalog, wg_catalog_watch_t *watch)
{
    wg_list_append(&catalog->watches, &watch->link);
}

wg_catalog_t *wg_catalog_create(wg_mesh_t *mesh)
{
    wg_catalog_t *catalog = WG_NEW(wg_catalog_t);
    catalog->mesh = mesh;
    catalog->membership = mesh->membership;
    catalog->listings = WG_NEW(struct wg_listings);
    wg_task_init(&catalog->report, mesh->loop, report, catalog);
    grow(catalog);
    wg_pulls_init(catalog);
    return catalog;
}

void wg_catalog_destroy(wg_catalog_t *catalog)
{
    if (!catalog)
        return;
    wg_pulls_clear(catalog);
    wg_task_cancel(&catalog->report);
    while (catalog->watches.first)
        wg_list_remove(catalog->watches.first);
    for (size_t i = 0; i < catalog->membership->all.count; i++) {
        wg_fellow_t *fellow = catalog->membership->all.items[i];
        if (fellow->holding)
            free(fellow->holding->claims);
        free(fellow->holding);
        fellow->holding = NULL;
    }
    wg_map_clear(&catalog->local, free);
    wg_map_clear(&catalog->rivals, NULL);
    wg_buffer_free(&catalog->changes);
    wg_arena_clear(&catalog->listings->arena);
    free(catalog->listings);
    free(catalog->buckets);
    free(catalog);
}
