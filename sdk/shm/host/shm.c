#include <wiregraph/shm.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { RING = 1, FRAME, RELEASE };
enum { ALIGNMENT = 64, RING_MAX_BYTES = 1 << 30 };

typedef struct {
    uint32_t kind, offset, size;
} note_t;

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} control_t;

struct wg_shm {
    int socket_fd;
    uint8_t *own, *other;
    size_t own_bytes, other_bytes;
    uint32_t starts[WG_SHM_MAX_FRAMES]; /* Of the frames in flight. */
    size_t oldest, in_flight, end, reserved;
};

static bool send_note(const wg_shm_t *shm, note_t note, int fd)
{
    control_t control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                                    .cmsg_level = SOL_SOCKET,
                                    .cmsg_type = SCM_RIGHTS}};
    memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){&note, sizeof note}, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(shm->socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof note;
}

static bool offer_ring(wg_shm_t *shm, int fd, size_t size)
{
    if (ftruncate(fd, (off_t)size) != 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0)
        return false;
    void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return false;
    shm->own = ring;
    shm->own_bytes = size;
    /* A peer that has already gone may still have left frames to read. */
    return send_note(shm, (note_t){RING, 0, (uint32_t)size}, fd) || errno == EPIPE ||
           errno == ECONNRESET;
}

wg_shm_t *wg_shm_attach(int socket_fd, size_t ring_bytes)
{
    wg_shm_t *shm = calloc(1, sizeof *shm);
    if (!shm) {
        close(socket_fd);
        return NULL;
    }
    shm->socket_fd = socket_fd;
    errno = EINVAL;
    int fd = ring_bytes <= RING_MAX_BYTES
                 ? memfd_create("wiregraph", MFD_CLOEXEC | MFD_ALLOW_SEALING)
                 : -1;
    bool offered = fd >= 0 && offer_ring(shm, fd, ring_bytes);
    int cause = errno;
    if (fd >= 0)
        close(fd);
    if (offered)
        return shm;
    wg_shm_close(shm);
    errno = cause;
    return NULL;
}

wg_shm_t *wg_shm_connect(const char *path, size_t ring_bytes)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return NULL;
    }
    memcpy(address.sun_path, path, strlen(path) + 1);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return NULL;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return wg_shm_attach(fd, ring_bytes);
    int cause = errno;
    close(fd);
    errno = cause;
    return NULL;
}

void wg_shm_close(wg_shm_t *shm)
{
    if (!shm)
        return;
    if (shm->own)
        munmap(shm->own, shm->own_bytes);
    if (shm->other)
        munmap(shm->other, shm->other_bytes);
    close(shm->socket_fd);
    free(shm);
}

int wg_shm_fd(const wg_shm_t *shm)
{
    return shm->socket_fd;
}

size_t wg_shm_in_flight(const wg_shm_t *shm)
{
    return shm->in_flight;
}

uint8_t *wg_shm_reserve(wg_shm_t *shm, size_t size)
{
    size_t first = shm->starts[shm->oldest];
    bool wrapped = shm->in_flight && shm->end <= first;
    size_t limit = wrapped ? first : shm->own_bytes;
    if (shm->in_flight == WG_SHM_MAX_FRAMES || size > shm->own_bytes)
        return NULL;
    /* Going back to the start whenever possible keeps to memory that is already in the cache. */
    if (!shm->in_flight || (!wrapped && size < first))
        shm->reserved = 0;
    else if (shm->end < limit && size <= limit - shm->end)
        shm->reserved = shm->end;
    else
        return NULL;
    return shm->own + shm->reserved;
}

bool wg_shm_commit(wg_shm_t *shm, size_t size)
{
    if (!send_note(shm, (note_t){FRAME, (uint32_t)shm->reserved, (uint32_t)size}, -1))
        return false;
    shm->starts[(shm->oldest + shm->in_flight++) % WG_SHM_MAX_FRAMES] = (uint32_t)shm->reserved;
    shm->end = shm->reserved + (size ? size + ALIGNMENT - 1 : ALIGNMENT) / ALIGNMENT * ALIGNMENT;
    return true;
}

/* The seal is what keeps the other side from truncating the ring under a reader. */
static bool map_ring(wg_shm_t *shm, int fd, size_t size)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (shm->other || size > RING_MAX_BYTES || seals < 0 || !(seals & F_SEAL_SHRINK) ||
        fstat(fd, &status) != 0 || status.st_size < (off_t)size)
        return false;
    void *ring = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return false;
    shm->other = ring;
    shm->other_bytes = size;
    return true;
}

static wg_status_t receive_note(wg_shm_t *shm, note_t *note)
{
    control_t control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){note, sizeof *note},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size;
    /* A reset is reported once, ahead of notes that are still queued. */
    do
        size = recvmsg(shm->socket_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? WG_UNAVAILABLE : WG_GONE;
    int fd = -1;
    if (message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, control.bytes + CMSG_LEN(0), sizeof fd);
    bool good =
        size == sizeof *note && (note->kind != RING || (fd >= 0 && map_ring(shm, fd, note->size)));
    if (fd >= 0)
        close(fd);
    return good ? WG_OK : WG_INVALID;
}

wg_status_t wg_shm_receive(wg_shm_t *shm, wg_bytes_t *frame)
{
    for (note_t note;;) {
        wg_status_t status = receive_note(shm, &note);
        if (status != WG_OK)
            return status;
        if (note.kind == FRAME) {
            if (!shm->other || note.offset > shm->other_bytes ||
                note.size > shm->other_bytes - note.offset)
                return WG_INVALID;
            *frame = (wg_bytes_t){shm->other + note.offset, note.size};
            return WG_OK;
        }
        if (note.kind == RELEASE && shm->in_flight) {
            shm->oldest = (shm->oldest + 1) % WG_SHM_MAX_FRAMES;
            shm->in_flight--;
        } else if (note.kind != RING) {
            return WG_INVALID;
        }
    }
}

void wg_shm_release(wg_shm_t *shm)
{
    send_note(shm, (note_t){RELEASE}, -1);
}
