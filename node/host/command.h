/* A command of the `wiregraph` program. Each NAME_command.c under node/ defines wg_NAME_command,
 * and the build lists it. The frame reads the command line, answers --help, prints the error and
 * chooses the exit status. */
#pragma once

#include "core/base/text.h"

typedef struct {
    const char *name;  /* Without the dashes. */
    const char *value; /* What --help calls its value, such as "HOST:PORT"; NULL for a flag. */
    const char *help;
    bool repeats;
} wg_option_t;

typedef struct wg_arguments wg_arguments_t;

enum { WG_ANY_NUMBER = 1 << 20 };

typedef struct {
    const char *name;     /* Its name on the command line. */
    const char *summary;  /* One line, without a full stop. */
    const char *operands; /* As --help shows them, such as "ROUTE FIELD=VALUE..."; may be NULL. */
    size_t min_operands, max_operands;
    const char *details; /* More lines for --help; may be NULL. */
    const char *example; /* One or more lines. */
    /* Ends with {0}; may be NULL. Every command takes --data and --help besides. */
    const wg_option_t *options;
    bool client;  /* Takes --at and the other options of client.h. */
    bool reports; /* Takes --json. */
    /* WG_OK exits with 0, WG_INVALID with 2, WG_INCOMPLETE with 3 and all else with 1. The
     * message is printed unless it is empty. SIGPIPE is ignored. */
    wg_status_t (*run)(const wg_arguments_t *arguments, wg_error_t *error);
} wg_command_t;

/* By name, ending with NULL. */
extern const wg_command_t *const wg_commands[];

struct wg_arguments {
    const wg_command_t *command;
    WG_VECTOR(const char *) operands;
    WG_VECTOR(struct wg_given) given;
    /* The local node's directory: --data, else $WIREGRAPH_DATA, else the default. */
    const char *data;
    wg_arena_t arena; /* Of wg_arguments_set. */
};

/* Runs the command that the line names, and returns the exit status. */
int wg_command_main(int argc, char **argv);

/* For a program that has no command line: gives an option, unless `value` is NULL. Both texts are
 * copied. Release the arguments with wg_arguments_clear. */
void wg_arguments_set(wg_arguments_t *arguments, const char *name, const char *value);
void wg_arguments_clear(wg_arguments_t *arguments);

/* NULL past the last. */
const char *wg_operand(const wg_arguments_t *arguments, size_t index);
bool wg_flag(const wg_arguments_t *arguments, const char *name);
/* NULL if it was not given. */
const char *wg_option(const wg_arguments_t *arguments, const char *name);
/* Of one that repeats; NULL past the last. */
const char *wg_option_at(const wg_arguments_t *arguments, const char *name, size_t index);

/* Each leaves `*out` alone if the option was not given. */
WG_NODISCARD wg_status_t wg_option_number(const wg_arguments_t *arguments, const char *name,
                                          uint64_t *out, wg_error_t *error);
WG_NODISCARD wg_status_t wg_option_duration(const wg_arguments_t *arguments, const char *name,
                                            int64_t *out, wg_error_t *error);
/* The index of the value among `choices`, which end with NULL. */
WG_NODISCARD wg_status_t wg_option_choice(const wg_arguments_t *arguments, const char *name,
                                          const char *const *choices, int *out, wg_error_t *error);

/* One line on standard error, safe for a terminal. */
void wg_warn(const char *format, ...) WG_PRINTF(1);
