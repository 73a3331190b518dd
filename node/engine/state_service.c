/* Answers for the rows of a state.* route: from its operator here, or by asking its owner. */
#include "core/base/text.h"
#include "mesh/calls.h"
#include "mesh/catalog.h"
#include "node/engine/engine.h"
#include "proto/batch_codec.h"
#include "proto/descriptor_codec.h"
#include "proto/message.h"
#include "wiregraph/v1/state.pb-c.h"

#define SERVICE "state"

enum { PAGE_BYTES = 2 << 20 };

typedef Wiregraph__V1__StateRequest question_t;
typedef Wiregraph__V1__StateReply reply_t;

typedef struct {
    wg_node_t *node;
    wg_list_t forwards;
} service_t;

typedef struct {
    wg_link_t link;
    wg_mesh_t *mesh;
    wg_request_t *request;
    wg_call_t *call;
    char node[WG_NAME_SIZE];
} forward_t;

/* The rows with the least keys that the question allows, up to about twice a page of them. */
typedef struct {
    const question_t *question;
    WG_VECTOR(wg_record_t) rows; /* Each key and its payload are one allocation. */
    size_t bytes;
    bool more; /* Rows were left out, each after the one that was then the last. */
    size_t sorted;
} page_t;

static int compare_bytes(wg_bytes_t a, wg_bytes_t b)
{
    size_t shared = WG_MIN(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static int compare_rows(const void *a, const void *b)
{
    return compare_bytes(((const wg_record_t *)a)->key, ((const wg_record_t *)b)->key);
}

static size_t cost_of(const wg_record_t *row)
{
    return sizeof *row + row->key.size + row->payload.size;
}

static void trim(page_t *page)
{
    if (page->rows.count)
        qsort(page->rows.items, page->rows.count, sizeof *page->rows.items, compare_rows);
    while (page->bytes > PAGE_BYTES && page->rows.count > 1) {
        wg_record_t *last = &page->rows.items[--page->rows.count];
        page->bytes -= cost_of(last);
        free((void *)last->key.data);
        page->more = true;
    }
    page->sorted = page->rows.count;
}

static bool consider(void *context, const wg_record_t *row)
{
    page_t *page = context;
    const question_t *question = page->question;
    bool one = question->choice_case == WIREGRAPH__V1__STATE_REQUEST__CHOICE_KEY;
    if (one ? !wg_bytes_equal(row->key, wg_from_binary(question->key))
            : question->choice_case &&
                  compare_bytes(row->key, wg_from_binary(question->after)) <= 0)
        return true;
    if (row->key.size > WG_KEY_MAX_BYTES || row->payload.size > WG_RECORD_MAX_BYTES ||
        (page->more && compare_rows(row, &page->rows.items[page->sorted - 1]) > 0))
        return true;

    wg_buffer_t both = {0};
    both.data = wg_alloc(both.capacity = row->key.size + row->payload.size + 1);
    wg_buffer_append(&both, row->key.data, row->key.size);
    wg_buffer_append(&both, row->payload.data, row->payload.size);
    WG_PUSH(page->rows,
            (wg_record_t){wg_bytes(both.data + row->key.size, row->payload.size),
                          wg_bytes(both.data, row->key.size), .logical_ns = row->logical_ns,
                          .device_ns = row->device_ns, .taints = row->taints});
    page->bytes += cost_of(row);
    if (page->bytes > 2 * PAGE_BYTES)
        trim(page);
    return !one;
}

/* Takes the batch, which may be NULL. `reply` has `more` and `last` set. */
static void answer(wg_mesh_t *mesh, wg_request_t *request, const wg_descriptor_t *descriptor,
                   wg_batch_t *rows, reply_t reply)
{
    wg_error_t error;
    if (wg_mesh_check(mesh, &request->caller, WG_MAY_READ, descriptor, &error) != WG_OK) {
        wg_batch_release(rows);
        wg_request_fail(request, &error);
        return;
    }
    if (rows && mesh->guard.redact && !request->caller.node[0])
        rows = mesh->guard.redact(mesh->guard.context, &request->caller, descriptor, rows);
    wg_buffer_t described = {0}, encoded = {0};
    wg_descriptor_encode(descriptor, &described);
    if (rows) {
        wg_batch_encode_head(&(wg_batch_context_t){0}, rows, &encoded);
        wg_buffer_append(&encoded, rows->columns.data, rows->columns.size);
    }
    reply.route_descriptor = wg_binary(wg_buffer_bytes(&described));
    reply.rows = wg_binary(wg_buffer_bytes(&encoded));
    wg_request_reply_message(request, &reply);
    wg_buffer_free(&described);
    wg_buffer_free(&encoded);
    wg_batch_release(rows);
}

static void answer_here(wg_derivation_t *derivation, wg_request_t *request,
                        const question_t *question)
{
    page_t page = {question};
    wg_pipeline_rows(derivation->pipeline, consider, &page);
    trim(&page);
    wg_builder_t builder = {0};
    for (size_t i = 0; i < page.rows.count; i++)
        wg_builder_add(&builder, &page.rows.items[i]);
    reply_t reply = WIREGRAPH__V1__STATE_REPLY__INIT;
    reply.more = page.more;
    if (page.more)
        reply.last = wg_binary(page.rows.items[page.rows.count - 1].key);
    answer(derivation->node->mesh, request, wg_flow_route(derivation->flow),
           wg_builder_finish(&builder), reply);
    wg_builder_free(&builder);
    for (size_t i = 0; i < page.rows.count; i++)
        free((void *)page.rows.items[i].key.data);
    free(page.rows.items);
}

/* The owner trusts this node, so the client's rights are checked here. */
static void on_reply(void *context, const wg_error_t *failure, wg_bytes_t body)
{
    forward_t *forward = context;
    wg_arena_t arena = {0};
    const reply_t *reply = wg_unpack(&wiregraph__v1__state_reply__descriptor, body, &arena);
    wg_descriptor_t *descriptor = NULL;
    wg_batch_t *rows = NULL;
    wg_error_t error = {WG_INVALID, "the owner's reply is malformed"};
    if (failure && (failure->status == WG_UNAVAILABLE || failure->status == WG_TIMEOUT))
        wg_fail(&error, failure->status, "node %s holds the view and cannot be reached: %s",
                forward->node, failure->message);
    else if (failure)
        error = *failure;
    if (!failure && reply &&
        wg_descriptor_decode(wg_from_binary(reply->route_descriptor), &descriptor, &error) ==
            WG_OK &&
        (!reply->rows.len || wg_batch_decode(&(wg_batch_context_t){0}, wg_from_binary(reply->rows),
                                             NULL, &rows, &error) == WG_OK))
        answer(forward->mesh, forward->request, descriptor, rows, *reply);
    else
        wg_request_fail(forward->request, &error);
    wg_descriptor_release(descriptor);
    wg_arena_clear(&arena);
    wg_list_remove(&forward->link);
    free(forward);
}

static wg_status_t handle(service_t *service, wg_request_t *request, const question_t *question,
                          wg_error_t *error)
{
    wg_mesh_t *mesh = service->node->mesh;
    wg_route_t route;
    WG_TRY(wg_mesh_check(mesh, &request->caller, WG_MAY_READ, NULL, error));
    WG_TRY(wg_route_parse(question ? question->route : "", &route, error));
    wg_mesh_unalias(mesh, &route);
    if (route.plane != WG_PLANE_STATE)
        return wg_fail(error, WG_INVALID, "%s is not a state.* route; try `wiregraph latest`",
                       wg_route_short(&route).text);
    wg_derivation_t *derivation = wg_engine_find(service->node, &route);
    if (derivation) {
        answer_here(derivation, request, question);
        return WG_OK;
    }
    const wg_listing_t *listing = wg_catalog_find(mesh->catalog, wg_route_text(&route).text);
    if (!listing || request->caller.node[0] || strcmp(listing->node, mesh->node) == 0)
        return wg_fail(error, WG_NOT_FOUND, "no node materializes %s", wg_route_short(&route).text);
    forward_t *forward = WG_NEW(forward_t);
    *forward = (forward_t){.mesh = mesh, .request = request};
    WG_SET_TEXT(forward->node, listing->node);
    wg_list_append(&service->forwards, &forward->link);
    forward->call = wg_channel_call(
        wg_mesh_channel(mesh, listing->node, WG_LANE_METADATA),
        &(wg_call_spec_t){SERVICE, request->body, WG_SECONDS(25), on_reply, forward});
    return WG_OK;
}

static void on_request(void *context, wg_request_t *request)
{
    wg_arena_t arena = {0};
    wg_error_t error;
    if (handle(context, request,
               wg_unpack(&wiregraph__v1__state_request__descriptor, request->body, &arena),
               &error) != WG_OK)
        wg_request_fail(request, &error);
    wg_arena_clear(&arena);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config, (void)error;
    service_t *service = *state = WG_NEW(service_t);
    service->node = node;
    wg_mesh_serve(node->mesh, &(wg_handler_t){SERVICE, on_request, service, .for_clients = true});
    return WG_OK;
}

static void stop(void *state)
{
    service_t *service = state;
    WG_LIST_EACH (forward_t, forward, &service->forwards, link) {
        wg_call_cancel(forward->call);
        on_reply(forward, &(wg_error_t){WG_UNAVAILABLE, "the node is stopping"}, (wg_bytes_t){0});
    }
    wg_mesh_withdraw(service->node->mesh, SERVICE);
    free(service);
}

const wg_service_t wg_state_service = {.name = "state", .order = 91, .start = start, .stop = stop};
