/* The `schemas:` section, and schemas written in place. */
#include "core/base/text.h"
#include "node/config/sections.h"

/* "Name" or "Name.v2". `version` is 0 for the first form. */
static bool split_name(const char *text, char name[WG_NAME_SIZE], uint32_t *version)
{
    size_t length = strcspn(text, ".");
    const char *suffix = text + length;
    *version = 0;
    if (length >= WG_NAME_SIZE)
        return false;
    wg_text_copy(name, length + 1, text);
    if (!*suffix)
        return true;
    if (suffix[1] != 'v' || suffix[2 + strspn(suffix + 2, "0123456789")] || strlen(suffix) > 11)
        return false;
    *version = (uint32_t)strtoul(suffix + 2, NULL, 10);
    return *version > 0;
}

static wg_status_t read_field(wg_yaml_t *yaml, wg_field_t *field, wg_error_t *error)
{
    const char *types[WG_TYPE_BYTES + 2] = {""};
    for (int type = WG_TYPE_BOOL; type <= WG_TYPE_BYTES; type++)
        types[type] = wg_type_name((wg_type_t)type);
    WG_TRY(wg_yaml_key_name(yaml, "field", field->name, error));
    bool numbered = yaml->kind == WG_YAML_MAP;
    if (numbered) {
        WG_TRY(wg_yaml_require(yaml, "type", error));
        WG_TRY(wg_yaml_u32(yaml, "number", 1, (1u << 29) - 1, &field->number, error));
    }
    int type = 0;
    WG_TRY(wg_yaml_enum(yaml, numbered ? "type" : NULL, types, &type, error));
    field->type = (wg_type_t)type;
    return WG_OK;
}

static wg_status_t read_schema(wg_deployment_t *deployment, wg_yaml_t *yaml, const char *name,
                               uint32_t version, wg_schema_t **out, wg_error_t *error)
{
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    if (yaml->count == 0 || yaml->count > WG_FIELDS_MAX)
        return wg_yaml_fail_key(yaml, error, "a schema has 1 to %d fields, such as {celsius: f32}",
                                WG_FIELDS_MAX);
    wg_field_t fields[WG_FIELDS_MAX] = {0};
    size_t count = 0;
    WG_YAML_EACH (field, yaml) {
        WG_TRY(read_field(field, &fields[count++], error));
    }
    WG_TRY(wg_yaml_locate(yaml, wg_schema_create(name, version, fields, count, out, error), error));
    WG_PUSH(deployment->schemas, *out);
    return WG_OK;
}

static wg_schema_t *find_schema(const wg_deployment_t *deployment, const char *name,
                                uint32_t version)
{
    wg_schema_t *found = NULL;
    for (size_t i = 0; i < deployment->schemas.count; i++) {
        wg_schema_t *schema = deployment->schemas.items[i];
        if (strcmp(schema->name, name) == 0 &&
            (version ? schema->version == version : !found || schema->version > found->version))
            found = schema;
    }
    return found;
}

wg_status_t wg_read_schemas(wg_deployment_t *deployment, wg_error_t *error)
{
    wg_yaml_t *schemas = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "schemas", &schemas, error));
    if (schemas && schemas->count > WG_SCHEMAS_MAX)
        return wg_yaml_fail_key(schemas, error, "a file holds at most %d schemas", WG_SCHEMAS_MAX);
    WG_YAML_EACH (yaml, schemas) {
        char name[WG_NAME_SIZE];
        uint32_t version;
        if (!split_name(yaml->key, name, &version) || strcmp(name, "bytes") == 0)
            return wg_yaml_fail_key(
                yaml, error, "'%.100s' cannot name a schema; write Name or Name.v2", yaml->key);
        version = WG_MAX(version, 1);
        if (find_schema(deployment, name, version))
            return wg_yaml_fail_key(yaml, error, "version %u of '%s' is already declared", version,
                                    name);
        wg_schema_t *schema;
        WG_TRY(read_schema(deployment, yaml, name, version, &schema, error));
    }
    return WG_OK;
}

wg_schema_t *wg_deployment_schema(const wg_deployment_t *deployment, const char *name)
{
    char stem[WG_NAME_SIZE];
    uint32_t version;
    return split_name(name, stem, &version) ? find_schema(deployment, stem, version) : NULL;
}

wg_status_t wg_deployment_read_schema(wg_deployment_t *deployment, wg_yaml_t *yaml, const char *key,
                                      wg_schema_t **out, wg_error_t *error)
{
    wg_yaml_t *value = key ? wg_yaml_get(yaml, key) : yaml;
    if (value && value->kind == WG_YAML_MAP)
        return read_schema(deployment, value, "anonymous", 1, out, error);
    const char *name = NULL;
    WG_TRY(wg_yaml_text(yaml, key, &name, error));
    if (!name)
        return WG_OK;
    *out = wg_deployment_schema(deployment, name);
    if (*out || strcmp(name, "bytes") == 0)
        return WG_OK;
    wg_suggestion_t suggestion = {.typed = name};
    for (const wg_yaml_t *item = wg_yaml_first(wg_yaml_peek(deployment->yaml, "schemas")); item;
         item = item->next)
        wg_suggestion_offer(&suggestion, item->key);
    return wg_fail_unknown(value, "schema", suggestion.nearest, error);
}
