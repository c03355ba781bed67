#include "base/capture.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child's three streams are files in memory, so that neither side can block the other. */
enum { STREAMS = 3 };

static char *contents(Arena *arena, int file)
{
    off_t size = lseek(file, 0, SEEK_END);
    size_t length = size > 0 ? (size_t)size : 0;
    char *text = arena_alloc(arena, length + 1);
    if (pread(file, text, length, 0) < 0)
        text[0] = '\0';
    return text;
}

/* In the C locale, since its messages are read. */
static char *const *tool_environment(Arena *arena)
{
    Strings variables = {0};
    PUSH(arena, variables, "LC_ALL=C");
    for (char **next = environ; *next; next++) {
        if (strncmp(*next, "LC_ALL=", strlen("LC_ALL=")) != 0)
            PUSH(arena, variables, *next);
    }
    PUSH(arena, variables, NULL);
    return (char *const *)variables.items;
}

int memory_file(const void *bytes, size_t length)
{
    int file = memfd_create("kiln", MFD_CLOEXEC);
    if (file < 0 || pwrite(file, bytes, length, 0) == (ssize_t)length)
        return file;
    close(file);
    return -1;
}

int start_process(const char *const *arguments, char *const *environment, const int *files,
                  int count, pid_t *process)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < count; stream++)
        posix_spawn_file_actions_adddup2(&actions, files[stream], stream);
    int cause =
        posix_spawnp(process, arguments[0], &actions, NULL, (char *const *)arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static Error run_with(Arena *arena, const char *package, const char *const *arguments,
                      const int files[STREAMS])
{
    pid_t child = 0;
    int cause = start_process(arguments, tool_environment(arena), files, STREAMS, &child);
    if (cause != 0)
        return failure("cannot run %s (from the package %s): %s", arguments[0], package,
                       strerror(cause));
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (status == 0)
        return success();
    char *said = contents(arena, files[STDERR_FILENO]);
    for (size_t length = strlen(said); length > 0 && said[length - 1] == '\n'; length--)
        said[length - 1] = '\0';
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        return failure("%s was killed, as when the system runs out of memory", arguments[0]);
    return failure("%s failed: %s", arguments[0],
                   WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : said);
}

Error capture_output(Arena *arena, const char *package, const char *const *arguments,
                     const char *input, char **output)
{
    int files[STREAMS] = {memory_file(input, strlen(input)), memory_file("", 0),
                          memory_file("", 0)};
    bool ready = files[STDIN_FILENO] >= 0 && files[STDOUT_FILENO] >= 0 && files[STDERR_FILENO] >= 0;
    Error error = ready ? run_with(arena, package, arguments, files)
                        : failure("cannot run %s: %s", arguments[0], strerror(errno));
    if (!error.failed)
        *output = contents(arena, files[STDOUT_FILENO]);
    for (int stream = 0; stream < STREAMS; stream++) {
        if (files[stream] >= 0)
            close(files[stream]);
    }
    return error;
}
