/* A descriptor in the RFC's words. Some settings follow from others, or from how every route
 * works. */
#include <stdarg.h>
#include <stdio.h>

#include "core/base/text.h"
#include "core/model/descriptor.h"

typedef struct {
    void (*visit)(void *context, const char *block, const char *setting, const char *value);
    void *context;
    const char *block;
    wg_buffer_t list;
} report_t;

WG_PRINTF(3) static void say(report_t *report, const char *setting, const char *format, ...)
{
    char value[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    report->visit(report->context, report->block, setting, value);
}

static void say_text(report_t *report, const char *setting, const char *text, const char *if_empty)
{
    report->visit(report->context, report->block, setting, *text ? text : if_empty);
}

static void say_flag(report_t *report, const char *setting, bool flag)
{
    say_text(report, setting, flag ? "true" : "false", "");
}

static void say_duration(report_t *report, const char *setting, int64_t ns, const char *if_zero)
{
    say_text(report, setting, ns ? wg_duration_text(ns).text : "", if_zero);
}

static void add(report_t *report, const char *item)
{
    wg_buffer_printf(&report->list, "%s%s", report->list.size ? ", " : "", item);
}

static void say_list(report_t *report, const char *setting, const char *if_empty)
{
    say_text(report, setting, wg_buffer_text(&report->list), if_empty);
    report->list.size = 0;
}

static void say_names(report_t *report, const char *setting, const wg_names_t *names,
                      const char *if_empty)
{
    for (size_t i = 0; i < names->count; i++)
        add(report, names->names[i]);
    say_list(report, setting, if_empty);
}

static void describe_identity(report_t *report, const wg_descriptor_t *descriptor)
{
    const wg_route_t *route = &descriptor->identity.route;
    report->block = "identity";
    say_text(report, "route_ref", wg_route_text(route).text, "");
    say(report, "namespace_ref", "%s.%s", wg_plane_name(route->plane), wg_layer_name(route->layer));
    say_text(report, "producer_ref", descriptor->identity.producer, "any client");
    say_text(report, "owning_runtime_kind",
             wg_producer_kind_names[descriptor->identity.producer_kind], "");
    say_text(report, "stream_family", route->family, "");
    say_text(report, "stream_variant", wg_variant_name(route->variant), "");
    for (size_t i = 0; i < descriptor->identity.alias_count; i++)
        add(report, wg_route_short(&descriptor->identity.aliases[i]).text);
    say_list(report, "aliases", "none");
    say_text(report, "human_description", descriptor->identity.description, "none");
}

static void describe_schema(report_t *report, const wg_descriptor_t *descriptor)
{
    const wg_schema_t *schema = descriptor->schema.type;
    report->block = "schema";
    if (schema)
        say(report, "schema_ref", "%s.v%u", schema->name, schema->version);
    else
        say_text(report, "schema_ref", "bytes", "");
    say_text(report, "payload_kind",
             descriptor->schema.lazy ? "bulk"
             : schema                ? "structured"
                                     : "bytes",
             "");
    say_text(report, "codec_ref", schema ? "protobuf" : "raw", "");
    for (size_t i = 0; schema && i < schema->count; i++) {
        add(report, schema->fields[i].name);
        wg_buffer_printf(&report->list, ": %s", wg_type_name(schema->fields[i].type));
    }
    say_list(report, "structured_payload_type", "none");
    say_text(report, "payload_open_policy", descriptor->schema.lazy ? "lazy" : "inline", "");
}

static void describe_time(report_t *report, const wg_descriptor_t *descriptor)
{
    report->block = "time";
    say_text(report, "clock_domain", wg_descriptor_clock(descriptor), "");
    if (*descriptor->time.field)
        say(report, "event_time_policy", "field %s, in units of %s", descriptor->time.field,
            wg_duration_text(descriptor->time.unit_ns).text);
    else
        say_text(report, "event_time_policy", "the producer's, else ingest time", "");
    say_flag(report, "processing_time_allowed", descriptor->time.processing_time);
    say(report, "watermark_policy", "lateness %s",
        wg_duration_text(descriptor->time.lateness_ns).text);
    say_text(report, "control_epoch_policy", descriptor->time.control_epochs ? "sealed" : "",
             "none");
    say_duration(report, "ttl_policy", descriptor->time.ttl_ns, "none");
    for (unsigned bit = 0; bit < 64; bit++) {
        if (descriptor->time.taints >> bit & 1 && wg_taint_name(bit))
            add(report, wg_taint_name(bit));
    }
    say_list(report, "taint_bound", "undeclared");
}

static void describe_ordering(report_t *report, const wg_descriptor_t *descriptor)
{
    report->block = "ordering";
    if (*descriptor->ordering.key_field)
        wg_buffer_printf(&report->list, "by %s", descriptor->ordering.key_field);
    if (descriptor->ordering.partitions)
        wg_buffer_printf(&report->list, " (%u partitions)", descriptor->ordering.partitions);
    say_list(report, "partition_spec", "none");
    say_text(report, "sequence_source_kind", "producer", "");
    if (descriptor->ordering.resequence_window)
        wg_buffer_printf(&report->list, "within %u frames", descriptor->ordering.resequence_window);
    say_list(report, "resequence_policy", "none");
    say_text(report, "dedupe_policy", "by producer, incarnation and sequence", "");
    say_text(report, "causality_policy", "lineage", "");
}

static void describe_flow(report_t *report, const wg_descriptor_t *descriptor)
{
    report->block = "flow";
    if (descriptor->retention.retained)
        say_text(report, "backpressure_policy", "each reader at its own pace", "");
    else
        say(report, "backpressure_policy", "a reader may hold publishers for %s",
            wg_duration_text(descriptor->flow.stall_ns).text);
    say_text(report, "credit_class", wg_lane_names[descriptor->flow.lane], "");
    say_text(report, "credit_replenishment", "in records and bytes, as the consumer takes batches",
             "");
    say_text(report, "mailbox_policy", descriptor->flow.mailbox, "none");
    say_text(report, "async_boundary_kind", *descriptor->flow.mailbox ? "mailbox" : "", "stream");
    say_text(report, "overflow_policy", wg_overflow_names[descriptor->flow.overflow], "");
    if (descriptor->flow.fire_and_forget)
        say_text(report, "write_policy", "fire and forget, unsafe", "");
}

static void describe_retention(report_t *report, const wg_descriptor_t *descriptor)
{
    bool retained = descriptor->retention.retained;
    report->block = "retention";
    say_text(report, "latest_replay_policy", retained ? "history" : "latest", "");
    if (descriptor->retention.acks > 1)
        say(report, "durability_class", "replicated on %u of %zu", descriptor->retention.acks,
            descriptor->retention.copy_count + 1);
    else
        say_text(report, "durability_class", retained ? "durable" : "volatile", "");
    if (retained)
        add(report, wg_size_text(descriptor->retention.max_bytes).text);
    if (retained && descriptor->retention.max_age_ns)
        add(report, wg_duration_text(descriptor->retention.max_age_ns).text);
    say_list(report, "replay_window", "none");
    for (size_t i = 0; i < descriptor->retention.copy_count; i++)
        add(report, descriptor->retention.copies[i]);
    say_list(report, "copies", "none");
    say_duration(report, "payload_retention_policy", descriptor->retention.payload_lease_ns,
                 "with the record");
}

static void describe_access(report_t *report, const wg_descriptor_t *descriptor)
{
    report->block = "security";
    say_names(report, "read_capabilities", &descriptor->security.read, "any reader");
    say_names(report, "write_capabilities", &descriptor->security.write, "any writer");
    say_names(report, "payload_open_capabilities", &descriptor->security.open, "any opener");
    say_names(report, "redaction_policy", &descriptor->security.redact, "none");
    say_text(report, "integrity_policy", descriptor->retention.retained ? "xxh3 in the store" : "",
             "the link's");
    say_text(report, "label", descriptor->security.label, "none");

    report->block = "visibility";
    say_text(report, "private_or_exported", wg_export_names[descriptor->visibility.level], "");
    say_flag(report, "third_party_subscription_allowed",
             descriptor->visibility.level == WG_EXPORT_THIRD_PARTY);
    say_flag(report, "query_plane_visibility", descriptor->visibility.query);
    say_flag(report, "debug_plane_visibility", descriptor->visibility.debug);
}

static void describe_surroundings(report_t *report, const wg_descriptor_t *descriptor)
{
    report->block = "environment";
    say_text(report, "locality", descriptor->identity.node, "unknown");
    say_text(report, "transport_preferences", descriptor->environment.transport, "any");
    say_text(report, "device_class", descriptor->environment.device_class, "none");
    say_text(report, "resource_class", descriptor->environment.resource_class, "none");
    say_text(report, "ephemeral_scope", descriptor->environment.ephemeral_scope, "none");

    report->block = "debug";
    say_flag(report, "audit_enabled", descriptor->debug.audit);
    say_flag(report, "trace_enabled", descriptor->debug.trace);
    say_flag(report, "metrics_enabled", descriptor->debug.metrics);
    say_flag(report, "payload_peek_allowed", descriptor->debug.peek);
    say_flag(report, "explain_enabled", descriptor->debug.explain);
}

void wg_descriptor_describe(const wg_descriptor_t *descriptor,
                            void (*visit)(void *context, const char *block, const char *setting,
                                          const char *value),
                            void *context)
{
    report_t report = {.visit = visit, .context = context};
    describe_identity(&report, descriptor);
    describe_schema(&report, descriptor);
    describe_time(&report, descriptor);
    describe_ordering(&report, descriptor);
    describe_flow(&report, descriptor);
    describe_retention(&report, descriptor);
    describe_access(&report, descriptor);
    describe_surroundings(&report, descriptor);
    wg_buffer_free(&report.list);
}
