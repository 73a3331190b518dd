#include "core/schema/schema.h"

enum { FIELD_NUMBER_MAX = (1 << 29) - 1 };

/* Narrower than other names, so that every field can be written in an expression. */
static bool is_identifier(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return size > 0 && !name[size] && !(name[0] >= '0' && name[0] <= '9');
}

static wg_status_t check_field(const wg_schema_t *schema, size_t index, wg_error_t *error)
{
    const wg_field_t *field = &schema->fields[index];
    if (!memchr(field->name, 0, sizeof field->name))
        return wg_fail(error, WG_INVALID, "a field name has at most %d characters",
                       WG_NAME_SIZE - 1);
    if (!is_identifier(field->name))
        return wg_fail(error, WG_INVALID,
                       "'%s' cannot name a field; use letters, digits and _, and no digit first",
                       field->name);
    if (field->type < WG_TYPE_BOOL || field->type > WG_TYPE_BYTES)
        return wg_fail(error, WG_INVALID, "field '%s' has no known type", field->name);
    if (field->number > FIELD_NUMBER_MAX)
        return wg_fail(error, WG_INVALID, "field '%s' has a number above %d", field->name,
                       FIELD_NUMBER_MAX);
    for (const wg_field_t *earlier = schema->fields; earlier < field; earlier++) {
        if (strcmp(earlier->name, field->name) == 0)
            return wg_fail(error, WG_INVALID, "two fields are named '%s'", field->name);
        if (earlier->number == field->number)
            return wg_fail(error, WG_INVALID, "fields '%s' and '%s' both have the number %u",
                           earlier->name, field->name, field->number);
    }
    return WG_OK;
}

wg_status_t wg_schema_create(const char *name, uint32_t version, const wg_field_t *fields,
                             size_t count, wg_schema_t **out, wg_error_t *error)
{
    WG_TRY(wg_name_check("schema", name, error));
    if (count > WG_FIELDS_MAX)
        return wg_fail(error, WG_LIMIT, "a schema has at most %d fields, not %zu", WG_FIELDS_MAX,
                       count);

    wg_schema_t *schema = wg_alloc(sizeof *schema + count * sizeof *fields);
    schema->references = 1;
    memcpy(schema->name, name, strlen(name));
    schema->version = version;
    schema->count = count;
    for (size_t i = 0; i < count; i++) {
        schema->fields[i] = fields[i];
        if (!fields[i].number)
            schema->fields[i].number = (uint32_t)i + 1;
        wg_status_t status = check_field(schema, i, error);
        if (status != WG_OK) {
            free(schema);
            return status;
        }
    }
    *out = schema;
    return WG_OK;
}

wg_schema_t *wg_schema_retain(const wg_schema_t *schema)
{
    wg_schema_t *shared = (wg_schema_t *)schema;
    if (shared)
        shared->references++;
    return shared;
}

void wg_schema_release(wg_schema_t *schema)
{
    if (schema && --schema->references == 0)
        free(schema);
}

int wg_schema_find(const wg_schema_t *schema, const char *name)
{
    for (size_t i = 0; schema && i < schema->count; i++)
        if (strcmp(schema->fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

bool wg_schema_equal(const wg_schema_t *a, const wg_schema_t *b)
{
    if (!a || !b || a == b)
        return a == b;
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const wg_field_t *x = &a->fields[i], *y = &b->fields[i];
        if (x->type != y->type || x->number != y->number || strcmp(x->name, y->name) != 0)
            return false;
    }
    return true;
}
