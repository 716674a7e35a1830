/* Each thread's events, stored straight into a mapped window of its own file. */
#pragma once

#include "session.h"

#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

struct writer {
    struct event *next;
    struct event *end;
    struct event *window;
    uint64_t window_offset;
    uint32_t generation; /* changes whenever the window is unmapped */
    uint32_t file;       /* 0 until the thread has one */
    uint32_t thread_id;
    uint32_t losses_before_retry;
    enum loss_cause cause;
    volatile bool busy; /* a signal handler that makes an ECALL must not move the window */
};

extern PER_THREAD struct writer writer;

/* How to find a call's event again when it returns. */
struct ticket {
    struct event *event; /* NULL when the call was not recorded */
    uint64_t offset;
    uint32_t generation;
    uint32_t file;
};

bool writer_start(void);
bool writer_advance(void);
void writer_finish_unmapped(const struct ticket *ticket, uint8_t route, uint16_t status,
                            uint64_t end_ticks);

static inline void keep_order(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

/* A kill may come between any two stores, so the one that gives the others meaning is last. */
static inline struct ticket writer_begin(struct event call)
{
    struct ticket ticket = {0};
    if (writer.busy) {
        session_count_loss(LOSS_SIGNAL_HANDLER, 1);
        return ticket;
    }
    writer.busy = true;
    keep_order();
    if (writer.next != writer.end || writer_advance()) {
        struct event *event = writer.next++;
        uint64_t offset = writer.window_offset + (uint64_t)(event - writer.window) * sizeof *event;
        ticket = (struct ticket){event, offset, writer.generation, writer.file};
        uint8_t kind = call.kind;
        call.kind = EVENT_NONE;
        *event = call;
        keep_order(); /* any page fault is taken before the clock starts */
        event->start_ticks = ticks();
        keep_order();
        event->kind = kind;
    }
    keep_order();
    writer.busy = false;
    return ticket;
}

static inline void writer_finish(const struct ticket *ticket, uint8_t route, uint16_t status)
{
    if (!ticket->event)
        return;
    uint64_t end_ticks = ticks();
    writer.busy = true;
    keep_order();
    if (ticket->generation == writer.generation) {
        ticket->event->route = route;
        ticket->event->status = status;
        keep_order();
        ticket->event->end_ticks = end_ticks;
    } else {
        writer_finish_unmapped(ticket, route, status, end_ticks);
    }
    keep_order();
    writer.busy = false;
}
