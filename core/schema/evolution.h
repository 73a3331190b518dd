/* How a schema may change from one version to the next. A field may be added or removed, and may
 * widen: i32 to i64, u32 to u64, f32 to f64, string to bytes. An absent field reads as zero. */
#pragma once

#include "core/schema/schema.h"

/* For each field of `newer`, puts in `fields` the index of that name in `older`, or -1. */
WG_NODISCARD wg_status_t wg_schema_match(const wg_schema_t *older, const wg_schema_t *newer,
                                         int *fields, wg_error_t *error);

/* Fails unless payloads written under `older` mean the same when decoded under `newer`. Either
 * may be NULL, for raw bytes. */
WG_NODISCARD wg_status_t wg_schema_check_successor(const wg_schema_t *older,
                                                   const wg_schema_t *newer, wg_error_t *error);
