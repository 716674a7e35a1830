/* Serves the OCALLs of sgx_tstdc.edl. An event is named by an address, and stays set until its
 * thread has waited for it. */
#include <cpuid.h>
#include <pthread.h>
#include <stdlib.h>

#include "enclave.h"

struct event {
    struct event *next;
    const void *name;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct event *set_events;

static struct event **find(const void *name)
{
    struct event **link = &set_events;
    while (*link && (*link)->name != name)
        link = &(*link)->next;
    return link;
}

static int set_event(const void *name)
{
    pthread_mutex_lock(&lock);
    struct event **link = find(name);
    if (!*link && (*link = malloc(sizeof **link)))
        **link = (struct event){.name = name};
    int status = *link ? SGX_SUCCESS : SGX_ERROR_OUT_OF_MEMORY;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return status;
}

static int wait_for_event(const void *name)
{
    pthread_mutex_lock(&lock);
    while (!*find(name))
        pthread_cond_wait(&changed, &lock);
    struct event **link = find(name), *event = *link;
    *link = event->next;
    pthread_mutex_unlock(&lock);
    free(event);
    return SGX_SUCCESS;
}

EXPORTED void sgx_oc_cpuidex(int registers[4], int leaf, int subleaf)
{
    __cpuid_count(leaf, subleaf, registers[0], registers[1], registers[2], registers[3]);
}

EXPORTED int sgx_thread_wait_untrusted_event_ocall(const void *own)
{
    return wait_for_event(own);
}

EXPORTED int sgx_thread_set_untrusted_event_ocall(const void *other)
{
    return set_event(other);
}

EXPORTED int sgx_thread_setwait_untrusted_events_ocall(const void *other, const void *own)
{
    int status = set_event(other);
    return status == SGX_SUCCESS ? wait_for_event(own) : status;
}

EXPORTED int sgx_thread_set_multiple_untrusted_events_ocall(const void **others, size_t count)
{
    int status = SGX_SUCCESS;
    for (size_t i = 0; i < count && status == SGX_SUCCESS; i++)
        status = set_event(others[i]);
    return status;
}
