#include "sim/outcome.h"

#include <inttypes.h>

#include "node/format/escape.h"

double *wg_figure_at(wg_map_t *figures, wg_bytes_t key)
{
    double *figure = wg_map_get(figures, key);
    if (!figure)
        wg_map_put(figures, key, figure = WG_NEW(double));
    return figure;
}

void wg_figure_raise(wg_sim_outcome_t *outcome, const char *name, double value)
{
    double *figure = wg_figure(outcome, name);
    *figure = WG_MAX(*figure, value);
}

void wg_outcome_json(const wg_sim_outcome_t *outcome, uint64_t seed, wg_buffer_t *out)
{
    wg_buffer_printf(out, "{\"seed\":%" PRIu64 ",\"ok\":%s,\"digest\":\"%016" PRIx64 "\"", seed,
                     outcome->checker ? "false" : "true", outcome->digest);
    if (outcome->checker) {
        wg_buffer_printf(out, ",\"checker\":\"%s\",\"failure\":", outcome->checker);
        wg_escape_json(wg_text(outcome->failure), out);
    }
    WG_MAP_EACH (entry, &outcome->figures) {
        wg_buffer_byte(out, ',');
        wg_escape_json(wg_text(entry->key), out);
        wg_buffer_printf(out, ":%.0f", *(const double *)entry->value);
    }
    wg_buffer_printf(out, "}\n");
}

void wg_outcome_timeline(const wg_sim_outcome_t *outcome, size_t lines, wg_buffer_t *out)
{
    lines = WG_MIN(WG_MIN(lines, outcome->moments), (size_t)WG_TIMELINE_MAX);
    for (size_t i = outcome->moments - lines; i < outcome->moments; i++) {
        const wg_moment_t *moment = outcome->timeline[i % WG_TIMELINE_MAX];
        wg_buffer_printf(out, "%11.3fs  %-8s ", (double)moment->at_ns / 1e9, moment->who);
        wg_escape_terminal(wg_text(moment->text), out);
        wg_buffer_byte(out, '\n');
    }
}

void wg_outcome_clear(wg_sim_outcome_t *outcome)
{
    for (size_t i = 0; i < WG_TIMELINE_MAX; i++)
        free(outcome->timeline[i]);
    wg_map_clear(&outcome->figures, free);
    wg_map_clear(&outcome->counters, free);
    wg_map_clear(&outcome->traffic, free);
    free(outcome->periods.items);
    free(outcome->lags.items);
    *outcome = (wg_sim_outcome_t){0};
}
