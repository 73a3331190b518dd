#include <wiregraph/taint.h>

#include <strings.h>

static const char *const NAMES[64] = {
    [0] = "TIME_ESTIMATED",
    [1] = "TIME_REPAIRED",
    [2] = "TIME_PROCESSING",
    [3] = "TIME_UNKNOWN",
    [8] = "ORDER_KEYED",
    [9] = "ORDER_RESEQUENCED",
    [10] = "ORDER_POSSIBLY_OUT_OF_ORDER",
    [16] = "DELIVERY_SAMPLED",
    [17] = "DELIVERY_COALESCED",
    [18] = "DELIVERY_DROPPED",
    [19] = "DELIVERY_DUPLICATED",
    [24] = "DET_SEEDED_ENTROPY",
    [25] = "DET_PROCESSING_CLOCK",
    [26] = "DET_EXTERNAL_LOOKUP",
    [27] = "DET_NONREPLAYABLE",
    [32] = "SCHED_GATED",
    [33] = "SCHED_EXPIRED",
    [40] = "TRUST_UNVERIFIED",
    [41] = "TRUST_TAMPER_SUSPECT",
    [48] = "COHERENCE_WRITE_PENDING",
    [49] = "COHERENCE_ECHO_UNMATCHED",
    [50] = "COHERENCE_STALE_REPORTED",
};

const char *wg_taint_name(unsigned bit)
{
    return bit < 64 ? NAMES[bit] : NULL;
}

wg_taints_t wg_taint_find(const char *name)
{
    for (unsigned bit = 0; bit < 64; bit++) {
        if (NAMES[bit] && strcasecmp(NAMES[bit], name) == 0)
            return UINT64_C(1) << bit;
    }
    return 0;
}
