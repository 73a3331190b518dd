/* The HTML page of one run: inline SVG and style, and no script. */
#include <inttypes.h>
#include <math.h>

#include "core/base/text.h"
#include "sim/outcome.h"

enum { WIDTH = 1000, LEFT = 130, RIGHT = 20, ROW = 24, LAG_HEIGHT = 180, NODES_DRAWN = 40 };
enum { PERIODS_DRAWN = 5000 };

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2530;--soft:#66727f;--line:#d8dde3;--paper:#fff}"
    "@media(prefers-color-scheme:dark){:root{--ink:#e3e8ee;--soft:#98a4b1;--line:#38414b;"
    "--paper:#151a20}}"
    "body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1000px;margin:2em auto;padding:0 1em}h1{font-size:1.4em}h2{font-size:1.1em;"
    "margin-top:2em}svg{width:100%}svg text{fill:var(--soft);font-size:12px}"
    ".grid{stroke:var(--line)}.failed{color:#d43d3d}.passed{color:#218a4c}"
    "dl{display:flex;flex-wrap:wrap;gap:.6em 2em}dt{color:var(--soft);font-size:.85em}"
    "dd{margin:0;font-size:1.2em}pre{font-size:12px;max-height:32em;overflow:auto}"
    ".key{margin-right:1.5em;white-space:nowrap}.key i{display:inline-block;width:.8em;"
    "height:.8em;margin-right:.4em}";

typedef enum { NETWORK, PROCESS, CLOCK, DISK, LEADER } family_t;
static const char *const family_names[] = {"network", "process", "clock", "disk", "Raft leader"};
static const char *const colours[] = {"#3b82d6", "#d9534f", "#9467bd", "#e09b2d",
                                      "#2ca05a", "#17a2b8", "#c2569c", "#8c6d46"};

typedef struct {
    const wg_scenario_t *scenario;
    const wg_sim_outcome_t *outcome;
    wg_buffer_t *out;
    size_t nodes;
} page_t;

static void put_text(wg_buffer_t *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            wg_buffer_printf(out, "&#%d;", *text);
        else
            wg_buffer_byte(out, (uint8_t)*text);
    }
}

static void put_key(wg_buffer_t *out, size_t colour, const char *text)
{
    wg_buffer_printf(out, "<span class=key><i style='background:%s'></i>",
                     colours[colour % WG_COUNT(colours)]);
    put_text(out, text);
    wg_buffer_printf(out, "</span> ");
}

static double x_of(const page_t *page, int64_t at_ns)
{
    double end_ns = (double)WG_MAX(page->outcome->ended_ns, 1);
    return LEFT + fmin((double)at_ns / end_ns, 1) * (WIDTH - LEFT - RIGHT);
}

static void begin_chart(const page_t *page, const char *title, size_t height)
{
    wg_buffer_printf(page->out, "<h2>%s</h2><svg role=img aria-label='%s' viewBox='0 0 %d %zu'>",
                     title, title, WIDTH, height + 24);
    int64_t step_ns = WG_MS(100);
    static const int factors[] = {5, 2, 5, 2, 3, 2, 5, 2, 3, 2, 6, 4, 7, 4, 13};
    for (size_t i = 0; i < WG_COUNT(factors) && page->outcome->ended_ns / step_ns > 12; i++)
        step_ns *= factors[i];
    for (int64_t at_ns = 0; at_ns <= page->outcome->ended_ns; at_ns += step_ns)
        wg_buffer_printf(page->out,
                         "<path class=grid d='M%.1f 0v%zu'/>"
                         "<text x='%.1f' y='%zu' text-anchor='middle'>%s</text>",
                         x_of(page, at_ns), height, x_of(page, at_ns), height + 16,
                         at_ns ? wg_duration_text(at_ns).text : "0");
}

static void place_node(const page_t *page, size_t node, double radius, double *x, double *y)
{
    double angle = 2 * M_PI * (double)node / (double)page->nodes;
    *x = WIDTH / 2.0 + 2 * radius * sin(angle);
    *y = 160 - radius * cos(angle);
}

static void draw_topology(const page_t *page)
{
    wg_buffer_t *out = page->out;
    wg_buffer_printf(
        out, "<h2>Topology</h2><svg role=img aria-label=Topology viewBox='0 0 %d 320'>", WIDTH);
    double most = 1, x[2], y[2];
    WG_MAP_EACH (entry, &page->outcome->traffic)
        most = fmax(most, *(const double *)entry->value);
    WG_MAP_EACH (entry, &page->outcome->traffic) {
        uint32_t pair[2];
        memcpy(pair, entry->key, sizeof pair);
        if (pair[1] >= page->nodes)
            continue;
        double bytes = *(const double *)entry->value;
        place_node(page, pair[0], 120, &x[0], &y[0]);
        place_node(page, pair[1], 120, &x[1], &y[1]);
        wg_buffer_printf(out,
                         "<path d='M%.0f %.0fL%.0f %.0f' stroke='%s' opacity='.5' "
                         "stroke-width='%.1f'><title>%s and %s: %s</title></path>",
                         x[0], y[0], x[1], y[1], colours[NETWORK], 0.5 + 6 * bytes / most,
                         page->scenario->nodes.items[pair[0]].name,
                         page->scenario->nodes.items[pair[1]].name,
                         wg_size_text((uint64_t)bytes).text);
    }
    for (size_t i = 0; i < page->nodes; i++) {
        const wg_sim_node_t *node = &page->scenario->nodes.items[i];
        place_node(page, i, 120, &x[0], &y[0]);
        place_node(page, i, 143, &x[1], &y[1]);
        wg_buffer_printf(out,
                         "<circle cx='%.0f' cy='%.0f' r='8' stroke='var(--ink)' fill='var(--%s)'/>"
                         "<text x='%.0f' y='%.0f' text-anchor='middle'>%s</text>",
                         x[0], y[0], node->address[0] ? "ink" : "paper", x[1], y[1] + 4,
                         node->name);
    }
    wg_buffer_printf(out, "</svg><p>A line is as wide as the traffic between its nodes. A hollow "
                          "node only dials out.");
    if (page->nodes < page->scenario->nodes.count)
        wg_buffer_printf(out, " The charts show the first %zu of %zu nodes.", page->nodes,
                         page->scenario->nodes.count);
}

static family_t family_of(const wg_fault_t *fault)
{
    if (!fault)
        return LEADER;
    if (fault->kind <= WG_FAULT_RESET)
        return NETWORK;
    if (fault->kind >= WG_FAULT_DRIFT && fault->kind <= WG_FAULT_NO_CLOCK)
        return CLOCK;
    return fault->kind >= WG_FAULT_SLOW_DISK ? DISK : PROCESS;
}

static void draw_periods(const page_t *page, bool leaders)
{
    wg_buffer_t *out = page->out;
    begin_chart(page, leaders ? "Leaders" : "Faults", page->nodes * ROW);
    for (size_t i = 0; i < page->nodes; i++)
        wg_buffer_printf(out, "<text x='%d' y='%zu' text-anchor='end'>%.18s</text>", LEFT - 8,
                         i * ROW + 16, page->scenario->nodes.items[i].name);
    size_t drawn = 0;
    for (size_t i = 0; i < page->outcome->periods.count; i++) {
        const wg_period_t *period = &page->outcome->periods.items[i];
        family_t family = family_of(period->fault);
        if (period->node >= page->nodes || (family == LEADER) != leaders ||
            drawn++ >= PERIODS_DRAWN)
            continue;
        double x = x_of(page, period->from_ns);
        wg_buffer_printf(out, "<rect x='%.1f' y='%u' width='%.1f' height='%d' fill='%s'><title>", x,
                         period->node * ROW + (leaders ? 5 : 2 + 5 * family),
                         fmax(2, x_of(page, period->to_ns) - x), leaders ? 14 : 5, colours[family]);
        if (leaders)
            wg_buffer_printf(out, "term %" PRIu64, period->term);
        else
            wg_fault_format(page->scenario, period->fault, out);
        wg_buffer_printf(out, "</title></rect>");
    }
    wg_buffer_printf(out, "</svg><p>");
    for (family_t family = leaders ? LEADER : NETWORK; family <= (leaders ? LEADER : DISK);
         family++)
        put_key(out, family, family_names[family]);
    if (drawn > PERIODS_DRAWN)
        wg_buffer_printf(out, "The first %d of %zu are drawn.", PERIODS_DRAWN, drawn);
}

static void draw_lag(const page_t *page)
{
    wg_buffer_t *out = page->out, label = {0};
    const wg_sim_outcome_t *outcome = page->outcome;
    size_t subscribers = page->scenario->subscribers.count;
    uint64_t most = 1;
    for (size_t i = 0; i < outcome->lags.count; i++)
        most = WG_MAX(most, outcome->lags.items[i]);
    begin_chart(page, "Lag: records acknowledged and not yet delivered", LAG_HEIGHT);
    wg_buffer_printf(out,
                     "<text x='%d' y='14' text-anchor='end'>%" PRIu64 "</text>"
                     "<text x='%d' y='%d' text-anchor='end'>0</text>",
                     LEFT - 8, most, LEFT - 8, LAG_HEIGHT);
    for (size_t i = 0; i < subscribers; i++) {
        wg_buffer_printf(out, "<polyline fill='none' stroke-width='1.5' stroke='%s' points='",
                         colours[i % WG_COUNT(colours)]);
        for (size_t at = i; at < outcome->lags.count; at += subscribers)
            wg_buffer_printf(
                out, "%.1f,%.1f ", x_of(page, (int64_t)(at / subscribers) * outcome->sample_ns),
                LAG_HEIGHT - 1 -
                    (LAG_HEIGHT - 10) * (double)outcome->lags.items[at] / (double)most);
        wg_buffer_printf(out, "'/>");
    }
    wg_buffer_printf(out, "</svg><p>");
    for (size_t i = 0; i < subscribers; i++) {
        const wg_subscribe_plan_t *plan = &page->scenario->subscribers.items[i];
        label.size = 0;
        wg_buffer_printf(&label, "%s on %s", wg_route_short(&plan->descriptor->identity.route).text,
                         page->scenario->nodes.items[plan->node].name);
        put_key(out, i, wg_buffer_text(&label));
    }
    wg_buffer_free(&label);
}

static void put_summary(const page_t *page, uint64_t seed)
{
    wg_buffer_t *out = page->out;
    const wg_sim_outcome_t *outcome = page->outcome;
    const char *verdict = outcome->checker ? "failed" : "passed";
    wg_buffer_printf(out, "<h1>");
    put_text(out, page->scenario->path);
    wg_buffer_printf(out, ", seed %" PRIu64 ": <span class=%s>%s</span></h1>", seed, verdict,
                     verdict);
    if (outcome->checker) {
        wg_buffer_printf(out, "<p class=failed>%s: ", outcome->checker);
        put_text(out, outcome->failure);
    }
    wg_buffer_printf(out, "<dl><div><dt>digest<dd>%016" PRIx64 "</div>", outcome->digest);
    WG_MAP_EACH (entry, &outcome->figures) {
        wg_buffer_printf(out, "<div><dt>");
        put_text(out, entry->key);
        wg_buffer_printf(out, "<dd>%.0f</div>", *(const double *)entry->value);
    }
    wg_buffer_printf(out, "</dl>");
}

void wg_outcome_page(const wg_scenario_t *scenario, uint64_t seed, const wg_sim_outcome_t *outcome,
                     wg_buffer_t *out)
{
    page_t page = {scenario, outcome, out, WG_MIN(scenario->nodes.count, (size_t)NODES_DRAWN)};
    wg_buffer_printf(out,
                     "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport "
                     "content='width=device-width'><title>WireGraph simulation</title>"
                     "<style>%s</style>",
                     style);
    put_summary(&page, seed);
    draw_topology(&page);
    draw_periods(&page, false);
    if (scenario->group)
        draw_periods(&page, true);
    if (scenario->subscribers.count)
        draw_lag(&page);
    wg_buffer_t timeline = {0};
    wg_outcome_timeline(outcome, WG_TIMELINE_MAX, &timeline);
    wg_buffer_printf(out, "<h2>Timeline</h2><pre>");
    put_text(out, wg_buffer_text(&timeline));
    wg_buffer_printf(out, "</pre></html>\n");
    wg_buffer_free(&timeline);
}
