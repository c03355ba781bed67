#include "artifact/worker.h"

#include "base/shortage.h"
#include "lower/lower.h"
#include "target/host.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child's exit status when it ran out of memory. */
enum { EXIT_NO_MEMORY = 75 };

/* A request is followed by JSON, and a reply by an object or the message of a fault. */
typedef struct {
    size_t length;
    int32_t failed, kind;
} Heading;

static bool transfer(int socket, bool sending, void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        char *rest = (char *)bytes + done;
        ssize_t count = sending ? send(socket, rest, length - done, MSG_NOSIGNAL)
                                : recv(socket, rest, length - done, 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool send_message(int socket, Heading heading, const char *body)
{
    return transfer(socket, true, &heading, sizeof heading) &&
           transfer(socket, true, (char *)body, heading.length);
}

/* The body, with a NUL after it, or NULL if the other side is gone. */
static char *receive_message(Arena *arena, int socket, Heading *heading)
{
    if (!transfer(socket, false, heading, sizeof *heading))
        return NULL;
    char *body = arena_alloc(arena, heading->length + 1);
    return transfer(socket, false, body, heading->length) ? body : NULL;
}

static Error compile_request(Arena *arena, const json_t *request, FaultKind *kind, Code *object)
{
    const Task *task = NULL;
    Strings steps = {0};
    Program *program = NULL;
    *kind = FAULT_INVALID_SCHEDULE;
    TRY(task_from_record(request, &task));
    TRY(record_steps(arena, request, &steps));
    TRY(lower_steps(arena, task, &steps, &program));
    CodeForm form = (CodeForm)json_integer_value(json_object_get(request, "form"));
    *kind = target_is_gpu(&task->target) && form != CODE_EMULATION ? FAULT_COMPILE_DEVICE
                                                                   : FAULT_COMPILE;
    const char *name = json_string_value(json_object_get(request, "name"));
    return compile_program(arena, task, program, name, form, object);
}

static void leave_if_out_of_memory(void)
{
    if (memory_ran_out())
        _exit(EXIT_NO_MEMORY);
}

/* LLVM aborts when an allocation fails. */
static void note_crash(int number, siginfo_t *information, void *context)
{
    (void)context;
    if (stack_ran_out(information))
        _exit(EXIT_NO_MEMORY);
    leave_if_out_of_memory();
    (void)raise(number);
}

static bool serve_one(Arena *arena, int socket)
{
    Heading heading;
    const char *text = receive_message(arena, socket, &heading);
    if (!text)
        return false;
    errno = 0;
    json_t *request = json_loadb(text, heading.length, JSON_ALLOW_NUL, NULL);
    FaultKind kind = FAULT_UNKNOWN;
    Code object = {0};
    Error fault = compile_request(arena, request, &kind, &object);
    json_decref(request);
    if (!fault.failed)
        return send_message(socket, (Heading){.length = object.length}, object.bytes);
    leave_if_out_of_memory();
    return send_message(socket, (Heading){strlen(fault.message), true, kind}, fault.message);
}

/* Keeps none of the parent's files: an open pipe or lock would outlast the parent's use of it. */
static _Noreturn void serve(pid_t parent, int socket, int log)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    become_expendable(note_crash, leave_if_out_of_memory);
    if (dup2(socket, STDIN_FILENO) < 0 || dup2(log, STDOUT_FILENO) < 0 ||
        dup2(log, STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    closefrom(STDERR_FILENO + 1);
    Arena arena = {0};
    while (serve_one(&arena, STDIN_FILENO))
        arena_free(&arena);
    _exit(EXIT_SUCCESS);
}

static Error start(Worker *worker)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return failure("cannot start the compiler: %s", strerror(errno));
    int log = memfd_create("kiln-compiler", MFD_CLOEXEC);
    int64_t kills = host_memory_kills();
    pid_t parent = getpid();
    pid_t child = log < 0 ? -1 : fork();
    if (child == 0)
        serve(parent, ends[1], log);
    int cause = errno;
    close(ends[1]);
    if (child > 0) {
        *worker = (Worker){.process = child, .socket = ends[0], .log = log, .memory_kills = kills};
        return success();
    }
    close(ends[0]);
    if (log >= 0)
        close(log);
    return failure("cannot start the compiler: %s", strerror(cause));
}

/* Returns how the child ended, as from waitpid. One that is already dying keeps its own cause. */
static int end_child(Worker *worker)
{
    int status = 0;
    kill(worker->process, SIGKILL);
    while (waitpid(worker->process, &status, 0) < 0 && errno == EINTR) {
    }
    close(worker->socket);
    close(worker->log);
    *worker = (Worker){0};
    return status;
}

void worker_stop(Worker *worker)
{
    if (worker->process > 0)
        end_child(worker);
}

/* Counts in short slices, so that time spent suspended (Ctrl-Z) is not held against a candidate. */
static bool readable_within(int socket, double seconds)
{
    const double slice = 0.1;
    struct pollfd watched = {.fd = socket, .events = POLLIN};
    do {
        struct timespec limit = {.tv_nsec = (long)(fmin(seconds, slice) * 1e9)};
        if (ppoll(&watched, 1, &limit, NULL) > 0)
            return true;
        seconds -= slice;
    } while (seconds > 0);
    return false;
}

static Error out_of_memory(void)
{
    return failure("the compiler ran " SHORTAGE_WORDS " %s", host_memory_limit());
}

static Error explain_death(Worker *worker, off_t log_start, Error *fault)
{
    char said[512] = "";
    ssize_t length = pread(worker->log, said, sizeof said - 1, log_start);
    while (length > 0 && said[length - 1] == '\n')
        said[--length] = '\0';
    const char *separator = length > 0 ? ": " : "";
    bool memory_killed = host_memory_kills() > worker->memory_kills;
    int status = end_child(worker);
    if (WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL && memory_killed
                            : WEXITSTATUS(status) == EXIT_NO_MEMORY)
        return out_of_memory();
    *fault =
        WIFSIGNALED(status)
            ? failure("the compiler died (%s)%s%s", strsignal(WTERMSIG(status)), separator, said)
            : failure("the compiler exited with %d%s%s", WEXITSTATUS(status), separator, said);
    return success();
}

static Error exchange(Worker *worker, Arena *arena, const char *request, double seconds,
                      Compiled *compiled)
{
    off_t log_start = lseek(worker->log, 0, SEEK_CUR);
    bool sent = send_message(worker->socket, (Heading){.length = strlen(request)}, request);
    if (sent && !readable_within(worker->socket, seconds)) {
        bool stalled = host_memory_is_full();
        worker_stop(worker);
        *compiled = (Compiled){failure("building took more than %g s", seconds),
                               .kind = FAULT_BUILD_TIMEOUT};
        return stalled ? out_of_memory() : success();
    }
    Heading heading;
    const char *reply = sent ? receive_message(arena, worker->socket, &heading) : NULL;
    *compiled = (Compiled){.kind = FAULT_COMPILE};
    if (!reply)
        return explain_death(worker, log_start, &compiled->fault);
    if (heading.failed)
        *compiled = (Compiled){failure("%s", reply), .kind = (FaultKind)heading.kind};
    else
        compiled->object = (Code){reply, heading.length};
    return success();
}

Error worker_compile(Worker *worker, Arena *arena, const json_t *record, const char *name,
                     CodeForm form, double seconds, Compiled *compiled)
{
    /* An idle child says nothing, so this one was killed, through no fault of the candidate's. */
    if (worker->process > 0 && readable_within(worker->socket, 0))
        worker_stop(worker);
    if (worker->process == 0)
        TRY(start(worker));
    json_t *request = json_pack("{s:s, s:i, s:O, s:{s:O}}", "name", name, "form", form, "task",
                                json_object_get(record, "task"), "schedule", "steps",
                                json_object_get(json_object_get(record, "schedule"), "steps"));
    char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!text)
        return failure("cannot compile a record without a task and steps");
    Error error = exchange(worker, arena, text, seconds, compiled);
    free(text);
    return error;
}
