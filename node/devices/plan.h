/* The `devices:` and `writes:` sections, and the routes that come from devices, as read. All of
 * it lives as long as the deployment. */
#pragma once

#include "node/config/deployment.h"
#include "node/devices/formats/nmea.h"
#include "node/devices/formats/pattern.h"
#include "node/devices/formats/splitter.h"
#include "node/devices/supervisor.h"
#include "node/writes/translation.h"

enum { WG_DEVICES_MAX = 4096, WG_COLUMNS_MAX = 256 };

typedef enum {
    WG_INPUT_LINES,
    WG_INPUT_FRAMES,
    WG_INPUT_CSV,
    WG_INPUT_JSONL,
    WG_INPUT_MATCH,
    WG_INPUT_NMEA,
    WG_INPUT_BINARY,
    WG_INPUT_AGENT,
} wg_input_format_t;

/* One route that a device feeds. */
typedef struct {
    wg_link_t link;
    wg_route_t route;
    const wg_schema_t *schema; /* NULL for raw bytes. */
    wg_input_format_t format;
    const wg_pattern_t *pattern;
    wg_nmea_kind_t sentence;
    const wg_binary_layout_t *layout;
    const char *separators; /* Each is tried in turn. */
    int *columns;           /* The field of each, or -1. */
    size_t column_count;
    int time_field; /* Holds the device's own time, or is -1. */
    int64_t time_unit_ns;
} wg_input_plan_t;

typedef struct wg_device_plan wg_device_plan_t;

typedef struct {
    wg_link_t link, in_device;
    wg_yaml_t *yaml;
    char node[WG_NAME_SIZE];
    wg_binding_spec_t binding;
    const wg_device_plan_t *device; /* NULL if it translates to another binding. */
    const wg_pattern_t *send, *reported, *ack, *refusal;
    wg_translation_spec_t translation;
} wg_write_plan_t;

struct wg_device_plan {
    char name[WG_NAME_SIZE], node[WG_NAME_SIZE];
    wg_yaml_t *yaml;
    wg_link_protocol_t protocol;
    wg_link_spec_t link;
    wg_link_plan_t link_plan;
    wg_intent_t intent;
    int64_t stale_ns;
    bool gives_utc;
    bool has_units;
    wg_units_t units;
    wg_binding_spec_t lifecycle;
    wg_route_t events;
    wg_list_t inputs, writes;
};

typedef struct {
    wg_map_t devices; /* By name. */
    wg_list_t writes;
    WG_VECTOR(wg_schema_t *) schemas; /* Those that the file implies. */
} wg_devices_plan_t;

/* `*plan` is set even after a failure. */
WG_NODISCARD wg_status_t wg_devices_read(wg_deployment_t *deployment, wg_devices_plan_t **plan,
                                         wg_error_t *error);
void wg_devices_plan_free(wg_devices_plan_t *plan);

/* The steps of that. */
WG_NODISCARD wg_status_t wg_inputs_read(wg_deployment_t *deployment, wg_devices_plan_t *plan,
                                        wg_error_t *error);
WG_NODISCARD wg_status_t wg_writes_read(wg_deployment_t *deployment, wg_devices_plan_t *plan,
                                        wg_error_t *error);
/* The device that the key `device` names. */
WG_NODISCARD wg_status_t wg_device_find(const wg_devices_plan_t *plan, wg_yaml_t *yaml,
                                        wg_device_plan_t **out, wg_error_t *error);
/* Refuses a second way of cutting one device's bytes. */
WG_NODISCARD wg_status_t wg_device_needs_units(wg_device_plan_t *device, wg_units_t units,
                                               const wg_yaml_t *at, wg_error_t *error);
/* A getter. A pattern to match must name every field of `schema`. */
WG_NODISCARD wg_status_t wg_pattern_read(wg_deployment_t *deployment, wg_yaml_t *yaml,
                                         const char *key, const wg_schema_t *schema,
                                         wg_pattern_use_t use, const wg_pattern_t **out,
                                         wg_error_t *error);
/* Adds a binding's five routes on that node, and the edges between them. */
WG_NODISCARD wg_status_t wg_binding_imply(wg_deployment_t *deployment,
                                          const wg_binding_spec_t *spec, const char *node,
                                          wg_yaml_t *at, wg_error_t *error);
