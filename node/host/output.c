#include "node/host/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

void wg_output_open(wg_output_t *output, wg_client_t *client)
{
    *output = (wg_output_t){client, STDOUT_FILENO, .terminal = isatty(STDOUT_FILENO)};
    struct stat status;
    if (fstat(STDOUT_FILENO, &status) != 0 || !S_ISFIFO(status.st_mode))
        return;
    /* Opened anew, because O_NONBLOCK on the inherited one would reach all who share it. */
    int fd = open("/proc/self/fd/1", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        output->fd = fd;
}

static void writable(void *context, unsigned events)
{
    (void)context, (void)events;
}

static wg_status_t wait_for_room(wg_output_t *output, wg_error_t *error)
{
    wg_watch_t watch;
    wg_watch_start(&watch, &output->client->poller, output->fd, WG_WRITABLE, writable, NULL);
    wg_status_t status = wg_client_step(output->client, WG_NEVER, error);
    wg_watch_stop(&watch);
    return status;
}

wg_status_t wg_output_flush(wg_output_t *output, wg_error_t *error)
{
    for (size_t done = 0; done < output->text.size && !output->closed;) {
        ssize_t sent = write(output->fd, output->text.data + done, output->text.size - done);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno == EPIPE || (errno == EAGAIN && output->client->interrupted))
            output->closed = true;
        else if (errno == EAGAIN)
            WG_TRY(wait_for_room(output, error));
        else if (errno != EINTR)
            return wg_fail(error, WG_IO, "cannot write the output: %s", strerror(errno));
    }
    output->text.size = 0;
    return WG_OK;
}

void wg_output_close(wg_output_t *output)
{
    if (output->fd != STDOUT_FILENO)
        close(output->fd);
    wg_buffer_free(&output->text);
}
