/* Running another architecture's `kiln-run` under qemu-user. */
#include "base/capture.h"
#include "base/file.h"
#include "base/text.h"
#include "measure/check.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

bool qemu_is_needed(const Target *target)
{
    struct utsname system;
    return !target_is_gpu(target) && uname(&system) == 0 &&
           !same_text(system.machine, target->arch);
}

static Error find_qemu(Arena *arena, const char *arch, const char **path)
{
    static const char *const suffixes[] = {"", "-static"};
    for (int i = 0; i < COUNT(suffixes); i++) {
        char *folders = arena_format(arena, "%s", getenv("PATH") ? getenv("PATH") : "/usr/bin");
        while (folders) {
            const char *folder = strsep(&folders, ":");
            *path = arena_format(arena, "%s/qemu-%s%s", *folder ? folder : ".", arch, suffixes[i]);
            if (access(*path, X_OK) == 0)
                return success();
        }
    }
    return failure("emulating %s needs qemu-%s, from the package qemu-user", arch, arch);
}

static Error find_runner(Arena *arena, const char *arch, const char **path)
{
    *path = variable_or("KILN_RUNNER", NULL);
    if (*path)
        return access(*path, X_OK) == 0 ? success()
                                        : failure("KILN_RUNNER=%s: %s", *path, strerror(errno));
    TRY(file_beside_program(arena, arena_format(arena, "%s/kiln-run", arch), path));
    if (access(*path, X_OK) == 0)
        return success();
    return failure("emulating %s needs a `run` built for it: use `make runner "
                   "CROSS_COMPILE=%s-linux-gnu-`, or name one in KILN_RUNNER",
                   arch, arch);
}

static Error begin_command(Arena *arena, const char *arch, Strings *command)
{
    const char *qemu = NULL;
    const char *runner = NULL;
    TRY(find_qemu(arena, arch, &qemu));
    TRY(find_runner(arena, arch, &runner));
    PUSH(arena, *command, qemu);
    /* The cross compiler's loader must get its own C library, though the system may list another.
     */
    const char *root = arena_format(arena, "/usr/%s-linux-gnu", arch);
    const char *libraries = arena_format(arena, "%s/lib", root);
    if (!getenv("QEMU_LD_PREFIX") && access(libraries, F_OK) == 0) {
        const char *options[] = {"-L", root, "-E",
                                 arena_format(arena, "LD_LIBRARY_PATH=%s", libraries)};
        for (int i = 0; i < COUNT(options); i++)
            PUSH(arena, *command, options[i]);
    }
    PUSH(arena, *command, runner);
    return success();
}

Error can_check_library(const Target *target)
{
    if (!qemu_is_needed(target))
        return target_runs_here(target);
    Arena arena = {0};
    Error error = begin_command(&arena, target->arch, &(Strings){0});
    arena_free(&arena);
    return error;
}

enum { STREAM_COUNT = 3 }; /* stdin, stdout and stderr, as files in memory */

/* The command ends with this process, however that ends. */
static Error run_command(const Strings *command, const int streams[STREAM_COUNT], int *status)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        return failure("cannot start a process: %s", strerror(errno));
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int i = 0; i < STREAM_COUNT; i++)
            dup2(streams[i], i);
        if (getppid() == parent)
            execv(command->items[0], (char *const *)command->items);
        perror(command->items[0]);
        _exit(1);
    }
    while (waitpid(child, status, 0) < 0 && errno == EINTR)
        continue;
    return success();
}

/* What follows `prefix` on the runner's stderr. It has not failed if there is no such line. */
static Error words_after(int log, const char *prefix)
{
    char said[1200] = "";
    const char *line = pread(log, said, sizeof said - 1, 0) > 0 ? strstr(said, prefix) : NULL;
    if (!line)
        return success();
    line += strlen(prefix);
    return failure("%.*s", (int)strcspn(line, "\n"), line);
}

static Error complaint(const Strings *command, int log, int status)
{
    Error said = words_after(log, "kiln run: ");
    said = said.failed ? said : words_after(log, "");
    if (said.failed)
        return failure("under qemu: %s", said.message);
    return failure("%s gave no result: %s", command->items[0],
                   WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "is that a kiln-run?");
}

static Error exchange(const Strings *command, const int streams[STREAM_COUNT], json_t *record)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (streams[i] < 0)
            return failure("cannot make a file in memory: %s", strerror(errno));
    }
    int status = 0;
    TRY(run_command(command, streams, &status));
    lseek(streams[STDOUT_FILENO], 0, SEEK_SET);
    json_t *answer = json_loadfd(streams[STDOUT_FILENO], 0, NULL);
    const char *field = json_object_get(answer, "error") ? "error" : "result";
    json_t *outcome = json_object_get(answer, field);
    bool answered = outcome && json_object_set(record, field, outcome) == 0;
    json_decref(answer);
    return answered ? success() : complaint(command, streams[STDERR_FILENO], status);
}

Error qemu_run_record(Arena *arena, const Target *target, json_t *record, bool check_only,
                      bool hard_data, double timeout, Error *weakness)
{
    Strings command = {0};
    TRY(begin_command(arena, target->arch, &command));
    PUSH(arena, command, "--emulate");
    PUSH(arena, command, check_only ? "--check-only" : "--repeats=1");
    if (hard_data)
        PUSH(arena, command, "--hard-data");
    if (timeout > 0)
        PUSH(arena, command, arena_format(arena, "--timeout=%.17g", timeout));
    PUSH(arena, command, NULL);
    const char *line = arena_format(arena, "%s\n", json_text(arena, record, JSON_COMPACT));
    int streams[STREAM_COUNT] = {memory_file(line, strlen(line)), memory_file("", 0),
                                 memory_file("", 0)};
    Error error = exchange(&command, streams, record);
    *weakness = words_after(
        streams[STDERR_FILENO],
        arena_format(arena, "kiln run: warning: %s: ", record_text(record, "task", "name")));
    for (int i = 0; i < STREAM_COUNT; i++)
        close(streams[i]);
    return error;
}
