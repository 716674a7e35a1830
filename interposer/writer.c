#include "writer.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The least that is a whole number of both pages and events. */
#define SMALLEST_WINDOW_BYTES (1024 * sizeof(struct event))
#define LARGEST_WINDOW_BYTES (64 * SMALLEST_WINDOW_BYTES)
#define LOSSES_BETWEEN_RETRIES 16384

PER_THREAD struct writer writer;
static pthread_key_t thread_exit;

static int open_file(int flags)
{
    char name[64];
    snprintf(name, sizeof name, "thread-%u-%d-%u", writer.file, getpid(), writer.thread_id);
    return session_open(name, O_RDWR | flags);
}

static size_t window_bytes(void)
{
    return (size_t)((uintptr_t)writer.end - (uintptr_t)writer.window);
}

static void unmap(void)
{
    if (writer.window)
        munmap(writer.window, window_bytes());
    writer.generation++;
}

static enum loss_cause map_window(int fd, uint64_t offset, size_t bytes)
{
    enum loss_cause cause = session_reserve(fd, bytes, offset + bytes);
    if (cause)
        return cause;
    /* A store to a page with no block behind it would be SIGBUS on a full disk. */
    struct event *window = MAP_FAILED;
    if (posix_fallocate(fd, (off_t)offset, (off_t)bytes) == 0)
        window = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (window == MAP_FAILED) {
        session_release(bytes);
        return LOSS_DISK_FULL;
    }
    unmap();
    writer.window = writer.next = window;
    writer.end = window + bytes / sizeof *window;
    writer.window_offset = offset;
    return 0;
}

static enum loss_cause grow(void)
{
    if (!writer.file) {
        writer.file = (uint32_t)atomic_fetch_add(&control->last_thread, 1) + 1;
        writer.thread_id = (uint32_t)syscall(SYS_gettid);
        pthread_setspecific(thread_exit, &writer);
    }
    int fd = open_file(writer.window ? 0 : O_CREAT);
    if (fd < 0)
        return LOSS_FILE_ACCESS;
    /* The mapping keeps this lock, and the launcher trims no file that is locked. */
    flock(fd, LOCK_SH);
    if (!writer.window)
        fchmod(fd, 0600); /* whatever the target's umask */

    /* Windows double, so that brief threads stay small and busy ones seldom come here. */
    uint64_t offset = writer.window_offset + window_bytes();
    size_t bytes = writer.window ? 2 * window_bytes() : SMALLEST_WINDOW_BYTES;
    enum loss_cause cause =
        map_window(fd, offset, bytes < LARGEST_WINDOW_BYTES ? bytes : LARGEST_WINDOW_BYTES);
    if (cause && writer.window)
        cause = map_window(fd, offset, SMALLEST_WINDOW_BYTES);
    close(fd);
    return cause;
}

bool writer_advance(void)
{
    if (writer.losses_before_retry) {
        writer.losses_before_retry--;
    } else {
        UNNOTICED;
        writer.cause = grow();
        if (!writer.cause)
            return true;
        writer.losses_before_retry = LOSSES_BETWEEN_RETRIES;
    }
    session_count_loss(writer.cause, 1);
    return false;
}

void writer_finish_unmapped(const struct ticket *ticket, uint8_t route, uint16_t status,
                            uint64_t end_ticks)
{
    if (ticket->file != writer.file)
        return; /* begun before a fork: the parent finishes it */
    UNNOTICED;
    struct event event;
    bool stored = false;
    int fd = session_may_write(ticket->offset + sizeof event) ? open_file(0) : -1;
    if (fd >= 0) {
        if (pread(fd, &event, sizeof event, (off_t)ticket->offset) == sizeof event) {
            event.route = route;
            event.status = status;
            event.end_ticks = end_ticks;
            stored = pwrite(fd, &event, sizeof event, (off_t)ticket->offset) == sizeof event;
        }
        close(fd);
    }
    if (!stored)
        session_count_loss(LOSS_FILE_ACCESS, 0);
}

static void forget_file(void)
{
    unmap();
    writer = (struct writer){.generation = writer.generation};
}

/* Gives back the unused tail. A later destructor that makes an ECALL starts another file. */
static void close_file(void *unused)
{
    (void)unused;
    UNNOTICED;
    writer.busy = true;
    keep_order();
    size_t spare = (size_t)((uintptr_t)writer.end - (uintptr_t)writer.next);
    int fd = spare ? open_file(0) : -1;
    if (fd >= 0) {
        if (ftruncate(fd, (off_t)(writer.window_offset + window_bytes() - spare)) == 0)
            session_release(spare);
        close(fd);
    }
    forget_file();
}

bool writer_start(void)
{
    return pthread_key_create(&thread_exit, close_file) == 0 &&
           pthread_atfork(NULL, NULL, forget_file) == 0;
}
