/* Writes a header for the C client. Ports and payloads are structs that are passed by value,
 * because a wrong one is then an error in every compiler, where a wrong pointer is a warning. */
#include "node/gen/symbols.h"

#include <ctype.h>

#include "core/base/text.h"

/* The words of C and C++, and the macros of C, POSIX and the compilers that are not in capitals. */
static const char reserved_words[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
    "char32_t class co_await co_return co_yield compl complex concept const const_cast consteval "
    "constexpr constinit continue decltype default delete do double dynamic_cast else enum errno "
    "explicit export extern false float for friend goto if imaginary inline int long mutable "
    "namespace new noexcept noreturn not not_eq nullptr operator or or_eq private protected public "
    "register reinterpret_cast requires restrict return short signed sizeof static static_assert "
    "static_cast struct switch template this thread_local throw true try typedef typeid typename "
    "typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq "
    "I L_ctermid L_cuserid L_tmpnam P_tmpdir d_fileno h_addr h_errno i386 linux math_errhandling "
    "s6_addr s6_addr16 s6_addr32 sa_handler sa_sigaction sched_priority si_addr si_addr_lsb "
    "si_arch "
    "si_band si_call_addr si_fd si_int si_lower si_overrun si_pid si_pkey si_ptr si_status "
    "si_stime "
    "si_syscall si_timerid si_uid si_upper si_utime si_value sigev_notify_attributes "
    "sigev_notify_function st_atime st_ctime st_mtime stderr stdin stdout unix "
    "int32_t int64_t uint32_t uint64_t wg_bytes_t ";

/* In these, @ stands for the name of a payload type. */
static const char handles[] =
    "typedef struct { wg_read_port_t port; } @_readable_t;\n"
    "typedef struct { wg_write_port_t port; } @_writable_t;\n"
    "typedef struct { wg_receiver_t *receiver; } @_receiver_t;\n"
    "typedef struct { wg_sender_t *sender; } @_sender_t;\n"
    "typedef struct { wg_taker_t *taker; } @_taker_t;\n\n"
    "static inline wg_status_t @_open_sender(wg_connection_t *connection, @_writable_t to,\n"
    "    const wg_sender_spec_t *spec, int64_t timeout_ns, @_sender_t *out, wg_error_t *error)\n"
    "{\n    return wg_sender_open(connection, &to.port, spec, timeout_ns, &out->sender, "
    "error);\n}\n\n"
    "static inline wg_status_t @_open_receiver(wg_connection_t *connection, @_readable_t from,\n"
    "    const wg_receiver_spec_t *spec, @_receiver_t *out, wg_error_t *error)\n"
    "{\n    return wg_receiver_open(connection, &from.port, spec, &out->receiver, error);\n}\n\n"
    "static inline wg_status_t @_open_taker(wg_connection_t *connection, @_readable_t egress,\n"
    "    const wg_taker_spec_t *spec, int64_t timeout_ns, @_taker_t *out, wg_error_t *error)\n"
    "{\n    return wg_taker_open(connection, &egress.port, spec, timeout_ns, &out->taker, "
    "error);\n}\n\n"
    "static inline wg_status_t @_send(@_sender_t to, @_t value, wg_error_t *error)\n{\n";
static const char decode[] =
    "}\n\n/* This and the next three fill `value` unless `*record` is NULL or a gap. */\n"
    "static inline wg_status_t @_decode(wg_status_t status, const wg_received_t **record,\n"
    "    @_t *value)\n{\n"
    "    if (status != WG_OK || !*record || (*record)->gap)\n        return status;\n";
static const char readers[] =
    "    return WG_OK;\n}\n\n"
    "static inline wg_status_t @_receive(@_receiver_t from, int64_t timeout_ns, @_t *value,\n"
    "    const wg_received_t **record, wg_error_t *error)\n{\n"
    "    return @_decode(wg_receive(from.receiver, timeout_ns, record, error), record, value);\n"
    "}\n\n"
    "static inline wg_status_t @_take(@_taker_t from, int64_t timeout_ns, @_t *value,\n"
    "    const wg_received_t **record, wg_error_t *error)\n{\n"
    "    return @_decode(wg_take(from.taker, timeout_ns, record, error), record, value);\n}\n\n"
    "static inline wg_status_t @_latest(wg_connection_t *connection, @_readable_t from,\n"
    "    int64_t timeout_ns, @_t *value, const wg_received_t **record, wg_error_t *error)\n{\n"
    "    return @_decode(wg_latest(connection, &from.port, timeout_ns, record, error), record,\n"
    "        value);\n}\n";

/* Appendix E. Planes, layers and variants are the enums of wiregraph/route.h. */
static const struct {
    const char *name, *words;
} registries[] = {
    {"MailboxDeliveries", "mpsc_serial mpmc_unique mpmc_replicated key_affine"},
    {"MailboxOrdering",
     "fifo priority_stable weighted_fair round_robin_by_producer keyed_fifo latest_only unordered"},
    {"Overflow",
     "block drop_oldest drop_newest coalesce_latest deadline_drop spill_to_store reject_write"},
    {"CreditLanes", "control metadata payload debug"},
    {"LifecycleTargets", "detached discoverable connected quiesced"},
    {"LifecycleStates",
     "absent discovering connecting connected backing_off disconnected failed quiesced"},
    {"RetryModes", "none immediate fixed_backoff exponential_backoff manual_only"},
};

static const struct {
    const char *type, *member;
} types[] = {[WG_TYPE_BOOL] = {"bool", "u"},           [WG_TYPE_I32] = {"int32_t", "i"},
             [WG_TYPE_I64] = {"int64_t", "i"},         [WG_TYPE_U32] = {"uint32_t", "u"},
             [WG_TYPE_U64] = {"uint64_t", "u"},        [WG_TYPE_F32] = {"float", "f"},
             [WG_TYPE_F64] = {"double", "f"},          [WG_TYPE_STRING] = {"wg_bytes_t", "bytes"},
             [WG_TYPE_BYTES] = {"wg_bytes_t", "bytes"}};

static bool is_the_compilers(const char *name)
{
    return name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1]));
}

/* Any header may define a name in capitals, so all of those count but for such as X and V1. */
static bool is_reserved(const char *name)
{
    size_t capitals = 0, small = 0;
    for (const char *c = name; *c; c++) {
        capitals += isupper((unsigned char)*c) != 0;
        small += islower((unsigned char)*c) != 0;
    }
    bool reserved = (capitals > 1 && !small) || wg_words_have(reserved_words, name) ||
                    wg_text_begins(name, "PRI") || wg_text_begins(name, "SCN");
    for (size_t i = 0; i < WG_COUNT(registries); i++)
        reserved |=
            wg_text_begins(name, registries[i].name) && name[strlen(registries[i].name)] == '_';
    return reserved;
}

static void expand(const char *text, const char *name, wg_buffer_t *out)
{
    for (; *text; text++) {
        if (*text == '@')
            wg_buffer_printf(out, "%s", name);
        else
            wg_buffer_byte(out, (uint8_t)*text);
    }
}

static void write_upper(const char *prefix, const char *word, wg_buffer_t *out)
{
    wg_buffer_printf(out, "%s", prefix);
    for (; *word; word++)
        wg_buffer_byte(out, (uint8_t)toupper(*word));
}

static void write_registries(wg_buffer_t *out)
{
    wg_buffer_printf(out, "\n/* Each is the word that payloads and the deployment file use. */\n");
    for (size_t i = 0; i < WG_COUNT(registries); i++) {
        for (const char *at = registries[i].words; *at;) {
            char word[WG_NAME_SIZE] = "";
            size_t size = strcspn(at, " ");
            memcpy(word, at, size);
            wg_buffer_printf(out, "#define %s_%s ((wg_bytes_t){(const uint8_t *)\"%s\", %zu})\n",
                             registries[i].name,
                             strcmp(word, "none") ? wg_camel_case(word).text : "None", word, size);
            at += size + (at[size] != 0);
        }
    }
}

static void write_bytes_type(wg_buffer_t *out)
{
    wg_buffer_printf(out, "\ntypedef wg_bytes_t Bytes_t;\n");
    expand(handles, "Bytes", out);
    wg_buffer_printf(out, "    return wg_send(to.sender, value, error);\n");
    expand(decode, "Bytes", out);
    wg_buffer_printf(out, "    *value = (*record)->payload;\n");
    expand(readers, "Bytes", out);
}

static void write_type(const char *name, const wg_schema_t *schema, wg_buffer_t *out)
{
    const wg_field_t *fields = schema->fields, *end = fields + schema->count;
    wg_members_t *members = wg_members_name(schema, is_the_compilers, is_reserved);
    wg_buffer_printf(out, "\ntypedef struct {\n");
    for (const wg_field_t *field = fields; field < end; field++)
        wg_buffer_printf(out, "    %s %s;\n", types[field->type].type, members->of[field - fields]);
    expand("} @_t;\n\nstatic const wg_field_t @_fields[] = {\n", name, out);
    for (const wg_field_t *field = fields; field < end; field++) {
        wg_buffer_printf(out, "    {\"%s\", ", field->name);
        write_upper("WG_TYPE_", wg_type_name(field->type), out);
        wg_buffer_printf(out, ", %u},\n", field->number);
    }
    wg_buffer_printf(out, "};\n\n");
    expand(handles, name, out);
    wg_buffer_printf(out, "    wg_value_t values[%zu];\n", schema->count);
    for (const wg_field_t *field = fields; field < end; field++)
        wg_buffer_printf(out, "    values[%td].%s = value.%s;\n", field - fields,
                         types[field->type].member, members->of[field - fields]);
    wg_buffer_printf(out, "    return wg_send_values(to.sender, values, error);\n");
    expand(decode, name, out);
    for (const wg_field_t *field = fields; field < end; field++) {
        wg_buffer_printf(out, "    value->%s", members->of[field - fields]);
        if (field->type < WG_TYPE_STRING)
            wg_buffer_printf(out, " = (%s)", types[field->type].type);
        else
            wg_buffer_printf(out, " = ");
        wg_buffer_printf(out, "(*record)->values[%td].%s;\n", field - fields,
                         types[field->type].member);
    }
    expand(readers, name, out);
    free(members);
}

/* Each symbol is written twice: as a member of a struct, and as its initializer. */
typedef struct {
    const wg_symbols_t *symbols;
    const char *registry;
    wg_buffer_t type, value;
} writing_t;

static void write_port(writing_t *writing, const wg_descriptor_t *descriptor, bool writes,
                       const char *member, int indent)
{
    const char *type = wg_symbols_type(writing->symbols, descriptor);
    const wg_route_t *route = &descriptor->identity.route;
    wg_buffer_t *value = &writing->value;
    wg_buffer_printf(&writing->type, "%*s%s_%s_t %s;\n", indent, "", type ? type : "Bytes",
                     writes ? "writable" : "readable", member);
    wg_buffer_printf(value, "%*s{{{", indent, "");
    write_upper("WG_PLANE_", wg_plane_name(route->plane), value);
    write_upper(", WG_LAYER_", wg_layer_name(route->layer), value);
    wg_buffer_printf(value, ", \"%s\", \"%s\", \"%s\"", route->owner, route->family, route->stream);
    write_upper(", WG_VARIANT_", wg_variant_name(route->variant), value);
    if (type)
        wg_buffer_printf(value, ", %u}, %s_fields, %zu}},\n", route->version, type,
                         descriptor->schema.type->count);
    else
        wg_buffer_printf(value, ", %u}, NULL, 0}},\n", route->version);
}

static void write_leaf(writing_t *writing, const wg_descriptor_t *descriptor, int indent)
{
    bool binding = strstr(writing->registry, "Bindings") != NULL;
    for (wg_variant_t variant = WG_VARIANT_REQUEST; binding && variant <= WG_VARIANT_ACK;
         variant++) {
        const wg_descriptor_t *sibling = wg_symbols_sibling(writing->symbols, descriptor, variant);
        if (sibling)
            write_port(writing, sibling, sibling == descriptor, wg_variant_name(variant), indent);
    }
    if (!binding && wg_port_is_readable(writing->symbols, descriptor))
        write_port(writing, descriptor, false, "read", indent);
    if (!binding && wg_port_is_writable(descriptor))
        write_port(writing, descriptor, true, "write", indent);
}

static void write_members(writing_t *writing, const wg_symbol_t *symbol, int indent)
{
    if (symbol->descriptor)
        write_leaf(writing, symbol->descriptor, indent);
    WG_MAP_EACH (child, &symbol->children) {
        wg_buffer_printf(&writing->type, "%*sstruct {\n", indent, "");
        wg_buffer_printf(&writing->value, "%*s{\n", indent, "");
        write_members(writing, child->value, indent + 2);
        wg_buffer_printf(&writing->type, "%*s} %s%s;\n", indent, "", child->key,
                         is_reserved(child->key) ? "_" : "");
        wg_buffer_printf(&writing->value, "%*s},\n", indent, "");
    }
}

void wg_generate_c(const wg_symbols_t *symbols, wg_buffer_t *out)
{
    wg_buffer_printf(out,
                     "/* The routes of the mesh %s. Written by `wiregraph gen c`; do not edit. */\n"
                     "#pragma once\n\n#include <wiregraph/client.h>\n",
                     symbols->deployment->mesh);
    write_registries(out);
    write_bytes_type(out);
    for (size_t i = 0; i < symbols->types.count; i++)
        write_type(symbols->types.items[i].name, symbols->types.items[i].schema, out);
    WG_MAP_EACH (registry, &symbols->root.children) {
        if (strcmp(registry->key, "MailboxRefs") == 0)
            continue; /* In C a mailbox is its two ports. */
        writing_t writing = {symbols, registry->key};
        write_members(&writing, registry->value, 2);
        wg_buffer_printf(out, "\nstatic const struct {\n%s} %s __attribute__((unused)) = {\n%s};\n",
                         wg_buffer_text(&writing.type), registry->key,
                         wg_buffer_text(&writing.value));
        wg_buffer_free(&writing.type);
        wg_buffer_free(&writing.value);
    }
}
