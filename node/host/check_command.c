#include <stdio.h>

#include "node/format/escape.h"
#include "node/format/json.h"
#include "node/host/load.h"
#include "node/host/table.h"

static json_t *row_of(const wg_descriptor_t *descriptor)
{
    const wg_schema_t *schema = descriptor->schema.type;
    const char *source = descriptor->identity.producer;
    json_t *row =
        json_pack("{ss ss ss so sb}", "route", wg_route_short(&descriptor->identity.route).text,
                  "node", descriptor->identity.node, "schema", schema ? schema->name : "bytes",
                  "source", wg_json_string(wg_text(*source ? source : "clients")), "retained",
                  descriptor->retention.retained);
    if (descriptor->retention.retained)
        json_object_set_new(row, "max_bytes",
                            json_integer((json_int_t)descriptor->retention.max_bytes));
    return row;
}

static void print_routes(const wg_arguments_t *arguments, const wg_deployment_t *deployment)
{
    static const wg_column_t COLUMNS[] = {
        {"route"}, {"node"}, {"schema"}, {"source"}, {"max_bytes", "RETAIN", WG_CELL_BYTES}, {0}};
    json_t *rows = json_array();
    for (size_t i = 0; i < deployment->routes.count; i++)
        json_array_append_new(rows, row_of(deployment->routes.items[i]->descriptor));
    wg_table_print(arguments, COLUMNS, rows);
    json_decref(rows);
}

static void print_lines(char *const *lines, size_t count, FILE *file)
{
    wg_buffer_t out = {0};
    for (size_t i = 0; i < count; i++) {
        wg_escape_terminal(wg_text(lines[i]), &out);
        wg_buffer_byte(&out, '\n');
    }
    fputs(wg_buffer_text(&out), file);
    wg_buffer_free(&out);
}

static void print_summary(const char *path, const wg_deployment_t *deployment)
{
    print_lines(deployment->notes.items, deployment->notes.count, stdout);
    wg_buffer_t out = {0};
    size_t nodes = deployment->nodes.count, routes = deployment->routes.count;
    wg_escape_terminal(wg_text(path), &out);
    wg_buffer_printf(&out, " is valid: %zu node%s, %zu route%s\n", nodes, nodes == 1 ? "" : "s",
                     routes, routes == 1 ? "" : "s");
    fputs(wg_buffer_text(&out), stdout);
    wg_buffer_free(&out);
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    const char *path = wg_operand(arguments, 0);
    wg_deployment_t *deployment;
    WG_TRY(wg_deployment_load(path, &deployment, error));
    if (deployment->yaml->kind == WG_YAML_NULL) {
        wg_yaml_fail(deployment->yaml, error, "the file is empty; it needs at least 'nodes:'");
        wg_deployment_release(deployment);
        return WG_INVALID;
    }
    wg_deployment_advise(deployment);
    print_lines(deployment->warnings.items, deployment->warnings.count, stderr);
    bool json = wg_flag(arguments, "json");
    if (json || wg_flag(arguments, "routes"))
        print_routes(arguments, deployment);
    if (!json)
        print_summary(path, deployment);
    wg_deployment_release(deployment);
    return WG_OK;
}

static const wg_option_t OPTIONS[] = {
    {"routes", NULL, "List every route, implied ones too, with its node and schema"}, {0}};

const wg_command_t wg_check_command = {
    .name = "check",
    .summary = "Validate a deployment file",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .details = "Checks every node's part of the file, and starts nothing. An error reads\n"
               "FILE:LINE:COLUMN: cause, and exits with 2. A warning leaves the file valid.",
    .example = "wiregraph check harbour.yaml --routes",
    .options = OPTIONS,
    .reports = true,
    .run = run,
};
