#include "journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "session.h"

/* The journal stands outside the size cap, so that calls can be named when that is reached. */
#define JOURNAL_LIMIT_BYTES (256u << 20)

/* Paths are bytes: each one outside plain ASCII becomes the code point of its value. */
static void put_string(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            fprintf(stream, "\\u%04x", *c);
        else
            fputc(*c, stream);
    }
    fputc('"', stream);
}

void note_begin(struct note *note, const char *kind)
{
    *note = (struct note){0};
    note->stream = open_memstream(&note->text, &note->size);
    /* The newline leads, so that a line cut short by a full disk spoils no other. */
    if (note->stream)
        fprintf(note->stream, "\n{\"kind\":\"%s\"", kind);
    note_number(note, "pid", (uint64_t)getpid());
    note_number(note, "ticks", ticks());
}

void note_number(struct note *note, const char *key, uint64_t value)
{
    if (note->stream)
        fprintf(note->stream, ",\"%s\":%" PRIu64, key, value);
}

void note_text(struct note *note, const char *key, const char *value)
{
    if (!note->stream)
        return;
    fprintf(note->stream, ",\"%s\":", key);
    put_string(note->stream, value);
}

struct search {
    uintptr_t address;
    uintptr_t bias;
    const char *file;
};

static int find_module(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            search->address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            search->bias = module->dlpi_addr;
            search->file = module->dlpi_name[0] ? module->dlpi_name : "/proc/self/exe";
            return 1;
        }
    }
    return 0;
}

void note_addresses(struct note *note, const char *key, const void *const *addresses, size_t count)
{
    if (!note->stream)
        return;
    fprintf(note->stream, ",\"%s\":[", key);
    for (size_t i = 0; i < count; i++) {
        struct search search = {.address = (uintptr_t)addresses[i]};
        char *file = dl_iterate_phdr(find_module, &search) ? realpath(search.file, NULL) : NULL;
        fputs(i ? ",[" : "[", note->stream);
        put_string(note->stream, file ? file : "");
        fprintf(note->stream, ",%" PRIuPTR "]", file ? search.address - search.bias : 0);
        free(file);
    }
    fputc(']', note->stream);
}

static enum loss_cause append(const char *text, size_t size)
{
    int fd = session_open("journal", O_WRONLY | O_APPEND);
    if (fd < 0)
        return LOSS_FILE_ACCESS;
    struct stat file = {0};
    enum loss_cause cause = LOSS_DISK_FULL;
    if (fstat(fd, &file) == 0 && file.st_size > JOURNAL_LIMIT_BYTES)
        cause = LOSS_LIMIT;
    else if (session_may_write((uint64_t)file.st_size + size) &&
             write(fd, text, size) == (ssize_t)size)
        cause = 0;
    close(fd);
    return cause;
}

void note_end(struct note *note)
{
    enum loss_cause cause = LOSS_LIMIT;
    if (note->stream) {
        fputc('}', note->stream);
        if (fclose(note->stream) == 0)
            cause = append(note->text, note->size);
    }
    free(note->text);
    if (cause)
        session_count_loss(cause, 0);
}
