/* What the files behind yaml.h share. */
#pragma once

#include "node/config/yaml.h"

struct wg_yaml_document {
    wg_arena_t arena;
    const char *path;
    size_t value_count;
};

/* A key that somebody looked for in a map, and did not find. */
struct wg_yaml_question {
    struct wg_yaml_question *next;
    const char *key;
};

/* An empty document's root. */
wg_yaml_t *wg_yaml_create(const char *path);
