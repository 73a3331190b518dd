#include "node/format/escape.h"
#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"type"}, {"route"}, {"node"},     {"from"},  {"to"},
                                      {"kind"}, {"label"}, {"boundary"}, {"state"}, {0}};

/* Names never appear as identifiers, and labels keep only what neither language acts on. */
typedef struct {
    bool mermaid;
    json_t *ids;
    wg_buffer_t text;
} drawing_t;

static void write_label(drawing_t *drawing, const char *label)
{
    wg_buffer_t safe = {0};
    wg_escape_terminal(wg_text(label), &safe);
    wg_buffer_byte(&drawing->text, '"');
    for (const char *c = wg_buffer_text(&safe); *c; c++) {
        if (drawing->mermaid && strchr("\"<>&#`|%", *c))
            wg_buffer_printf(&drawing->text, "#%d;", *c);
        else if (!drawing->mermaid && strchr("\"\\", *c))
            wg_buffer_printf(&drawing->text, "\\%c", *c);
        else
            wg_buffer_byte(&drawing->text, (uint8_t)*c);
    }
    wg_buffer_byte(&drawing->text, '"');
    wg_buffer_free(&safe);
}

/* Draws the vertex if it is new. */
static int vertex(drawing_t *drawing, const char *name, bool device)
{
    int id = (int)wg_json_integer_of(drawing->ids, name);
    if (id)
        return id;
    id = (int)json_object_size(drawing->ids) + 1;
    wg_json_set_count(drawing->ids, name, (uint64_t)id);
    wg_buffer_printf(&drawing->text, "    v%d%s", id,
                     !drawing->mermaid ? " [label="
                     : device          ? "(["
                                       : "[");
    write_label(drawing, name);
    wg_buffer_printf(&drawing->text, "%s\n",
                     drawing->mermaid ? (device ? "])" : "]")
                                      : (device ? ", shape=ellipse]" : "]"));
    return id;
}

static bool has_type(const json_t *row, const char *type)
{
    return strcmp(wg_json_text_of(row, "type"), type) == 0;
}

static int end_of(drawing_t *drawing, const json_t *edge, const char *key)
{
    const char *route = wg_json_text_of(edge, key);
    return vertex(drawing, *route ? route : wg_json_text_of(edge, "label"), !*route);
}

static void draw_node(drawing_t *drawing, const json_t *rows, const char *node, size_t number)
{
    wg_buffer_printf(
        &drawing->text,
        drawing->mermaid ? "  subgraph n%zu[" : "  subgraph cluster_%zu {\n    label=", number);
    write_label(drawing, node);
    wg_buffer_printf(&drawing->text, "%s\n", drawing->mermaid ? "]" : "");
    size_t i;
    const json_t *row;
    json_array_foreach (rows, i, row) {
        if (strcmp(wg_json_text_of(row, "node"), node) != 0)
            continue;
        if (has_type(row, "route"))
            vertex(drawing, wg_json_text_of(row, "route"), false);
        else if (has_type(row, "edge") &&
                 (!*wg_json_text_of(row, "from") || !*wg_json_text_of(row, "to")))
            vertex(drawing, wg_json_text_of(row, "label"), true);
    }
    wg_buffer_printf(&drawing->text, "  %s\n", drawing->mermaid ? "end" : "}");
}

static void draw_edge(drawing_t *drawing, const json_t *edge)
{
    int from = end_of(drawing, edge, "from"), to = end_of(drawing, edge, "to");
    const char *label = wg_json_text_of(edge, "label");
    bool boundary = wg_json_flag_of(edge, "boundary");
    if (!*label || !*wg_json_text_of(edge, "from") || !*wg_json_text_of(edge, "to"))
        label = wg_json_text_of(edge, "kind");
    if (drawing->mermaid)
        wg_buffer_printf(&drawing->text, "  v%d %s|", from, boundary ? "-.->" : "-->");
    else
        wg_buffer_printf(&drawing->text, "  v%d -> v%d [label=", from, to);
    write_label(drawing, label);
    if (drawing->mermaid)
        wg_buffer_printf(&drawing->text, "| v%d\n", to);
    else
        wg_buffer_printf(&drawing->text, "%s]\n", boundary ? ", style=dashed" : "");
}

static void draw(const json_t *rows, bool mermaid)
{
    drawing_t drawing = {mermaid, json_object()};
    wg_buffer_printf(&drawing.text, "%s",
                     mermaid ? "flowchart LR\n"
                             : "digraph wiregraph {\n  rankdir=LR\n  node [shape=box]\n");
    size_t i;
    json_t *nodes = json_object(), *row;
    json_array_foreach (rows, i, row) {
        const char *node = wg_json_text_of(row, "node");
        if (has_type(row, "route") && !json_object_get(nodes, node)) {
            wg_json_set_flag(nodes, node, true);
            draw_node(&drawing, rows, node, json_object_size(nodes));
        }
    }
    json_array_foreach (rows, i, row) {
        if (has_type(row, "edge"))
            draw_edge(&drawing, row);
    }
    printf("%s%s", wg_buffer_text(&drawing.text), mermaid ? "" : "}\n");
    json_decref(nodes);
    json_decref(drawing.ids);
    wg_buffer_free(&drawing.text);
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    bool dot = wg_flag(arguments, "dot"), mermaid = wg_flag(arguments, "mermaid");
    if (dot + mermaid + wg_flag(arguments, "json") > 1)
        return wg_fail(error, WG_INVALID, "give only one of --dot, --mermaid and --json");
    if (!dot && !mermaid)
        return wg_report(arguments, "topology", columns, error);
    json_t *response;
    WG_TRY(wg_ask_once(arguments, wg_request_create("topology", wg_operand(arguments, 0)),
                       &response, error));
    draw(json_object_get(response, "rows"), mermaid);
    return wg_response_finish(response, error);
}

static const wg_option_t options[] = {
    {"dot", NULL, "Draw the dataflow for Graphviz"},
    {"mermaid", NULL, "Draw the dataflow for Mermaid"},
    WG_TIMEOUT_OPTION,
    {0},
};

const wg_command_t wg_topology_command = {
    .name = "topology",
    .summary = "Show routes, the edges between them, and the links that carry them",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph topology --dot | dot -Tsvg > mesh.svg",
    .options = options,
    .client = true,
    .reports = true,
    .run = run,
};
