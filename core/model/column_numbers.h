/* The field numbers of `Columns` in link.proto, for its builder and its reader. */
#pragma once

enum {
    WG_COLUMN_PAYLOADS = 1,
    WG_COLUMN_SIZES,
    WG_COLUMN_LOGICAL,
    WG_COLUMN_DEVICE,
    WG_COLUMN_TAINTS,
    WG_COLUMN_KEY_SIZES,
    WG_COLUMN_KEYS,
    WG_COLUMN_EXTRA_SIZES,
    WG_COLUMN_EXTRAS,
    WG_COLUMN_SOURCES,
    WG_COLUMN_LINEAGE,
    WG_COLUMN_COMPRESSED,
};
