/* What a route's middleware keeps in the store, under "middleware/" and the id of the route:
 *
 *   t                     the taints that it owes to the next record
 *   s STEP-ID n           when `rate` next lets a record pass
 *   s STEP-ID k NUMBER    a key of `idempotent`; big-endian, so that a scan keeps their order
 *   s STEP-ID p KEY       a value of an operator's pipeline; see core/graph/snapshot.c */
#include "core/base/varint.h"
#include "node/flow/middleware_steps.h"

typedef struct {
    wg_chain_t *chain;
    wg_store_t *store;
    wg_buffer_t key;
    size_t root_size, step_size; /* Of the key, up to the route's id and the step's. */
} keeper_t;

static keeper_t keeper_of(wg_chain_t *chain, wg_store_t *store, uint64_t route_id)
{
    keeper_t self = {chain, store};
    wg_buffer_printf(&self.key, "middleware/%016llx/", (unsigned long long)route_id);
    self.root_size = self.key.size;
    return self;
}

static uint64_t hash_step(const wg_chain_step_t *step)
{
    const char *field = step->spec.field ? step->spec.field : "";
    uint64_t recipe[] = {step->spec.kind,
                         step->flow ? wg_operator_step_id(step->flow) : wg_hash(wg_text(field))};
    return wg_hash(WG_KEY(recipe));
}

/* It stays the same when other steps come and go. */
static uint64_t step_id(const wg_chain_plan_t *plan, size_t index)
{
    uint64_t hash = hash_step(&plan->steps[index]), twins = 0;
    for (size_t i = 0; i < index; i++)
        twins += hash_step(&plan->steps[i]) == hash;
    return hash + twins;
}

static wg_bytes_t make_key(keeper_t *self, size_t prefix_size, char kind, wg_bytes_t rest)
{
    self->key.size = prefix_size;
    wg_buffer_append(&self->key, &kind, 1);
    wg_buffer_append(&self->key, rest.data, rest.size);
    return wg_buffer_bytes(&self->key);
}

static void write_state(void *context, wg_bytes_t key, const wg_bytes_t *value)
{
    keeper_t *self = context;
    if (value)
        wg_store_put(self->store, make_key(self, self->step_size, 'p', key), *value);
    else
        wg_store_delete(self->store, make_key(self, self->step_size, 'p', key));
}

static wg_bytes_t numbered_key(keeper_t *self, uint64_t number)
{
    number = __builtin_bswap64(number);
    return make_key(self, self->step_size, 'k', WG_KEY(number));
}

static void save_recent(keeper_t *self, wg_step_state_t *state)
{
    uint64_t end = state->oldest + state->recent.entries.count;
    for (uint64_t n = state->stored_oldest; n < WG_MIN(state->oldest, state->stored_end); n++)
        wg_store_delete(self->store, numbered_key(self, n));
    const wg_link_t *link = state->recent.entries.last;
    for (uint64_t n = end; link && n > state->stored_end; link = link->previous) {
        const wg_entry_t *entry = WG_OWNER(link, wg_entry_t, link);
        wg_store_put(self->store, numbered_key(self, --n), wg_bytes(entry->key, entry->key_size));
    }
    state->stored_oldest = state->oldest;
    state->stored_end = end;
}

void wg_chain_save(wg_chain_t *chain, wg_store_t *store, uint64_t route_id)
{
    keeper_t self = keeper_of(chain, store, route_id);
    if (chain->owed != chain->stored_owed)
        wg_store_put(store, make_key(&self, self.root_size, 't', (wg_bytes_t){0}),
                     WG_KEY(chain->owed));
    chain->stored_owed = chain->owed;
    for (size_t i = 0; i < chain->plan->count; i++) {
        wg_step_state_t *state = &chain->states[i];
        self.step_size = make_key(&self, self.root_size, 's', WG_KEY(state->id)).size;
        if (state->pipeline)
            wg_pipeline_save(state->pipeline, write_state, &self);
        if (state->next_ns != WG_NO_TIME)
            wg_store_put(store, make_key(&self, self.step_size, 'n', (wg_bytes_t){0}),
                         WG_KEY(state->next_ns));
        save_recent(&self, state);
    }
    wg_buffer_free(&self.key);
}

static bool load_step(wg_chain_t *chain, wg_step_state_t *state, uint8_t kind, wg_bytes_t rest,
                      wg_bytes_t value)
{
    if (kind == 'p')
        return state->pipeline && wg_pipeline_load(state->pipeline, rest, value);
    if (kind == 'n' && value.size == 8) {
        state->next_ns = (int64_t)wg_le_load(value.data, 8);
        return true;
    }
    if (kind != 'k' || rest.size != 8)
        return false;
    uint64_t number = __builtin_bswap64(wg_le_load(rest.data, 8));
    if (!state->recent.entries.count)
        state->stored_oldest = number;
    wg_map_put(&state->recent, value, chain);
    state->stored_end = number + 1;
    state->oldest = state->stored_end - state->recent.entries.count;
    return true;
}

static bool load_value(void *context, wg_bytes_t key, wg_bytes_t value)
{
    enum { HEAD_SIZE = 10 }; /* Up to the letter after a step's id. */
    const keeper_t *self = context;
    wg_chain_t *chain = self->chain;
    key = wg_bytes(key.data + self->root_size, key.size - self->root_size);
    if (key.size == 1 && value.size == 8) {
        chain->owed = chain->stored_owed = wg_le_load(value.data, 8) & chain->plan->adds;
        return chain->owed;
    }
    for (size_t i = 0; key.size >= HEAD_SIZE && i < chain->plan->count; i++) {
        if (chain->states[i].id == wg_le_load(key.data + 1, 8))
            return load_step(chain, &chain->states[i], key.data[HEAD_SIZE - 1],
                             wg_bytes(key.data + HEAD_SIZE, key.size - HEAD_SIZE), value);
    }
    return false;
}

bool wg_chain_load(wg_chain_t *chain, wg_store_t *store, uint64_t route_id)
{
    for (size_t i = 0; i < chain->plan->count; i++)
        chain->states[i].id = step_id(chain->plan, i);
    keeper_t self = keeper_of(chain, store, route_id);
    wg_status_t status = wg_store_sweep(store, wg_buffer_bytes(&self.key), load_value, &self);
    wg_buffer_free(&self.key);
    return status == WG_OK;
}
