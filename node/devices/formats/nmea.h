/* The NMEA 0183 sentences of a GPS receiver, from any talker, as typed fields. */
#pragma once

#include "core/schema/schema.h"

typedef enum { WG_NMEA_GGA, WG_NMEA_RMC, WG_NMEA_VTG } wg_nmea_kind_t;
/* By kind, ending with NULL. */
extern const char *const wg_nmea_names[];

/* The caller releases it. A float that a sentence leaves empty is NaN. */
wg_schema_t *wg_nmea_schema(wg_nmea_kind_t kind);
/* Whether it runs from `$` or `!` to a checksum that holds. */
bool wg_nmea_is_sentence(wg_bytes_t text);
/* False unless it is a sound sentence of that kind. `utc_ns` is set by an RMC with a valid fix,
 * and is otherwise WG_NO_TIME. */
bool wg_nmea_decode(wg_nmea_kind_t kind, wg_bytes_t sentence, wg_value_t *values, int64_t *utc_ns);
