/* Writes a module for the Python SDK. */
#include "node/gen/symbols.h"

/* Python mangles these in a class, or gives them a meaning. */
static bool is_pythons(const char *name)
{
    return name[0] == '_' && name[1] == '_';
}

/* Keywords, the annotations' types, and what a dataclass has already. */
static bool is_reserved(const char *name)
{
    return wg_words_have(
        " False None True and as assert async await break class continue def del elif else except "
        "finally for from global if import in is lambda nonlocal not or pass raise return try "
        "while "
        "with yield bool int float str bytes self mro ",
        name);
}

/* The SDK has its own classes for the schemas that every node has. */
static bool is_built_in(const wg_symbols_t *symbols, const wg_schema_t *schema)
{
    return (!strcmp(schema->name, "WriteAck") || !strcmp(schema->name, "LifecycleIntent") ||
            !strcmp(schema->name, "LifecycleObservation")) &&
           !wg_deployment_schema(symbols->deployment, schema->name);
}

static void write_type(const wg_symbols_t *symbols, const struct wg_named_type *type,
                       wg_buffer_t *out)
{
    static const char *const annotations[] = {"",    "bool",  "int",   "int", "int",
                                              "int", "float", "float", "str", "bytes"};
    const wg_schema_t *schema = type->schema;
    if (is_built_in(symbols, schema)) {
        wg_buffer_printf(out, "\n\n%s = wg.%s\n_%s = wg.Schemas.%s\n", type->name, schema->name,
                         type->name, schema->name);
        return;
    }
    wg_buffer_printf(out, "\n\n@dataclasses.dataclass(frozen=True, slots=True)\nclass %s:\n",
                     type->name);
    wg_members_t *members = wg_members_name(schema, is_pythons, is_reserved);
    for (size_t i = 0; i < schema->count; i++)
        wg_buffer_printf(out, "    %s: %s\n", members->of[i], annotations[schema->fields[i].type]);
    free(members);
    wg_buffer_printf(out, "%s\n\n_%s = wg.Schema(%s, (\n", schema->count ? "" : "    pass\n",
                     type->name, type->name);
    for (const wg_field_t *field = schema->fields; field < schema->fields + schema->count; field++)
        wg_buffer_printf(out, "    wg.Field(\"%s\", wg.Types.%s, %u),\n", field->name,
                         wg_camel_case(wg_type_name(field->type)).text, field->number);
    wg_buffer_printf(out, "))\n");
}

static void write_schema(const wg_symbols_t *symbols, const wg_descriptor_t *descriptor,
                         wg_buffer_t *out)
{
    const char *type = wg_symbols_type(symbols, descriptor);
    wg_buffer_printf(out, "%s%s", type ? "_" : "wg.Schemas.Bytes", type ? type : "");
}

static void write_port(const wg_symbols_t *symbols, const wg_descriptor_t *descriptor,
                       wg_buffer_t *out)
{
    bool readable = wg_port_is_readable(symbols, descriptor);
    const wg_route_t *route = &descriptor->identity.route;
    wg_buffer_printf(out, "wg.%s(wg.RouteRef.parse(\"%s\"), ",
                     route->plane == WG_PLANE_STATE                            ? "StatePort"
                     : !wg_port_is_writable(descriptor)                        ? "ReadablePort"
                     : readable                                                ? "OpenPort"
                     : wg_symbols_sibling(symbols, descriptor, WG_VARIANT_ACK) ? "RequestPort"
                                                                               : "WritablePort",
                     wg_route_short(route).text);
    write_schema(symbols, descriptor, out);
    wg_buffer_byte(out, ')');
}

static void write_leaf(const wg_symbols_t *symbols, const char *registry,
                       const wg_descriptor_t *descriptor, int indent, wg_buffer_t *out)
{
    if (strcmp(registry, "MailboxRefs") == 0) {
        wg_buffer_printf(out, "wg.MailboxRef(\"%s\", ", descriptor->flow.mailbox);
        write_schema(symbols, descriptor, out);
        wg_buffer_byte(out, ')');
    } else if (strstr(registry, "Bindings")) {
        wg_buffer_printf(out, "wg.WriteBinding(");
        for (wg_variant_t variant = WG_VARIANT_REQUEST; variant <= WG_VARIANT_ACK; variant++) {
            const wg_descriptor_t *sibling = wg_symbols_sibling(symbols, descriptor, variant);
            if (!sibling)
                continue;
            wg_buffer_printf(out, "\n%*s%s=", indent + 4, "", wg_variant_name(variant));
            write_port(symbols, sibling, out);
            wg_buffer_byte(out, ',');
        }
        wg_buffer_printf(out, "\n%*s)", indent, "");
    } else {
        write_port(symbols, descriptor, out);
    }
}

static void write_symbol(const wg_symbols_t *symbols, const char *registry, const wg_entry_t *entry,
                         int indent, wg_buffer_t *out)
{
    const wg_symbol_t *symbol = entry->value;
    if (symbol->descriptor) {
        wg_buffer_printf(out, "%*s%s = ", indent, "", entry->key);
        write_leaf(symbols, registry, symbol->descriptor, indent, out);
        wg_buffer_byte(out, '\n');
        return;
    }
    wg_buffer_printf(out, "%*sclass %s:\n", indent, "", entry->key);
    WG_MAP_EACH (child, &symbol->children)
        write_symbol(symbols, registry, child, indent + 4, out);
}

void wg_generate_python(const wg_symbols_t *symbols, wg_buffer_t *out)
{
    wg_buffer_printf(out,
                     "\"\"\"The routes of the mesh %s. Written by `wiregraph gen python`; do not "
                     "edit.\"\"\"\n# flake8: noqa\n\nimport dataclasses\n\nimport wiregraph as wg\n"
                     "from wiregraph.registries import *\n",
                     symbols->deployment->mesh);
    for (size_t i = 0; i < symbols->types.count; i++)
        write_type(symbols, &symbols->types.items[i], out);
    WG_MAP_EACH (registry, &symbols->root.children) {
        wg_buffer_printf(out, "\n\n");
        write_symbol(symbols, registry->key, registry, 0, out);
    }
}
