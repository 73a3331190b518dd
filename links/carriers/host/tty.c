/* Serial ports and USB-CDC. */
#include <asm/termbits.h> /* termios2, for any baud rate. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "links/carriers/host/stream.h"

/* How far sending may run ahead of the wire. The kernel would take seconds' worth. */
#define BACKLOG_NS WG_MS(20)

typedef struct {
    wg_byte_stream_t stream;
    uint32_t baud;   /* 0 if the line is not paced. */
    int64_t sent_ns; /* When the last byte will have left. */
    wg_task_t task;
    bool probe;
} tty_t;

static void on_task(void *context)
{
    tty_t *tty = context;
    if (tty->probe || tty->stream.opened)
        wg_carrier_tell(&tty->stream.carrier, tty->probe ? WG_CARRIER_OPENED : WG_CARRIER_WRITABLE,
                        NULL);
}

static bool send_paced(wg_carrier_t *carrier, wg_bytes_t bytes)
{
    tty_t *tty = (tty_t *)carrier;
    int64_t now_ns = tty->stream.poller->loop.now_ns;
    if (tty->sent_ns - BACKLOG_NS > now_ns) {
        wg_task_at(&tty->task, tty->sent_ns - BACKLOG_NS / 2);
        return false;
    }
    if (!wg_byte_stream_send(carrier, bytes))
        return false;
    if (tty->baud)
        tty->sent_ns = WG_MAX(tty->sent_ns, now_ns) + WG_SECONDS(bytes.size * 10) / tty->baud;
    return true;
}

static void destroy(wg_carrier_t *carrier)
{
    tty_t *tty = (tty_t *)carrier;
    wg_byte_stream_detach(&tty->stream);
    wg_task_cancel(&tty->task);
    free(tty);
}

static wg_status_t configure(int fd, const char *path, const wg_link_spec_t *spec,
                             wg_error_t *error)
{
    static const tcflag_t SIZES[] = {CS5, CS6, CS7, CS8};
    struct termios2 mode;
    if (ioctl(fd, TCGETS2, &mode) != 0)
        return wg_fail(error, WG_IO, "%s is not a serial port", path);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        return wg_fail(error, WG_CONFLICT, "%s is in use by another program or device", path);
    mode.c_iflag = spec->parity ? INPCK | IGNPAR : 0;
    mode.c_oflag = mode.c_lflag = 0;
    mode.c_cflag = BOTHER | CLOCAL | CREAD | HUPCL | SIZES[spec->data_bits - 5] |
                   (spec->stop_bits == 2 ? CSTOPB : 0) | (spec->parity ? PARENB : 0) |
                   (spec->parity == WG_PARITY_ODD ? PARODD : 0) |
                   (spec->hardware_flow ? CRTSCTS : 0);
    mode.c_ispeed = mode.c_ospeed = spec->baud;
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    if (ioctl(fd, TCSETS2, &mode) != 0)
        return wg_fail(error, WG_IO, "%s refuses these line settings: %s", path, strerror(errno));
    /* Many CDC boards stay silent until DTR. A pty has no such line, so failure is fine. */
    ioctl(fd, TIOCMBIS, &(int){TIOCM_DTR});
    return WG_OK;
}

static wg_status_t open_port(const char *path, const wg_link_spec_t *spec, int *fd,
                             wg_error_t *error)
{
    *fd = open(path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (*fd < 0)
        return wg_fail(error,
                       errno == ENOENT || errno == ENXIO || errno == ENODEV ? WG_NOT_FOUND : WG_IO,
                       "cannot open %s: %s%s", path, strerror(errno),
                       errno == EACCES ? "; add the user to the group dialout" : "");
    wg_status_t status = configure(*fd, path, spec, error);
    if (status != WG_OK)
        close(*fd);
    return status;
}

static wg_status_t find_port(const wg_opening_t *opening, int *fd, wg_error_t *error)
{
    const char *pattern = opening->spec->path;
    glob_t found = {0};
    wg_status_t status = WG_OK;
    if (glob(pattern, 0, NULL, &found) != 0 || access(found.gl_pathv[0], F_OK) != 0)
        status = wg_fail(error, WG_NOT_FOUND, "there is no %s", pattern);
    else if (found.gl_pathc > 1)
        status = wg_fail(error, WG_CONFLICT, "both %s and %s match; make the pattern longer",
                         found.gl_pathv[0], found.gl_pathv[1]);
    else if (!opening->probe)
        status = open_port(found.gl_pathv[0], opening->spec, fd, error);
    globfree(&found);
    return status;
}

wg_status_t wg_tty_open(wg_host_opener_t *opener, const wg_opening_t *opening, wg_carrier_t **out,
                        wg_error_t *error)
{
    static const wg_carrier_ops_t OPS = {send_paced, wg_byte_stream_limit, destroy};
    int fd = -1;
    WG_TRY(find_port(opening, &fd, error));
    tty_t *tty = WG_NEW(tty_t);
    wg_byte_stream_init(&tty->stream, opener->poller, &OPS);
    wg_task_init(&tty->task, &opener->poller->loop, on_task, tty);
    tty->baud = opening->spec->class == WG_LINK_USB_CDC ? 0 : opening->spec->baud;
    tty->probe = opening->probe;
    if (tty->probe)
        wg_task_soon(&tty->task);
    else
        wg_byte_stream_attach(&tty->stream, fd);
    *out = &tty->stream.carrier;
    return WG_OK;
}
