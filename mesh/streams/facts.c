/* What the query plane is told of routes, readers and writers. */
#include "mesh/streams/reader.h"
#include "mesh/streams/writer.h"

static wg_route_facts_t route_facts(const wg_route_state_t *route)
{
    const wg_home_t *home = route->home;
    wg_route_facts_t facts = {.route = &route->name,
                              .descriptor = route->descriptor,
                              .owned = home && home->role != WG_ROLE_COPY,
                              .copied = home && home->role == WG_ROLE_COPY,
                              .records = route->records,
                              .bytes = route->bytes,
                              .gaps = route->gaps,
                              .taints = route->taints,
                              .last_ns = route->last_ns,
                              .watermark_ns = WG_NO_TIME,
                              .readers = route->readers.count,
                              .writers = route->writers.count};
    WG_LIST_EACH (wg_reader_t, reader, &route->readers, party.link)
        facts.followers += !reader->spec.bounded;
    WG_LIST_EACH (wg_feed_t, feed, &route->feeds, link) {
        facts.memory_bytes += feed->tail.batches.bytes;
        facts.watermark_ns = WG_MAX(facts.watermark_ns, feed->tail.watermark.logical_ns);
    }
    WG_LIST_EACH (wg_writer_t, writer, &route->writers, party.link)
        facts.memory_bytes += writer->waiting.bytes;
    if (!home)
        return facts;
    facts.memory_bytes += home->tail.batches.bytes;
    facts.watermark_ns = home->tail.watermark.logical_ns;
    facts.first = home->tail.first;
    facts.end = home->tail.end;
    const wg_span_t *spans;
    if (home->log && wg_log_spans(home->log, &spans)) {
        facts.first = (wg_cursor_t){spans[0].epoch, spans[0].first};
        facts.stored_bytes = wg_log_bytes(home->log);
    }
    return facts;
}

bool wg_mesh_route_facts(wg_mesh_t *mesh, const wg_route_t *name, wg_route_facts_t *facts)
{
    const wg_route_state_t *route = wg_route_find(mesh, name);
    if (route)
        *facts = route_facts(route);
    return route;
}

bool wg_mesh_route_begun(wg_mesh_t *mesh, const wg_route_t *name)
{
    const wg_route_state_t *route = wg_route_find(mesh, name);
    return route && route->home && route->home->tail.end.offset;
}

void wg_mesh_each_route(wg_mesh_t *mesh,
                        void (*visit)(void *context, const wg_route_facts_t *facts), void *context)
{
    WG_MAP_EACH (entry, &mesh->routes->by_text) {
        wg_route_facts_t facts = route_facts(entry->value);
        visit(context, &facts);
    }
}

static wg_party_facts_t party_facts(const wg_party_t *party)
{
    wg_party_facts_t facts = {.route = &party->route->name,
                              .caller = party->caller,
                              .records = party->records,
                              .dropped = party->dropped,
                              .waits = party->waits,
                              .opened_ns = party->opened_ns,
                              .waited_ns = party->waited_ns};
    if (party->waiting_since_ns != WG_NO_TIME)
        facts.waited_ns += party->wake.loop->now_ns - party->waiting_since_ns;
    const wg_credit_t *credit = party->credit;
    if (credit) {
        facts.credit_records = (int64_t)(credit->granted_records - credit->used_records);
        facts.credit_bytes = (int64_t)(credit->granted_bytes - credit->used_bytes);
        facts.granted_bytes = credit->granted_bytes;
    }
    return facts;
}

static wg_party_facts_t reader_facts(const wg_reader_t *reader)
{
    wg_party_facts_t facts = party_facts(&reader->party);
    const wg_place_t *place = &reader->place;
    facts.name = reader->spec.name;
    facts.lossy = reader->spec.lossy;
    if (!place->tail || !reader->started)
        return facts;
    wg_cursor_t cursor = reader->state.cursor, end = place->tail->visible;
    uint64_t taken = cursor.epoch == end.epoch ? cursor.offset : 0;
    facts.lag = end.offset > taken ? end.offset - taken : 0;
    facts.stalled = place->stalled;
    facts.blocked = place->holding_ns != WG_NO_TIME && !place->stalled;
    return facts;
}

/* A primitive writes for several producers, whose sequence numbers cannot be compared. */
static uint64_t unsettled_records(const wg_writer_t *writer)
{
    if (writer->publication)
        return WG_MIN(writer->state.written - writer->state.settled, writer->party.records);
    uint64_t records = 0;
    for (size_t i = 0; i < writer->waiting.count; i++)
        records += wg_queue_at(&writer->waiting, i)->count;
    for (size_t i = 0; i < writer->unsettled.count; i++)
        records += writer->unsettled.items[i].records;
    return records;
}

static wg_party_facts_t writer_facts(const wg_writer_t *writer)
{
    wg_party_facts_t facts = party_facts(&writer->party);
    facts.writes = true;
    facts.name = writer->spec.producer;
    facts.lag = unsettled_records(writer);
    facts.blocked = writer->party.waiting_since_ns != WG_NO_TIME;
    return facts;
}

void wg_mesh_each_party(wg_mesh_t *mesh,
                        void (*visit)(void *context, const wg_party_facts_t *facts), void *context)
{
    WG_MAP_EACH (entry, &mesh->routes->by_text) {
        const wg_route_state_t *route = entry->value;
        WG_LIST_EACH (wg_reader_t, reader, &route->readers, party.link) {
            wg_party_facts_t facts = reader_facts(reader);
            visit(context, &facts);
        }
        WG_LIST_EACH (wg_writer_t, writer, &route->writers, party.link) {
            wg_party_facts_t facts = writer_facts(writer);
            visit(context, &facts);
        }
    }
}
