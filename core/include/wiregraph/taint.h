/* Taints (RFC 10.4): eight bits for each of the seven domains. No mark in a domain is the RFC's
 * clean value, such as TIME_PERFECT. Joining taints is a bitwise or. */
#ifndef WIREGRAPH_TAINT_H
#define WIREGRAPH_TAINT_H

#include <wiregraph/status.h>

typedef uint64_t wg_taints_t;

#define WG_TIME_ESTIMATED (UINT64_C(1) << 0)
#define WG_TIME_REPAIRED (UINT64_C(1) << 1)
#define WG_TIME_PROCESSING (UINT64_C(1) << 2)
#define WG_TIME_UNKNOWN (UINT64_C(1) << 3)
#define WG_ORDER_KEYED (UINT64_C(1) << 8)
#define WG_ORDER_RESEQUENCED (UINT64_C(1) << 9)
#define WG_ORDER_POSSIBLY_OUT_OF_ORDER (UINT64_C(1) << 10)
#define WG_DELIVERY_SAMPLED (UINT64_C(1) << 16)
#define WG_DELIVERY_COALESCED (UINT64_C(1) << 17)
#define WG_DELIVERY_DROPPED (UINT64_C(1) << 18)
#define WG_DELIVERY_DUPLICATED (UINT64_C(1) << 19)
#define WG_DET_SEEDED_ENTROPY (UINT64_C(1) << 24)
#define WG_DET_PROCESSING_CLOCK (UINT64_C(1) << 25)
#define WG_DET_EXTERNAL_LOOKUP (UINT64_C(1) << 26)
#define WG_DET_NONREPLAYABLE (UINT64_C(1) << 27)
#define WG_SCHED_GATED (UINT64_C(1) << 32)
#define WG_SCHED_EXPIRED (UINT64_C(1) << 33)
#define WG_TRUST_UNVERIFIED (UINT64_C(1) << 40)
#define WG_TRUST_TAMPER_SUSPECT (UINT64_C(1) << 41)
#define WG_COHERENCE_WRITE_PENDING (UINT64_C(1) << 48)
#define WG_COHERENCE_ECHO_UNMATCHED (UINT64_C(1) << 49)
#define WG_COHERENCE_STALE_REPORTED (UINT64_C(1) << 50)

/* The marks that no repair can clear. */
#define WG_TAINTS_ABSORBING (WG_DET_NONREPLAYABLE | WG_TRUST_TAMPER_SUSPECT)

/* The RFC's name of bit 0 to 63, or NULL. The bit's domain on the wire is bit / 8 + 1. */
WG_API const char *wg_taint_name(unsigned bit);
/* The mark of that name, in any letter case, or 0. */
WG_API wg_taints_t wg_taint_find(const char *name);

#endif
