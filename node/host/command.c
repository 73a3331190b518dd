#include "node/host/command.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "node/format/escape.h"
#include "node/host/client.h"

#define SYSTEM_DATA "/var/lib/wiregraph"

struct wg_given {
    const wg_option_t *option;
    const char *value;
};

static const wg_option_t report_options[] = {
    {"json", NULL, "Print JSON Lines instead of a table"},
    {0},
};

static const wg_option_t common_options[] = {
    {"data", "DIR", "The local node's directory (or $WIREGRAPH_DATA)"},
    {"help", NULL, "Show this help"},
    {0},
};

/* The command's own options, then those that it shares with others. NULL past the last. */
static const wg_option_t *option_of(const wg_command_t *command, size_t index)
{
    const wg_option_t *tables[] = {command->options, command->reports ? report_options : NULL,
                                   command->client ? wg_client_options : NULL, common_options};
    for (size_t t = 0; t < WG_COUNT(tables); t++) {
        for (const wg_option_t *option = tables[t]; option && option->name; option++) {
            if (index-- == 0)
                return option;
        }
    }
    return NULL;
}

void wg_arguments_set(wg_arguments_t *arguments, const char *name, const char *value)
{
    if (!value)
        return;
    wg_option_t *option = wg_arena_alloc(&arguments->arena, sizeof *option);
    option->name = wg_arena_copy(&arguments->arena, name, strlen(name));
    WG_PUSH(arguments->given,
            (struct wg_given){option, wg_arena_copy(&arguments->arena, value, strlen(value))});
}

void wg_arguments_clear(wg_arguments_t *arguments)
{
    free(arguments->operands.items);
    free(arguments->given.items);
    wg_arena_clear(&arguments->arena);
}

const char *wg_operand(const wg_arguments_t *arguments, size_t index)
{
    return index < arguments->operands.count ? arguments->operands.items[index] : NULL;
}

const char *wg_option_at(const wg_arguments_t *arguments, const char *name, size_t index)
{
    for (size_t i = 0; i < arguments->given.count; i++) {
        if (strcmp(arguments->given.items[i].option->name, name) == 0 && index-- == 0)
            return arguments->given.items[i].value;
    }
    return NULL;
}

const char *wg_option(const wg_arguments_t *arguments, const char *name)
{
    return wg_option_at(arguments, name, 0);
}

bool wg_flag(const wg_arguments_t *arguments, const char *name)
{
    return wg_option(arguments, name) != NULL;
}

wg_status_t wg_option_number(const wg_arguments_t *arguments, const char *name, uint64_t *out,
                             wg_error_t *error)
{
    const char *text = wg_option(arguments, name);
    if (!text)
        return WG_OK;
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return wg_fail(error, WG_INVALID, "--%s takes a whole number, not '%s'", name, text);
    *out = number;
    return WG_OK;
}

wg_status_t wg_option_duration(const wg_arguments_t *arguments, const char *name, int64_t *out,
                               wg_error_t *error)
{
    const char *text = wg_option(arguments, name);
    if (text && wg_duration_parse(text, out, error) != WG_OK)
        return wg_error_wrap(error, WG_INVALID, "--%s", name);
    return WG_OK;
}

wg_status_t wg_option_choice(const wg_arguments_t *arguments, const char *name,
                             const char *const *choices, int *out, wg_error_t *error)
{
    const char *text = wg_option(arguments, name);
    if (!text)
        return WG_OK;
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(choices[i], text) == 0) {
            *out = i;
            return WG_OK;
        }
    }
    wg_buffer_t list = {0};
    for (int i = 0; choices[i]; i++)
        wg_buffer_printf(&list, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    wg_fail(error, WG_INVALID, "--%s takes %s, not '%s'", name, wg_buffer_text(&list), text);
    wg_buffer_free(&list);
    return WG_INVALID;
}

static void complain(const char *prefix, const char *message)
{
    wg_buffer_t line = {0};
    wg_buffer_printf(&line, "%s", prefix);
    wg_escape_terminal(wg_text(message), &line);
    wg_buffer_byte(&line, '\n');
    fflush(stdout);
    fwrite(line.data, 1, line.size, stderr);
    wg_buffer_free(&line);
}

void wg_warn(const char *format, ...)
{
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    complain("wiregraph: ", message);
}

/* Editors jump to FILE:LINE:COLUMN only at the start of a line. */
static bool names_a_place(const char *message)
{
    const char *at = strchr(message, ':');
    for (int number = 0; at && number < 2; number++) {
        size_t digits = strspn(at + 1, "0123456789");
        at = digits && at[digits + 1] == ':' ? at + digits + 1 : NULL;
    }
    return at != NULL;
}

static void print_overview(FILE *to)
{
    fputs("WireGraph: a streaming mesh for sensors and actuators.\n\n"
          "Usage: wiregraph COMMAND [OPTION]...\n\nCommands:\n",
          to);
    for (const wg_command_t *const *command = wg_commands; *command; command++)
        fprintf(to, "  %-12s %s\n", (*command)->name, (*command)->summary);
    fputs("\n`wiregraph COMMAND --help` shows a command's options and an example.\n"
          "Exit status: 0 done, 1 failed, 2 bad usage or input, 3 incomplete.\n",
          to);
}

static void print_help(const wg_command_t *command)
{
    printf("%s.\n\nUsage: wiregraph %s%s%s [OPTION]...\n", command->summary, command->name,
           command->operands ? " " : "", command->operands ? command->operands : "");
    if (command->details)
        printf("\n%s\n", command->details);
    puts("\nOptions:");
    const wg_option_t *option;
    for (size_t i = 0; (option = option_of(command, i)); i++) {
        char left[64];
        snprintf(left, sizeof left, "--%s %s", option->name, option->value ? option->value : "");
        printf("  %-24s %s%s\n", left, option->help, option->repeats ? "; may be repeated" : "");
    }
    puts("\nExample:");
    for (const char *line = command->example; line && *line;) {
        size_t length = strcspn(line, "\n");
        printf("  %.*s\n", (int)length, line);
        line += length + (line[length] != 0);
    }
}

static const wg_command_t *find_command(const char *name, wg_error_t *error)
{
    wg_suggestion_t suggestion = {.typed = name};
    for (const wg_command_t *const *command = wg_commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        wg_suggestion_offer(&suggestion, (*command)->name);
    }
    if (suggestion.nearest)
        wg_fail(error, WG_INVALID, "no command '%s'; did you mean '%s'?", name, suggestion.nearest);
    else
        wg_fail(error, WG_INVALID, "no command '%s'; `wiregraph --help` lists them", name);
    return NULL;
}

static const wg_option_t *find_option(const wg_command_t *command, const char *word,
                                      wg_error_t *error)
{
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    wg_suggestion_t suggestion = {.typed = name + strspn(name, "-")};
    const wg_option_t *option;
    for (size_t i = 0; (option = option_of(command, i)); i++) {
        if (name[1] == '-' && strcmp(option->name, name + 2) == 0)
            return option;
        wg_suggestion_offer(&suggestion, option->name);
    }
    if (suggestion.nearest)
        wg_fail(error, WG_INVALID, "%s has no option %s; did you mean --%s?", command->name, name,
                suggestion.nearest);
    else
        wg_fail(error, WG_INVALID, "%s has no option %s; see `wiregraph %s --help`", command->name,
                name, command->name);
    return NULL;
}

/* Reads the option at `*at`, and steps over its value. */
static wg_status_t read_option(wg_arguments_t *arguments, char **argv, int *at, wg_error_t *error)
{
    const char *word = strcmp(argv[*at], "-h") == 0 ? "--help" : argv[*at];
    const wg_option_t *option = find_option(arguments->command, word, error);
    if (!option)
        return WG_INVALID;
    const char *equals = strchr(word, '='), *value = "";
    if (!option->value && equals)
        return wg_fail(error, WG_INVALID, "--%s takes no value", option->name);
    if (option->value) {
        value = equals ? equals + 1 : argv[++*at];
        if (!value || !*value || (!equals && strncmp(value, "--", 2) == 0))
            return wg_fail(error, WG_INVALID, "--%s needs a value: %s", option->name,
                           option->value);
        if (!option->repeats && wg_option(arguments, option->name))
            return wg_fail(error, WG_INVALID, "--%s is given twice", option->name);
    }
    WG_PUSH(arguments->given, (struct wg_given){option, value});
    return WG_OK;
}

static wg_status_t read_words(wg_arguments_t *arguments, char **argv, int name_at,
                              wg_error_t *error)
{
    bool options_over = false;
    for (int at = 1; argv[at]; at++) {
        const char *word = argv[at];
        if (at == name_at)
            continue;
        if (options_over || word[0] != '-' || !word[1] || isdigit((unsigned char)word[1]))
            WG_PUSH(arguments->operands, word);
        else if (strcmp(word, "--") == 0)
            options_over = true;
        else
            WG_TRY(read_option(arguments, argv, &at, error));
    }
    return WG_OK;
}

/* A user's own node comes first; without one, clients reach the node of the system. */
static const char *data_directory(const wg_arguments_t *arguments, wg_buffer_t *path)
{
    const char *named = wg_option(arguments, "data");
    named = named ? named : getenv("WIREGRAPH_DATA");
    if (named && *named)
        return named;
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (geteuid() == 0 || !home || !*home)
        return SYSTEM_DATA;
    if (state && *state)
        wg_buffer_printf(path, "%s/wiregraph", state);
    else
        wg_buffer_printf(path, "%s/.local/state/wiregraph", home);
    bool only_system = access(wg_buffer_text(path), F_OK) != 0 && access(SYSTEM_DATA, F_OK) == 0;
    return arguments->command->client && only_system ? SYSTEM_DATA : wg_buffer_text(path);
}

static wg_status_t run_command(wg_arguments_t *arguments, wg_error_t *error)
{
    const wg_command_t *command = arguments->command;
    if (wg_flag(arguments, "help")) {
        print_help(command);
        return WG_OK;
    }
    if (arguments->operands.count < command->min_operands)
        return wg_fail(error, WG_INVALID, "%s needs %s; see `wiregraph %s --help`", command->name,
                       command->operands, command->name);
    if (arguments->operands.count > command->max_operands)
        return wg_fail(error, WG_INVALID, "%s does not expect '%s'; see `wiregraph %s --help`",
                       command->name, wg_operand(arguments, command->max_operands), command->name);
    wg_buffer_t path = {0};
    arguments->data = data_directory(arguments, &path);
    wg_status_t status = command->run(arguments, error);
    wg_buffer_free(&path);
    return status;
}

static wg_status_t dispatch(int argc, char **argv, wg_error_t *error)
{
    /* Options with a value, such as --data, may come before the command. */
    int at = 1;
    for (; at < argc && argv[at][0] == '-'; at += strchr(argv[at], '=') ? 1 : 2) {
        if (strcmp(argv[at], "--version") == 0) {
            puts("wiregraph " WG_VERSION);
            return WG_OK;
        }
        if (strcmp(argv[at], "--help") == 0 || strcmp(argv[at], "-h") == 0) {
            print_overview(stdout);
            return WG_OK;
        }
    }
    if (at >= argc) {
        print_overview(stderr);
        return WG_INVALID;
    }
    bool help = strcmp(argv[at], "help") == 0;
    if (help && at + 1 == argc) {
        print_overview(stdout);
        return WG_OK;
    }
    wg_arguments_t arguments = {.command = find_command(argv[at + help], error)};
    if (!arguments.command)
        return WG_INVALID;
    if (help) {
        print_help(arguments.command);
        return WG_OK;
    }
    wg_status_t status = read_words(&arguments, argv, at, error);
    if (status == WG_OK)
        status = run_command(&arguments, error);
    free(arguments.operands.items);
    free(arguments.given.items);
    return status;
}

int wg_command_main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    wg_error_t error = {0};
    wg_status_t status = dispatch(argc, argv, &error);
    if (fflush(stdout) != 0 && errno != EPIPE && status == WG_OK)
        status = wg_fail(&error, WG_IO, "cannot write the output: %s", strerror(errno));
    if (status == WG_OK)
        return 0;
    if (error.message[0])
        complain(names_a_place(error.message) ? "" : "wiregraph: ", error.message);
    return status == WG_INVALID ? 2 : status == WG_INCOMPLETE ? 3 : 1;
}
