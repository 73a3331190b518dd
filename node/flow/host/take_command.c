#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "node/format/export.h"
#include "node/host/output.h"
#include "node/host/progress.h"
#include "proto/batch_codec.h"
#include "proto/descriptor_codec.h"
#include "wiregraph/v1/mailbox.pb-c.h"

#define WAIT_NS WG_MS(500)
#define RETRY_NS WG_MS(200)
enum { PREFETCH = 64, SHELL_CANNOT_EXECUTE = 126, SHELL_NOT_FOUND = 127 };

typedef struct {
    wg_client_t client;
    Wiregraph__V1__Take request;
    WG_VECTOR(uint64_t) acks, returns;
    const char *command;
    int format;
    wg_exporter_t exporter;
    wg_output_t output;
    uint64_t left, gaps;
    int64_t timeout_ns, moved_ns;
} taker_t;

/* Sets `*done` if the command, given `input`, exits with 0. */
static wg_status_t execute(taker_t *self, wg_bytes_t input, bool *done, wg_error_t *error)
{
    int fd = memfd_create("record", MFD_CLOEXEC), failure = 0, status = 0;
    if (fd < 0 || pwrite(fd, input.data, input.size, 0) != (ssize_t)input.size)
        failure = errno;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, usual;
    sigemptyset(&none);
    sigemptyset(&usual);
    sigaddset(&usual, SIGPIPE);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &usual);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
    pid_t child = 0;
    if (!failure)
        failure = posix_spawn(&child, "/bin/sh", &actions, &attributes,
                              (char *const[]){"sh", "-c", (char *)self->command, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(fd);
    if (failure)
        return wg_fail(error, WG_IO, "cannot run the command: %s", strerror(failure));
    waitpid(child, &status, 0);
    *done = status == 0;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    /* To go on would use up the attempts of every record in the mailbox. */
    if (code == SHELL_CANNOT_EXECUTE || code == SHELL_NOT_FOUND)
        return wg_fail(error, WG_INVALID,
                       "the shell cannot run '%.200s' (status %d); its record is given back",
                       self->command, code);
    if (code)
        wg_warn("the command ended with status %d; its record is given back", code);
    return WG_OK;
}

static wg_status_t handle_record(taker_t *self, const wg_descriptor_t *descriptor, uint64_t id,
                                 const wg_batch_t *batch, wg_error_t *error)
{
    wg_buffer_t *text = &self->output.text;
    self->exporter.format = self->format >= 0 ? (wg_format_t)self->format
                            : descriptor->schema.type || self->exporter.envelope ? WG_FORMAT_JSONL
                                                                                 : WG_FORMAT_LINES;
    wg_export(&self->exporter, descriptor, batch, 1, text);
    bool done = false;
    wg_status_t status = WG_OK;
    if (self->command) {
        status = execute(self, wg_buffer_bytes(text), &done, error);
        text->size = 0;
    } else {
        WG_TRY(wg_output_flush(&self->output, error));
        done = !self->output.closed && !text->size;
    }
    if (done)
        WG_PUSH(self->acks, id);
    else
        WG_PUSH(self->returns, id);
    self->left--;
    return status;
}

static wg_status_t handle(taker_t *self, const Wiregraph__V1__Taken *taken, wg_error_t *error)
{
    wg_descriptor_t *descriptor;
    WG_TRY(wg_descriptor_decode(wg_from_binary(taken->declaration), &descriptor, error));
    wg_status_t status = WG_OK;
    for (size_t i = 0; i < taken->n_letters && status == WG_OK; i++) {
        wg_batch_t *batch = NULL;
        status = wg_batch_decode(&(wg_batch_context_t){0}, wg_from_binary(taken->letters[i]->batch),
                                 NULL, &batch, error);
        if (status == WG_OK && batch->gap.cause) {
            wg_buffer_t text = {0};
            wg_gap_describe(batch, &text);
            wg_warn("gap in mailbox %s: %s", self->request.mailbox, wg_buffer_text(&text));
            wg_buffer_free(&text);
            self->gaps++;
        } else if (status == WG_OK) {
            status = handle_record(self, descriptor, taken->letters[i]->id, batch, error);
        }
        wg_batch_release(batch);
        self->moved_ns = wg_monotonic_ns();
    }
    wg_descriptor_release(descriptor);
    return status;
}

/* Reports what is done, and takes up to `most`. */
static wg_status_t exchange(taker_t *self, uint32_t most, wg_error_t *error)
{
    Wiregraph__V1__Take *request = &self->request;
    request->acks = self->acks.items;
    request->n_acks = self->acks.count;
    request->returns = self->returns.items;
    request->n_returns = self->returns.count;
    request->most = most;
    wg_arena_t arena = {0};
    void *taken;
    wg_status_t status = wg_client_ask(&self->client, "mailbox.take", request, 0,
                                       &wiregraph__v1__taken__descriptor, &arena, &taken, error);
    if (status == WG_OK) {
        self->acks.count = self->returns.count = 0;
        status = handle(self, taken, error);
    }
    wg_arena_clear(&arena);
    return status;
}

static wg_status_t take_all(taker_t *self, wg_error_t *error)
{
    wg_client_t *client = &self->client;
    int64_t answered_ns = self->moved_ns = wg_monotonic_ns();
    bool said_waiting = false;
    while (self->left && !client->interrupted && !self->output.closed) {
        wg_status_t status =
            exchange(self, WG_MIN(self->left, self->command ? 1 : PREFETCH), error);
        if (client->interrupted)
            break;
        bool passing = client->reached && (status == WG_UNAVAILABLE || status == WG_TIMEOUT);
        if (status != WG_OK && !passing)
            return status;
        int64_t now_ns = wg_monotonic_ns();
        if (!passing) {
            answered_ns = now_ns;
            said_waiting = false;
        } else if (!said_waiting && now_ns - answered_ns >= WG_WAITING_NOTE_NS) {
            wg_warn("waiting for mailbox %s: %s", self->request.mailbox, error->message);
            said_waiting = true;
        }
        if (self->timeout_ns && now_ns - self->moved_ns >= self->timeout_ns)
            return wg_fail(error, WG_TIMEOUT, "nothing came from mailbox %s for %s",
                           self->request.mailbox, wg_duration_text(self->timeout_ns).text);
        while (passing && wg_monotonic_ns() < now_ns + RETRY_NS)
            wg_poller_step(&client->poller, now_ns + RETRY_NS);
    }
    return WG_OK;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    taker_t self = {.request = WIREGRAPH__V1__TAKE__INIT,
                    .command = wg_option(arguments, "exec"),
                    .format = -1,
                    .exporter.envelope = wg_flag(arguments, "envelope"),
                    .left = UINT64_MAX};
    WG_TRY(wg_option_choice(arguments, "format", wg_format_names, &self.format, error));
    WG_TRY(wg_option_number(arguments, "count", &self.left, error));
    WG_TRY(wg_option_duration(arguments, "timeout", &self.timeout_ns, error));
    WG_TRY(wg_client_open(&self.client, arguments, error));
    self.request.mailbox = (char *)wg_operand(arguments, 0);
    self.request.group = (char *)wg_option(arguments, "group");
    self.request.consumer = wg_random(&self.client.poller.loop) | 1;
    self.request.wait_ns = WAIT_NS;
    wg_client_catch_signals(&self.client);
    wg_output_open(&self.output, &self.client);
    self.exporter.terminal = self.output.terminal && !self.command;

    wg_status_t status = take_all(&self, error);
    self.client.interrupted = false;
    if (status == WG_OK || status == WG_TIMEOUT || self.returns.count) {
        wg_error_t failure;
        if (exchange(&self, 0, &failure) != WG_OK && self.acks.count)
            status = wg_fail(error, WG_INCOMPLETE, "the last records may come again: %s",
                             failure.message);
    }
    if (status == WG_OK && self.gaps)
        status = wg_fail(error, WG_INCOMPLETE, "%s", "");
    wg_output_close(&self.output);
    wg_exporter_free(&self.exporter);
    wg_client_close(&self.client);
    free(self.acks.items);
    free(self.returns.items);
    return status;
}

const wg_command_t wg_take_command = {
    .name = "take",
    .summary = "Take records from a mailbox, as one of its consumers",
    .operands = "MAILBOX",
    .min_operands = 1,
    .max_operands = 1,
    .details =
        "A record is acknowledged once it is printed, or once the command has exited with 0.\n"
        "Otherwise, or if its lease ends first, it is offered again.\n"
        "If the shell cannot find or execute the command, this stops.",
    .example = "wiregraph take jobs --exec ./process-one",
    .options = (const wg_option_t[]){{"group", "NAME", "The consumer group; by default the first"},
                                     {"exec", "COMMAND",
                                      "Run a shell command with each record as its input"},
                                     {"format", "FORMAT", "lines, jsonl or csv"},
                                     {"envelope", NULL, "Add each record's metadata"},
                                     {"count", "N", "Exit after so many records"},
                                     {"timeout", "DURATION", "Fail when nothing comes for so long"},
                                     {0}},
    .client = true,
    .run = run,
};
