#include "sim/fault.h"

#include <math.h>

#include "core/base/text.h"
#include "sim/scenario.h"

typedef enum { NO_AMOUNT, DURATION, OFFSET, CHANCE, SKEW, SIZE, COUNT } unit_t;

static const char *const amount_keys[] = {[DURATION] = "by", [OFFSET] = "by",  [CHANCE] = "rate",
                                          [SKEW] = "rate",   [SIZE] = "limit", [COUNT] = "bits"};

static const struct {
    const char *name;
    unit_t unit;
    double least, most; /* Of a drawn amount. */
} kinds[WG_FAULT_KINDS] = {
    [WG_FAULT_PARTITION] = {"partition"},
    [WG_FAULT_ONE_WAY] = {"one_way"},
    [WG_FAULT_DELAY] = {"delay", DURATION, 1e6, 4e8},
    [WG_FAULT_JITTER] = {"jitter", DURATION, 1e6, 3e8},
    [WG_FAULT_LOSS] = {"loss", CHANCE, 0.01, 0.4},
    [WG_FAULT_DUPLICATE] = {"duplicate", CHANCE, 0.05, 0.5},
    [WG_FAULT_REORDER] = {"reorder", CHANCE, 0.05, 0.5},
    [WG_FAULT_BANDWIDTH] = {"bandwidth", SIZE, 2e3, 1e5},
    [WG_FAULT_RESET] = {"reset"},
    [WG_FAULT_PAUSE] = {"pause"},
    [WG_FAULT_DRIFT] = {"drift", SKEW, -0.2, 0.2},
    [WG_FAULT_STEP] = {"step", OFFSET, -1e17, 1e17},
    [WG_FAULT_NO_CLOCK] = {"no_clock"},
    [WG_FAULT_STOP] = {"stop"},
    [WG_FAULT_CRASH] = {"crash"},
    [WG_FAULT_POWER_CUT] = {"power_cut"},
    [WG_FAULT_SLOW_DISK] = {"slow_disk", DURATION, 1e7, 1e9},
    [WG_FAULT_FULL_DISK] = {"full_disk"},
    [WG_FAULT_FLIP] = {"flip", COUNT, 1, 4},
    [WG_FAULT_WIPE] = {"wipe"},
    [WG_FAULT_CLONE] = {"clone"},
};

const char *wg_fault_name(wg_fault_kind_t kind)
{
    return kinds[kind].name;
}

static wg_status_t read_targets(const wg_scenario_t *scenario, wg_yaml_t *yaml, const char *key,
                                wg_targets_t *targets, wg_error_t *error)
{
    wg_yaml_t *list = NULL;
    WG_TRY(wg_yaml_list(yaml, key, &list, error));
    WG_YAML_EACH (item, list) {
        uint32_t node, count = (uint32_t)scenario->nodes.count;
        wg_status_t status = wg_scenario_node(scenario, item, NULL, &node, error);
        bool all = strcmp(item->text, "all") == 0, half = strcmp(item->text, "half") == 0;
        if (status == WG_OK) {
            WG_PUSH(targets->nodes, node);
        } else if (all || half) {
            for (node = all ? 0 : count / 2; node < count; node++)
                WG_PUSH(targets->nodes, node);
        } else if (strcmp(item->text, "leader") == 0 && scenario->group && list->count == 1) {
            targets->leader = true;
        } else {
            return status;
        }
    }
    return WG_OK;
}

static wg_status_t read_amount(wg_yaml_t *yaml, wg_fault_t *fault, wg_error_t *error)
{
    unit_t unit = kinds[fault->kind].unit;
    if (unit == NO_AMOUNT)
        return WG_OK;
    WG_TRY(wg_yaml_require(yaml, amount_keys[unit], error));
    wg_yaml_t *value = wg_yaml_get(yaml, amount_keys[unit]);
    if (unit == DURATION || unit == OFFSET) {
        bool back = unit == OFFSET && value->text[0] == '-';
        int64_t ns;
        WG_TRY(wg_yaml_locate(value, wg_duration_parse(value->text + back, &ns, error), error));
        fault->amount = back ? -(double)ns : (double)ns;
    } else if (unit == SIZE) {
        uint64_t bytes = 0;
        WG_TRY(wg_yaml_size(value, NULL, &bytes, error));
        fault->amount = (double)bytes;
    } else {
        WG_TRY(wg_yaml_number(value, NULL, &fault->amount, error));
    }
    static const struct {
        double least, most;
        const char *text;
    } ranges[] = {[DURATION] = {0, 6e10, "at most 1m"},
                  [OFFSET] = {-1.6e18, 1.6e18, "within 50 years"},
                  [CHANCE] = {0, 1, "from 0 to 1"},
                  [SKEW] = {-0.5, 0.5, "from -0.5 to 0.5"},
                  [SIZE] = {10, 1e12, "at least 10 bytes a second"},
                  [COUNT] = {1, 1e4, "from 1 to 10000"}};
    if (fault->amount < ranges[unit].least || fault->amount > ranges[unit].most)
        return wg_yaml_fail(value, error, "'%s' must be %s", value->key, ranges[unit].text);
    return WG_OK;
}

wg_status_t wg_fault_read(const wg_scenario_t *scenario, wg_yaml_t *yaml, wg_fault_t *fault,
                          wg_error_t *error)
{
    *fault = (wg_fault_t){0};
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    while (fault->kind < WG_FAULT_KINDS && !wg_yaml_get(yaml, kinds[fault->kind].name))
        fault->kind++;
    if (fault->kind == WG_FAULT_KINDS)
        return wg_yaml_fail(yaml, error,
                            "this names no fault; write, say, {at: 5s, for: 2s, crash: NODE}. "
                            "`wiregraph-sim --help` lists the kinds");
    WG_TRY(wg_yaml_require(yaml, kinds[fault->kind].name, error));
    WG_TRY(read_targets(scenario, yaml, kinds[fault->kind].name, &fault->targets, error));
    if (fault->kind <= WG_FAULT_RESET)
        WG_TRY(read_targets(scenario, yaml, "to", &fault->others, error));
    if (fault->kind == WG_FAULT_CLONE && fault->targets.nodes.count != 1)
        return wg_yaml_fail(yaml, error, "'clone' takes one node by name");
    WG_TRY(wg_yaml_duration(yaml, "at", &fault->at_ns, error));
    int when = 0;
    if (scenario->group)
        WG_TRY(
            wg_yaml_enum(yaml, "when", (const char *const[]){"", "elected", NULL}, &when, error));
    fault->ambush = when;
    if (fault->at_ns > scenario->duration_ns)
        return wg_yaml_fail(yaml, error, "this fault comes after the scenario's 'duration' of %s",
                            wg_duration_text(scenario->duration_ns).text);
    fault->for_ns = scenario->duration_ns;
    if (fault->kind != WG_FAULT_RESET && fault->kind != WG_FAULT_FLIP)
        WG_TRY(wg_yaml_duration(yaml, "for", &fault->for_ns, error));
    else
        fault->for_ns = 0;
    fault->for_ns = WG_MIN(fault->for_ns, scenario->duration_ns - fault->at_ns);
    return read_amount(yaml, fault, error);
}

wg_status_t wg_weather_read(wg_yaml_t *yaml, wg_weather_t *weather, wg_error_t *error)
{
    weather->every_ns = WG_SECONDS(10);
    weather->for_ns = WG_SECONDS(15);
    wg_yaml_t *list = NULL;
    WG_TRY(wg_yaml_duration(yaml, "every", &weather->every_ns, error));
    WG_TRY(wg_yaml_duration(yaml, "for", &weather->for_ns, error));
    WG_TRY(wg_yaml_list(yaml, "kinds", &list, error));
    if (weather->every_ns < WG_MS(10) || weather->for_ns < WG_MS(1) ||
        weather->every_ns > WG_DURATION_MAX_NS)
        return wg_yaml_fail(yaml, error,
                            "'every' must be from 10ms to 366d, and 'for' 1ms or more");
    const char *names[WG_FAULT_CLONE + 1] = {0};
    for (wg_fault_kind_t kind = 0; kind < WG_FAULT_CLONE; kind++) {
        names[kind] = kinds[kind].name;
        if (!wg_yaml_first(list))
            WG_PUSH(weather->kinds, kind);
    }
    WG_YAML_EACH (item, list) {
        int kind = 0;
        WG_TRY(wg_yaml_enum(item, NULL, names, &kind, error));
        WG_PUSH(weather->kinds, (wg_fault_kind_t)kind);
    }
    return WG_OK;
}

static void format_targets(const wg_scenario_t *scenario, const wg_targets_t *targets,
                           wg_buffer_t *out)
{
    size_t count = targets->nodes.count;
    if (targets->leader || (count > 1 && count == scenario->nodes.count)) {
        wg_buffer_printf(out, targets->leader ? "leader" : "all");
        return;
    }
    for (size_t i = 0; i < count; i++)
        wg_buffer_printf(out, "%s%s",
                         i           ? ", "
                         : count > 1 ? "["
                                     : "",
                         scenario->nodes.items[targets->nodes.items[i]].name);
    wg_buffer_printf(out, "%s", count == 1 ? "" : count ? "]" : "[]");
}

void wg_fault_format(const wg_scenario_t *scenario, const wg_fault_t *fault, wg_buffer_t *out)
{
    wg_buffer_printf(out, "{at: %.12gs, %s", (double)fault->at_ns / 1e9,
                     fault->ambush ? "when: elected, " : "");
    if (fault->kind != WG_FAULT_RESET && fault->kind != WG_FAULT_FLIP)
        wg_buffer_printf(out, "for: %.12gs, ", (double)fault->for_ns / 1e9);
    wg_buffer_printf(out, "%s: ", kinds[fault->kind].name);
    format_targets(scenario, &fault->targets, out);
    if (fault->others.leader || fault->others.nodes.count) {
        wg_buffer_printf(out, ", to: ");
        format_targets(scenario, &fault->others, out);
    }
    unit_t unit = kinds[fault->kind].unit;
    bool timed = unit == DURATION || unit == OFFSET;
    if (unit != NO_AMOUNT)
        wg_buffer_printf(out, ", %s: %.13g%s", amount_keys[unit], fault->amount / (timed ? 1e9 : 1),
                         timed ? "s" : "");
    wg_buffer_byte(out, '}');
}

static void release_fault(wg_fault_t *fault)
{
    free(fault->targets.nodes.items);
    free(fault->others.nodes.items);
}

static double draw(uint64_t *random)
{
    return (double)(wg_random_next(random) >> 11) * 0x1p-53;
}

static int64_t whole_ms(double ns)
{
    return WG_MS(llround(ns / 1e6));
}

static void draw_targets(const wg_scenario_t *scenario, uint64_t *random, wg_targets_t *targets)
{
    uint32_t count = (uint32_t)scenario->nodes.count, first = wg_random_next(random) % count;
    double spread = draw(random);
    if (scenario->group && spread < 0.35) {
        targets->leader = true;
        return;
    }
    for (uint32_t node = 0; node < count; node++) {
        if (node == first || spread > 0.95 || (spread > 0.75 && draw(random) < 0.35))
            WG_PUSH(targets->nodes, node);
    }
}

static wg_fault_t draw_fault(const wg_scenario_t *scenario, uint64_t *random, int64_t at_ns,
                             uint32_t fragile)
{
    const wg_weather_t *weather = &scenario->weather;
    wg_fault_t fault = {.kind = weather->kinds.items[wg_random_next(random) % weather->kinds.count],
                        .at_ns = at_ns};
    /* Mostly short: the quick return is what catches a node halfway through something. */
    double share = draw(random);
    if (fault.kind != WG_FAULT_RESET && fault.kind != WG_FAULT_FLIP)
        fault.for_ns = WG_MIN(whole_ms(share * share * (double)weather->for_ns) + WG_MS(1),
                              scenario->duration_ns - at_ns);
    /* One disk a run loses data. No design survives the loss of every copy. */
    if (fault.kind == WG_FAULT_FLIP || fault.kind == WG_FAULT_WIPE)
        WG_PUSH(fault.targets.nodes, fragile);
    else
        draw_targets(scenario, random, &fault.targets);
    fault.ambush = fault.targets.leader && draw(random) < 0.5;
    if (fault.kind <= WG_FAULT_ONE_WAY && draw(random) < 0.3)
        draw_targets(scenario, random, &fault.others);
    unit_t unit = kinds[fault.kind].unit;
    double amount =
        kinds[fault.kind].least + draw(random) * (kinds[fault.kind].most - kinds[fault.kind].least);
    fault.amount = unit == DURATION || unit == OFFSET ? (double)whole_ms(amount)
                   : unit == CHANCE || unit == SKEW   ? round(amount * 100) / 100
                                                      : round(amount);
    return fault;
}

static wg_targets_t copy_targets(const wg_targets_t *targets)
{
    wg_targets_t copy = {.leader = targets->leader};
    for (size_t i = 0; i < targets->nodes.count; i++)
        WG_PUSH(copy.nodes, targets->nodes.items[i]);
    return copy;
}

void wg_faults_plan(const wg_scenario_t *scenario, uint64_t seed, wg_faults_t *faults)
{
    for (size_t i = 0; i < scenario->faults.count; i++) {
        wg_fault_t fault = scenario->faults.items[i];
        fault.targets = copy_targets(&fault.targets);
        fault.others = copy_targets(&fault.others);
        WG_PUSH(*faults, fault);
    }
    uint64_t random = wg_hash(WG_KEY(seed));
    uint32_t fragile = (uint32_t)(wg_random_next(&random) % scenario->nodes.count);
    for (int64_t at_ns = 0; scenario->weather.every_ns;) {
        at_ns += whole_ms(-log(1 - draw(&random)) * (double)scenario->weather.every_ns);
        if (at_ns >= scenario->duration_ns)
            break;
        wg_fault_t fault = draw_fault(scenario, &random, at_ns, fragile);
        WG_PUSH(*faults, fault);
    }
}

void wg_faults_clear(wg_faults_t *faults)
{
    for (size_t i = 0; i < faults->count; i++)
        release_fault(&faults->items[i]);
    free(faults->items);
    *faults = (wg_faults_t){0};
}
