#include <stdio.h>
#include <unistd.h>

#include "node/format/escape.h"
#include "node/format/json.h"
#include "node/host/client.h"
#include "node/host/table.h"
#include "node/raft/replica.h"

typedef Wiregraph__V1__RaftRequest request_t;
typedef Wiregraph__V1__RaftReply reply_t;

/* In the order of RaftRequest.Operation. */
static const struct {
    const char *name, *usage;
    size_t operands;
} actions[] = {
    {"status", "", 2}, {"get", " KEY", 3}, {"put", " KEY VALUE", 4}, {"delete", " KEY", 3}};

static wg_status_t read_request(const wg_arguments_t *arguments, request_t *request,
                                wg_error_t *error)
{
    size_t action = 0;
    while (action < WG_COUNT(actions) &&
           strcmp(actions[action].name, wg_operand(arguments, 1)) != 0)
        action++;
    if (action == WG_COUNT(actions))
        return wg_fail(error, WG_INVALID, "after the group comes status, get, put or delete");
    if (arguments->operands.count != actions[action].operands)
        return wg_fail(error, WG_INVALID, "usage: wiregraph kv GROUP %s%s", actions[action].name,
                       actions[action].usage);
    request->group = (char *)wg_operand(arguments, 0);
    request->operation = (Wiregraph__V1__RaftRequest__Operation)action;
    if (wg_operand(arguments, 2))
        request->key = wg_binary(wg_text(wg_operand(arguments, 2)));
    if (wg_operand(arguments, 3))
        request->value = wg_binary(wg_text(wg_operand(arguments, 3)));
    if (!wg_option(arguments, "if-revision"))
        return WG_OK;
    if (request->operation != WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_PUT)
        return wg_fail(error, WG_INVALID, "--if-revision goes with put");
    request->operation = WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_SWAP;
    return wg_option_number(arguments, "if-revision", &request->revision, error);
}

static void print_row(const wg_arguments_t *arguments, json_t *row)
{
    static const wg_column_t columns[] = {{"node"},      {"role"},     {"leader"}, {"term"},
                                          {"committed"}, {"snapshot"}, {"keys"},   {0}};
    json_t *rows = json_pack("[o]", row);
    wg_table_print(arguments, columns, rows);
    json_decref(rows);
}

static void print_reply(const wg_arguments_t *arguments, const request_t *request,
                        const reply_t *reply)
{
    bool reads = request->operation == WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_GET;
    wg_bytes_t value = wg_from_binary(reply->value);
    if (!request->operation) {
        print_row(arguments,
                  json_pack("{soso so sIsIsIsI}", "node", wg_json_string(wg_text(reply->node)),
                            "role", wg_json_string(wg_text(reply->role)), "leader",
                            reply->leader[0] ? wg_json_string(wg_text(reply->leader)) : json_null(),
                            "term", (json_int_t)reply->term, "committed",
                            (json_int_t)reply->committed, "snapshot", (json_int_t)reply->snapshot,
                            "keys", (json_int_t)reply->keys));
    } else if (wg_flag(arguments, "json")) {
        print_row(arguments,
                  json_pack("{so so* sI}", "key", wg_json_string(wg_from_binary(request->key)),
                            "value", reads ? wg_json_string(value) : NULL, "revision",
                            (json_int_t)reply->revision));
    } else if (reads) {
        wg_buffer_t line = {0};
        if (isatty(STDOUT_FILENO))
            wg_escape_terminal(value, &line);
        else
            wg_buffer_append(&line, value.data, value.size);
        wg_buffer_byte(&line, '\n');
        fwrite(line.data, 1, line.size, stdout);
        wg_buffer_free(&line);
    }
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    request_t request = WIREGRAPH__V1__RAFT_REQUEST__INIT;
    WG_TRY(read_request(arguments, &request, error));
    wg_client_t client;
    WG_TRY(wg_client_open(&client, arguments, error));
    wg_arena_t arena = {0};
    reply_t *reply;
    wg_status_t status =
        wg_client_ask(&client, WG_RAFT_SERVICE, &request, 0, &wiregraph__v1__raft_reply__descriptor,
                      &arena, (void **)&reply, error);
    if (status == WG_OK && reply->status)
        status = wg_fail(error, (wg_status_t)reply->status, "%s", reply->message);
    bool writes = request.operation > WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_GET;
    if (status == WG_OK)
        print_reply(arguments, &request, reply);
    else if (writes && (status == WG_TIMEOUT || (client.reached && !client.connected)))
        status = error->status = WG_INCOMPLETE;
    wg_arena_clear(&arena);
    wg_client_close(&client);
    return status;
}

const wg_command_t wg_kv_command = {
    .name = "kv",
    .summary = "Read and write the keys of a Raft group",
    .operands = "GROUP status | get KEY | put KEY VALUE | delete KEY",
    .min_operands = 2,
    .max_operands = 4,
    .details = "Any node answers; reads and writes are linearizable. A write that exits with 0 is\n"
               "synced on a majority. With 3, it was not confirmed and may yet apply.",
    .example = "wiregraph kv settings put mode harbour\nwiregraph kv settings get mode",
    .options = (const wg_option_t[]){{"if-revision", "N",
                                      "put only if the key is at that revision; 0 if it is absent"},
                                     {0}},
    .client = true,
    .reports = true,
    .run = run,
};
