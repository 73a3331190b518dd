/* The operator interface, which built-in and user operators share.
 *
 * An operator is synchronous and does no I/O. It is given one record at a time, so its results
 * cannot depend on where batches are cut. What it keeps in cells, or gives to `save`, is
 * committed together with its input's cursor and its output. Scheduler thread only. */
#ifndef WIREGRAPH_OPERATOR_H
#define WIREGRAPH_OPERATOR_H

#include <wiregraph/schema.h>
#include <wiregraph/taint.h>

#define WG_OPERATOR_ABI 1

#define WG_NEVER INT64_MAX
#define WG_NO_TIME INT64_MIN
/* The event time of a record whose time field holds no time. It is before every other, so it moves
 * no watermark, and such a record is late wherever time matters. */
#define WG_LOST_TIME INT64_C(-8000000000000000001)

/* Handles of a graph; see graph.h. Zero is none. */
typedef struct {
    uint32_t id;
} wg_readable_t;
typedef struct {
    uint32_t id;
} wg_writable_t;

/* Records */

enum { WG_ANCESTRY_RANGES = 4 };

/* Where a record came from: one covering range of offsets for each route and epoch. */
typedef struct {
    uint64_t count;
    uint64_t root_route, root_epoch, root_offset; /* The reading that began the chain. */
    struct wg_range {
        uint64_t route, epoch, first, end;
    } ranges[WG_ANCESTRY_RANGES];
} wg_ancestry_t;

/* Widens `into`, which may be zero, to cover `from`. Ranges past the limit are left out. */
WG_API void wg_ancestry_join(wg_ancestry_t *into, const wg_ancestry_t *from);

/* A record, borrowed for one call. To emit a changed one, copy the struct. */
typedef struct {
    const wg_value_t *values; /* One for each field of the schema; NULL for raw bytes. */
    wg_bytes_t payload;       /* Holds only if `encoded`. */
    bool encoded;             /* Clear it when you change `values`. Always set for raw bytes. */
    bool side;                /* It came from the operator's second input. */
    uint32_t input;           /* Which of the merged routes it came from. */
    int64_t time_ns;          /* Its event time. */
    int64_t device_ns;        /* May be WG_NO_TIME. */
    int64_t ingest_ns;        /* In UTC; may be WG_NO_TIME. */
    wg_taints_t taints;
    wg_bytes_t key, extra;
    wg_bytes_t producer, node;
    uint64_t sequence;
    const wg_ancestry_t *ancestry; /* May be NULL. */
} wg_item_t;

/* Parameters: how a spec struct is read from a deployment file, copied and compared. */

/* A list of these ends with a NULL name. */
typedef struct {
    const char *name, *expression;
} wg_assignment_t;

typedef enum {
    WG_PARAMETER_BOOL = 1,    /* bool */
    WG_PARAMETER_COUNT,       /* uint64_t */
    WG_PARAMETER_NUMBER,      /* double */
    WG_PARAMETER_DURATION,    /* int64_t, in nanoseconds and not negative */
    WG_PARAMETER_OFFSET,      /* The same with a sign. */
    WG_PARAMETER_SIZE,        /* uint64_t, in bytes */
    WG_PARAMETER_CHOICE,      /* An enum: the index in `choices`. */
    WG_PARAMETER_TAINTS,      /* wg_taints_t */
    WG_PARAMETER_TEXT,        /* const char *: a name or an expression */
    WG_PARAMETER_NAMES,       /* const char *const *, ending with NULL */
    WG_PARAMETER_ASSIGNMENTS, /* const wg_assignment_t * */
    WG_PARAMETER_INPUT,       /* wg_readable_t: the second input */
    WG_PARAMETER_OUTPUT,      /* wg_writable_t: a further output */
} wg_parameter_kind_t;

enum {
    WG_REQUIRED = 1, /* Zero is refused. */
    WG_TUNING = 2,   /* The operator keeps its state when this changes. */
    WG_INLINE = 4,   /* In a file, the operator's whole value is this parameter. */
};

/* In a file, an operator's value that is not a map stands for its first parameter. */
typedef struct {
    const char *name;
    wg_parameter_kind_t kind;
    size_t offset;
    unsigned flags;
    const char *const *choices; /* Ending with NULL. */
    uint64_t reserved[1];
} wg_parameter_t;

/* Setting up */

typedef enum { WG_EVENT_TIME, WG_PROCESSING_TIME } wg_time_basis_t;

/* How an operator tells the time. */
typedef struct {
    wg_time_basis_t basis;
    int64_t lateness_ns; /* How far the watermark trails the newest record of each input. */
    int64_t idle_ns;     /* An input silent for this long holds nothing back. 0 waits for ever. */
    wg_writable_t late, late_side; /* Where late records go. Without one, a gap counts them. */
    uint64_t reserved[4];
} wg_timing_t;

typedef enum {
    WG_AS_THEY_COME, /* No watermark; a cell is due when a record reaches its time. */
    WG_WATERMARKED,  /* As they come, after the watermark that they imply. */
    WG_SORTED,       /* Held until the watermark passes, then in order of time. None is late. */
} wg_delivery_order_t;

/* What `validate` is told, and what it answers. A release may add members at its end. */
typedef struct {
    const wg_schema_t *input, *side; /* NULL for raw bytes. */
    const char *clock;               /* The input's domain; NULL if it mixes several. */
    size_t input_count;              /* Of merged routes. */

    const wg_schema_t *output; /* The input's, unless changed. */
    const void *config;        /* For the stage. The spec, unless changed. */
    size_t state_bytes;        /* Of the stage's zeroed `state`. */
    uint64_t budget_bytes;     /* For its cells and held records; 0 for 64 MiB. */
    wg_taints_t adds;          /* Put on all that it emits. */
    wg_taints_t may_add;       /* Put on some records by the operator itself. */
    wg_taints_t repairs;       /* Cleared from all that it emits, which needs a `proof`. */
    const char *proof;
    wg_delivery_order_t order;
    wg_timing_t timing;
    int64_t delay_ns;         /* How far the times that it emits may trail its watermark. */
    bool retimes;             /* It changes times, so that no watermark passes through it. */
    const char *output_clock; /* The input's, unless changed. */
    bool holds;               /* It uses wg_stage_pack. */
} wg_setup_t;

typedef struct wg_expression wg_expression_t;
typedef struct wg_key wg_key_t;

/* All that these make lives as long as the graph. `member` points into the spec, and tells a
 * failure's place in the file; it may be NULL. */
WG_API wg_status_t wg_setup_fail(wg_setup_t *setup, const void *member, wg_error_t *error,
                                 const char *format, ...) __attribute__((format(printf, 4, 5)));
/* Zeroed. */
WG_API void *wg_setup_alloc(wg_setup_t *setup, size_t size);
/* Sets `output` to a schema of these fields. */
WG_API WG_NODISCARD wg_status_t wg_setup_output(wg_setup_t *setup, const wg_field_t *fields,
                                                size_t count, wg_error_t *error);
/* Gives the route of an output parameter its schema, and a number for wg_stage_emit_to. */
WG_API WG_NODISCARD wg_status_t wg_setup_outlet(wg_setup_t *setup, const wg_writable_t *member,
                                                const wg_schema_t *schema, uint32_t *outlet,
                                                wg_error_t *error);
/* The index of the input field that `member` names. */
WG_API WG_NODISCARD wg_status_t wg_setup_field(wg_setup_t *setup, const char *const *member,
                                               size_t *index, wg_error_t *error);
/* Compiles `member` over the input, converted to `type` unless that is 0. */
WG_API WG_NODISCARD wg_status_t wg_setup_expression(wg_setup_t *setup, const char *const *member,
                                                    wg_type_t type, const wg_expression_t **out,
                                                    wg_error_t *error);
/* The key of the fields that `member` names, which becomes the output's too. A NULL list stands
 * for the input's key, and an empty one for none. */
WG_API WG_NODISCARD wg_status_t wg_setup_key(wg_setup_t *setup, const char *const *const *member,
                                             const wg_key_t **out, wg_error_t *error);
/* Adds a line to the explanation of the plan. */
WG_API void wg_setup_explain(wg_setup_t *setup, const char *topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* `other` holds the values of a second scope, for the operators that have one; else NULL. */
WG_API wg_value_t wg_expression_evaluate(const wg_expression_t *expression, const wg_item_t *item,
                                         const wg_value_t *other);
WG_API wg_type_t wg_expression_type(const wg_expression_t *expression);

/* Running */

/* One running operator. A release may add members at its end. */
typedef struct {
    const void *config;
    void *state;
} wg_stage_t;

/* Passes a record on before it returns. It also bears the taints of the one being processed. */
WG_API void wg_stage_emit(wg_stage_t *stage, const wg_item_t *item);
WG_API void wg_stage_emit_to(wg_stage_t *stage, uint32_t outlet, const wg_item_t *item);
/* Counts a record as late, and sends it where `timing` says. */
WG_API void wg_stage_late(wg_stage_t *stage, const wg_item_t *item);
/* No record that is on time is earlier than this. May be WG_NO_TIME. */
WG_API int64_t wg_stage_watermark(const wg_stage_t *stage);
/* The node's clocks. An operator that reads them declares WG_DET_PROCESSING_CLOCK. The first is
 * monotonic and starts anew at every boot; the second may be WG_NO_TIME. */
WG_API int64_t wg_stage_now(const wg_stage_t *stage);
WG_API int64_t wg_stage_utc(const wg_stage_t *stage);
/* Has `timer` called once, with no cell, at that value of wg_stage_now. Not kept in a restart. */
WG_API void wg_stage_alarm(wg_stage_t *stage, int64_t now_ns);

/* `prefix` and then the record's key, valid until the next call. */
WG_API wg_bytes_t wg_stage_key(wg_stage_t *stage, const wg_key_t *key, const wg_item_t *item,
                               wg_bytes_t prefix);
/* A record as bytes to keep, and back. Each result is valid until the next such call. */
WG_API wg_bytes_t wg_stage_pack(wg_stage_t *stage, const wg_item_t *item);
WG_API const wg_item_t *wg_stage_unpack(wg_stage_t *stage, wg_bytes_t packed);

/* Keyed state. The value is aligned to 8 bytes and stored as it is, so it holds no pointers. */
typedef struct {
    wg_bytes_t key;
    void *value;
    size_t size;
} wg_cell_t;

/* For reading; NULL if absent. */
WG_API const wg_cell_t *wg_cell_find(wg_stage_t *stage, wg_bytes_t key);
/* For changing: finds or makes the cell, with a value of `size` bytes, zero where new. Earlier
 * pointers to it lapse. NULL past the budget, which a gap record then reports as one lost. */
WG_API wg_cell_t *wg_cell_put(wg_stage_t *stage, wg_bytes_t key, size_t size);
/* Makes it due when event time reaches `time_ns`. It then goes to `timer` and is removed, unless
 * `timer` gives it a later time, or WG_NEVER. */
WG_API void wg_cell_schedule(wg_stage_t *stage, const wg_cell_t *cell, int64_t time_ns);
WG_API void wg_cell_remove(wg_stage_t *stage, const wg_cell_t *cell);
WG_API size_t wg_cell_count(const wg_stage_t *stage);
/* The cell after `cell`, or the first after NULL, while none is added, resized or removed. */
WG_API const wg_cell_t *wg_cell_next(wg_stage_t *stage, const wg_cell_t *cell);

/* Appends to what `save` writes. */
WG_API void wg_stage_save(wg_stage_t *stage, const void *data, size_t size);
/* For `report`: one figure. */
WG_API void wg_stage_report(wg_stage_t *stage, const char *name, double value);

/* Only `abi`, `name`, `validate` and `process` are required. */
typedef struct {
    uint32_t abi; /* WG_OPERATOR_ABI */
    const char *name;
    const wg_parameter_t *parameters; /* Ending with a NULL name. */
    size_t spec_size;

    /* Checks the spec, which outlives the stage, against the input, and fills in `setup`. */
    wg_status_t (*validate)(wg_setup_t *setup, const void *spec, wg_error_t *error);
    void (*start)(wg_stage_t *stage);
    void (*process)(wg_stage_t *stage, const wg_item_t *item);
    /* A cell is due, or with NULL the alarm. It must not resize or remove that cell. */
    void (*timer)(wg_stage_t *stage, const wg_cell_t *cell);
    /* The watermark has moved, and the cells that were due are gone. */
    void (*watermark)(wg_stage_t *stage, int64_t time_ns);
    /* An input lost records here. The gap record is passed on in any case. */
    void (*gap)(wg_stage_t *stage);
    /* For state outside cells. `restore` follows `start`; false sets the saved bytes aside. */
    void (*save)(wg_stage_t *stage);
    bool (*restore)(wg_stage_t *stage, wg_bytes_t saved);
    void (*report)(wg_stage_t *stage);
    void (*stop)(wg_stage_t *stage);
    uint64_t reserved[8];
} wg_operator_t;

#endif
