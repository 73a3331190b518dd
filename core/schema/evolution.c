#include "core/schema/evolution.h"

static wg_status_t check_type(const wg_field_t *older, const wg_field_t *newer, wg_error_t *error)
{
    bool narrow = older->type == WG_TYPE_I32 || older->type == WG_TYPE_U32 ||
                  older->type == WG_TYPE_F32 || older->type == WG_TYPE_STRING;
    if (newer->type == older->type || (narrow && newer->type == older->type + 1))
        return WG_OK;
    return wg_fail(error, WG_INVALID, "field '%s' cannot change from %s to %s", older->name,
                   wg_type_name(older->type), wg_type_name(newer->type));
}

wg_status_t wg_schema_match(const wg_schema_t *older, const wg_schema_t *newer, int *fields,
                            wg_error_t *error)
{
    for (size_t i = 0; i < newer->count; i++) {
        fields[i] = wg_schema_find(older, newer->fields[i].name);
        if (fields[i] >= 0)
            WG_TRY(check_type(&older->fields[fields[i]], &newer->fields[i], error));
    }
    return WG_OK;
}

wg_status_t wg_schema_check_successor(const wg_schema_t *older, const wg_schema_t *newer,
                                      wg_error_t *error)
{
    /* Anything can be read as raw bytes, and raw bytes may have been such messages all along. */
    for (size_t i = 0; older && newer && i < older->count; i++) {
        const wg_field_t *was = &older->fields[i];
        for (const wg_field_t *now = newer->fields; now < newer->fields + newer->count; now++) {
            bool same_name = strcmp(was->name, now->name) == 0;
            if (same_name && was->number != now->number)
                return wg_fail(error, WG_INVALID, "field '%s' has moved from number %u to %u",
                               was->name, was->number, now->number);
            if (was->number == now->number && !same_name)
                return wg_fail(error, WG_INVALID, "field '%s' has taken number %u from '%s'",
                               now->name, now->number, was->name);
            if (same_name)
                WG_TRY(check_type(was, now, error));
        }
    }
    return WG_OK;
}
