/* Fetches the routes of every node whose announced version is not the one held. Any node that
 * holds that version can supply it, so a large mesh does not descend on one owner. */
#include "mesh/gossip/claims.h"

#define SERVICE "gossip.catalog"
#define ROUTES_PREFIX "catalog/"
#define UNSETTLED_NS WG_SECONDS(3)

/* Of GossipCatalog, and of GossipClaims. */
enum { SENDER_FIELD = 1, WANTED_FIELD, HELD_FIELD };
enum { NODE_FIELD = 1, VERSION_FIELD };
enum { ANY_VERSION = 0 };

enum { PULLS_AT_ONCE = 4, REPLY_BYTES = 1 << 20, ANSWERS_FOR_THE_ABSENT = 4 };

typedef struct wg_pull {
    wg_catalog_t *catalog;
    const wg_fellow_t *source;
    wg_call_t *call;
    uint64_t offer;
} pull_t;

static wg_fellow_t *read_head(const wg_catalog_t *catalog, wg_bytes_t claims, uint64_t *version)
{
    wg_bytes_t name = {0};
    *version = 0;
    for (wg_pb_field_t field; wg_pb_take(&claims, &field) && field.number <= VERSION_FIELD;) {
        if (field.number == NODE_FIELD)
            name = field.bytes;
        else
            *version = field.value;
    }
    return name.size ? wg_roster_find(catalog->membership, name) : NULL;
}

static void remember(wg_catalog_t *catalog, const wg_fellow_t *owner, wg_bytes_t claims)
{
    if (!owner->remembered && claims.size)
        return;
    wg_buffer_t key = {0};
    wg_buffer_printf(&key, ROUTES_PREFIX "%s", owner->name);
    if (claims.size)
        wg_store_put(catalog->mesh->store, wg_buffer_bytes(&key), claims);
    else
        wg_store_delete(catalog->mesh->store, wg_buffer_bytes(&key));
    wg_buffer_free(&key);
}

/* An owner may have died before anyone fetched its last version. An older one, or what a
 * deployment file says, still leads to its copies. */
static bool takes_any(const wg_holding_t *holding)
{
    return holding->wanting.list && !holding->present && !holding->version;
}

static void absorb(wg_catalog_t *catalog, wg_bytes_t message)
{
    for (wg_pb_field_t field; wg_pb_take(&message, &field);) {
        wg_rumour_t sender;
        /* A reply may be older than what the uplink has brought since. */
        if (field.number == SENDER_FIELD && catalog->mesh->address[0] &&
            wg_rumour_decode(field.bytes, &sender))
            wg_roster_merge(catalog->membership, &sender, WG_HEARD_AS_NEWS);
        uint64_t version;
        wg_fellow_t *owner =
            field.number == HELD_FIELD ? read_head(catalog, field.bytes, &version) : NULL;
        wg_holding_t *holding = owner ? owner->holding : NULL;
        if (!holding || version == holding->version ||
            (version != owner->catalog && !takes_any(holding)) ||
            !wg_claims_replace(catalog, owner, version, field.bytes))
            continue;
        if (version == owner->catalog)
            wg_list_remove(&holding->wanting);
        remember(catalog, owner, field.bytes);
        wg_task_soon(&catalog->pull);
    }
}

static void begin_message(const wg_catalog_t *catalog, wg_buffer_t *out)
{
    wg_rumour_t own = wg_roster_rumour(catalog->membership->self);
    wg_rumour_encode(&own, SENDER_FIELD, out);
}

static void append_held(const wg_catalog_t *catalog, const wg_fellow_t *owner, wg_buffer_t *scratch,
                        wg_buffer_t *out)
{
    scratch->size = 0;
    wg_claims_encode(catalog, owner, scratch);
    wg_pb_bytes(out, HELD_FIELD, wg_buffer_bytes(scratch));
}

static void serve(void *context, wg_request_t *request)
{
    wg_catalog_t *catalog = context;
    absorb(catalog, request->body);
    wg_buffer_t reply = {0}, scratch = {0};
    begin_message(catalog, &reply);
    wg_bytes_t rest = request->body;
    for (wg_pb_field_t field; reply.size < REPLY_BYTES && wg_pb_take(&rest, &field);) {
        uint64_t version;
        const wg_fellow_t *owner =
            field.number == WANTED_FIELD ? read_head(catalog, field.bytes, &version) : NULL;
        if (owner && (owner == catalog->membership->self || version == ANY_VERSION ||
                      (owner->holding && owner->holding->version == version)))
            append_held(catalog, owner, &scratch, &reply);
    }
    *catalog->membership->sent_bytes += reply.size;
    wg_request_reply(request, wg_buffer_bytes(&reply));
    wg_buffer_free(&reply);
    wg_buffer_free(&scratch);
}

static void pulled(void *context, const wg_error_t *error, wg_bytes_t body)
{
    pull_t *pull = context;
    wg_catalog_t *catalog = pull->catalog;
    for (size_t i = 0; i < catalog->pulls.count; i++) {
        if (catalog->pulls.items[i] == pull)
            catalog->pulls.items[i] = catalog->pulls.items[--catalog->pulls.count];
    }
    if (!error) {
        catalog->offered = pull->offer;
        absorb(catalog, body);
        WG_LIST_EACH (wg_holding_t, holding, &catalog->wanted, wanting)
            holding->answers += holding->answers < UINT8_MAX;
    }
    free(pull);
}

/* What a node that only dials out must have given its relay; 0 for nothing. */
static uint64_t offer_due(const wg_catalog_t *catalog, const wg_fellow_t **relay)
{
    const wg_fellow_t *self = catalog->membership->self;
    *relay = wg_roster_find(catalog->membership, wg_text(self->member.via));
    return *relay && catalog->version ? catalog->version ^ (*relay)->member.boot ^ self->reign : 0;
}

static void ask(wg_catalog_t *catalog, const wg_fellow_t *source, uint64_t offer)
{
    wg_membership_t *m = catalog->membership;
    if (!source || source == m->self || !source->member.address[0] ||
        !wg_member_present(&source->member) || catalog->pulls.count == PULLS_AT_ONCE)
        return;
    for (size_t i = 0; i < catalog->pulls.count; i++) {
        if (catalog->pulls.items[i]->source == source)
            return;
    }
    wg_buffer_t request = {0}, scratch = {0};
    begin_message(catalog, &request);
    if (offer && offer != catalog->offered)
        append_held(catalog, m->self, &scratch, &request);
    WG_LIST_EACH (wg_holding_t, holding, &catalog->wanted, wanting) {
        holding->asked = true;
        scratch.size = 0;
        wg_pb_bytes(&scratch, NODE_FIELD, wg_text(holding->owner->name));
        wg_pb_fixed64(&scratch, VERSION_FIELD,
                      takes_any(holding) ? ANY_VERSION : holding->wanted_version);
        wg_pb_bytes(&request, WANTED_FIELD, wg_buffer_bytes(&scratch));
    }
    *m->sent_bytes += request.size;
    /* A relay is reached where it answered, which behind a gateway is not where it listens. */
    const char *address = m->uplink.seed ? m->uplink.seed->address : source->member.address;
    pull_t *pull = WG_NEW(pull_t);
    *pull = (pull_t){.catalog = catalog, .source = source, .offer = offer};
    pull->call = wg_channel_call(wg_mesh_channel_at(catalog->mesh, address),
                                 &(wg_call_spec_t){.service = SERVICE,
                                                   .body = wg_buffer_bytes(&request),
                                                   .timeout_ns = WG_SECONDS(15),
                                                   .replied = pulled,
                                                   .context = pull});
    WG_PUSH(catalog->pulls, pull);
    wg_buffer_free(&request);
    wg_buffer_free(&scratch);
}

static const wg_fellow_t *choose_source(wg_catalog_t *catalog)
{
    wg_membership_t *m = catalog->membership;
    const wg_fellow_t *informant = m->informant;
    m->informant = NULL;
    wg_holding_t *first = WG_OWNER(catalog->wanted.first, wg_holding_t, wanting);
    wg_list_append(&catalog->wanted, &first->wanting);
    if (informant && !first->asked)
        return informant;
    /* In a small mesh mostly the owner, which is sure to have it; in a large one mostly anyone. */
    bool rarely = ++catalog->rounds % 4 == 0;
    const wg_fellow_t *owner = first->owner;
    if (!owner->member.address[0])
        owner = wg_roster_find(m, wg_text(owner->member.via));
    if (owner && wg_member_present(&owner->member) && rarely == (m->all.count > WG_SMALL_MESH))
        return owner;
    return wg_roster_pick(m, true);
}

/* Gives up on what nobody seems to hold, and says whether anything is still worth waiting for. */
static bool review_wanted(wg_catalog_t *catalog)
{
    bool waiting = false;
    WG_LIST_EACH (wg_holding_t, holding, &catalog->wanted, wanting) {
        if (!holding->present && holding->answers >= ANSWERS_FOR_THE_ABSENT)
            wg_list_remove(&holding->wanting);
        else
            waiting |= catalog->mesh->loop->now_ns - holding->wanted_ns < UNSETTLED_NS;
    }
    return waiting;
}

static void pull_wanted(void *context)
{
    wg_catalog_t *catalog = context;
    wg_membership_t *m = catalog->membership;
    bool small = m->all.count <= WG_SMALL_MESH;
    if (!small && catalog->wanted.first && catalog->pull.heap_slot)
        return;
    bool settled = !review_wanted(catalog) && m->joined;
    if (settled && !catalog->settled)
        wg_claims_settled(catalog);
    catalog->settled = settled;

    const wg_fellow_t *relay;
    uint64_t offer = offer_due(catalog, &relay);
    if (!catalog->wanted.first && (!offer || offer == catalog->offered))
        return;
    if (!catalog->mesh->address[0])
        ask(catalog, m->uplink.seed ? m->uplink.seed->fellow : NULL, offer);
    else if (catalog->wanted.first)
        ask(catalog, choose_source(catalog), 0);
    wg_task_after(&catalog->pull, settled ? WG_MS(500) : small ? WG_MS(50) : WG_MS(500));
}

static void noticed(void *context, wg_fellow_t *fellow)
{
    wg_catalog_t *catalog = context;
    if (!fellow || fellow == catalog->membership->self || !catalog->mesh->address[0])
        wg_task_soon(&catalog->pull);
    if (!fellow || fellow == catalog->membership->self || (!fellow->holding && !fellow->catalog))
        return;
    wg_holding_t *holding = wg_claims_holding(fellow);
    if (holding->present != wg_member_present(&fellow->member)) {
        holding->present = !holding->present;
        holding->answers = 0;
        wg_claims_review(catalog, holding);
    }
    if (!fellow->catalog && holding->version && wg_claims_replace(catalog, fellow, 0, wg_text("")))
        remember(catalog, fellow, wg_text(""));
    if (holding->version == fellow->catalog) {
        wg_list_remove(&holding->wanting);
        return;
    }
    if (holding->wanted_version != fellow->catalog || !holding->wanting.list) {
        holding->wanted_version = fellow->catalog;
        holding->wanted_ns = catalog->mesh->loop->now_ns;
        holding->asked = false;
        holding->answers = 0;
        wg_list_append(&catalog->wanted, &holding->wanting);
        catalog->settled = false;
        wg_task_soon(&catalog->pull);
    }
}

static bool recall(void *context, wg_bytes_t key, wg_bytes_t value)
{
    (void)key;
    wg_catalog_t *catalog = context;
    uint64_t version;
    wg_fellow_t *owner = read_head(catalog, value, &version);
    if (!owner || owner == catalog->membership->self ||
        !wg_claims_replace(catalog, owner, version, value))
        return true;
    /* A route with copies can be read without its owner, so newcomers must hear of it even if no
     * running node has met that owner. Any record of a real boot displaces this one. */
    for (size_t i = 0; i < owner->holding->count && owner->presumed; i++) {
        wg_rumour_t memory = wg_roster_rumour(owner);
        memory.boot = WG_UNKNOWN_BOOT;
        memory.catalog = version;
        if (owner->holding->claims[i].copy_count)
            wg_roster_set(catalog->membership, owner, &memory, false);
    }
    return true;
}

void wg_pulls_init(wg_catalog_t *catalog)
{
    wg_task_init(&catalog->pull, catalog->mesh->loop, pull_wanted, catalog);
    catalog->membership->noticed = noticed;
    catalog->membership->noticer = catalog;
    wg_mesh_serve(catalog->mesh,
                  &(wg_handler_t){.name = SERVICE, .handle = serve, .context = catalog});
    /* What cannot be read is pulled again. */
    wg_store_scan(catalog->mesh->store, wg_text(ROUTES_PREFIX), recall, catalog);
}

void wg_pulls_clear(wg_catalog_t *catalog)
{
    wg_mesh_withdraw(catalog->mesh, SERVICE);
    catalog->membership->noticed = NULL;
    wg_task_cancel(&catalog->pull);
    for (size_t i = 0; i < catalog->pulls.count; i++) {
        wg_call_cancel(catalog->pulls.items[i]->call);
        free(catalog->pulls.items[i]);
    }
    free(catalog->pulls.items);
}
