/* Two bytes of one file, under fcntl's locks: those belong to a process, so a forked child never
 * holds them and they go when it dies. Everyone passes a turnstile before taking the lock itself,
 * and holds it while waiting, so a stream of sharers cannot keep a timer out, nor the reverse. */
#include "base/lock.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BYTE_TURNSTILE, BYTE_LOCK, WHOLE_FILE };

/* In milliseconds. A holder that is running gets as long as a race takes, however late it is. */
enum { TICK = 250, SILENCE = 1000, GRACE = 3000 };

typedef struct {
    int file;
    const char *path;
    int byte; /* or WHOLE_FILE, for flock's lock */
    short type;
    int64_t began;
    char subject[512]; /* the lock and who holds it */
} Wait;

static int lock_file = -1;
static enum { REQUIRED, OPTIONAL, FORGONE } need;

static const char *lock_path(void)
{
    /* Not under $TMPDIR, which differs between users. */
    return variable_or("KILN_LOCK", "/tmp/kiln.lock");
}

/* In a sticky folder O_CREAT is refused on another user's file, so it is tried only second. */
static int open_for_everyone(const char *path)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file >= 0 || errno != ENOENT)
        return file;
    mode_t mask = umask(0);
    file = open(path, O_RDWR | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    umask(mask);
    return file < 0 && errno == EEXIST ? open(path, O_RDWR | O_CLOEXEC) : file;
}

static int64_t milliseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (now.tv_sec * 1000) + (now.tv_nsec / 1000000);
}

/* The start of a file as one printable line, which is empty if it cannot be read. */
static const char *first_words(Arena *arena, const char *path)
{
    char text[200];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, sizeof text);
    if (file >= 0)
        close(file);
    for (ssize_t index = 0; index < length; index++)
        text[index] = iscntrl((unsigned char)text[index]) ? ' ' : text[index];
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return arena_string(arena, text, length > 0 ? (size_t)length : 0);
}

static bool is_stopped(Arena *arena, int process)
{
    const char *name_end =
        strrchr(first_words(arena, arena_format(arena, "/proc/%d/stat", process)), ')');
    return name_end && strncasecmp(name_end, ") T", 3) == 0;
}

/* Holders are 0 or less where they are not known, as in another container. */
static int byte_holder(int byte)
{
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(lock_file, F_GETLK, &range) == 0 && range.l_type != F_UNLCK ? range.l_pid : 0;
}

/* From a line like "1: FLOCK  ADVISORY  WRITE 1234 08:01:5678 0 EOF". Only the inode is compared,
 * since on btrfs and overlayfs the device there is not stat's. */
static int file_holder(Arena *arena, int file)
{
    struct stat status;
    FILE *locks = fstat(file, &status) == 0 ? fopen("/proc/locks", "re") : NULL;
    if (!locks)
        return 0;
    const char *inode = arena_format(arena, ":%ju ", (uintmax_t)status.st_ino);
    char line[200];
    char holder[16] = "";
    while (!*holder && fgets(line, sizeof line, locks)) {
        if (strstr(line, inode))
            sscanf(line, "%*s FLOCK %*s %*s %15s", holder);
    }
    fclose(locks);
    return (int)strtol(holder, NULL, 10);
}

/* Whoever is in the turnstile is only waiting too, unless it was stopped there. */
static int find_holder(Arena *arena, const Wait *wait)
{
    if (wait->byte == WHOLE_FILE)
        return file_holder(arena, wait->file);
    int ahead = byte_holder(BYTE_TURNSTILE);
    int holder = byte_holder(BYTE_LOCK);
    return holder == 0 || (is_stopped(arena, ahead) && !is_stopped(arena, holder)) ? ahead : holder;
}

static void describe_wait(Arena *arena, Wait *wait, int holder, bool stopped)
{
    const char *command = first_words(arena, arena_format(arena, "/proc/%d/cmdline", holder));
    const char *folder_end = memrchr(command, '/', strcspn(command, " "));
    const char *who = *command ? arena_format(arena, "process %d (%.80s)", holder,
                                              folder_end ? folder_end + 1 : command)
                               : "a process that cannot be seen from here";
    snprintf(wait->subject, sizeof wait->subject, "the lock %s%.300s, held by %s%s",
             wait->byte == WHOLE_FILE ? "on " : "", wait->path, who,
             stopped ? ", which is stopped" : "");
}

static const char *command_name(void)
{
    const char *name = program_invocation_short_name;
    return strncmp(name, "kiln-", 5) == 0 ? name + 5 : name;
}

/* Once for each kind of lock, and again for a holder that is stopped, since that needs the user. */
static void announce(Arena *arena, const Wait *wait, const char *folder, int stopped_holder)
{
    static int said[2] = {-1, -1};
    int kind = wait->byte == WHOLE_FILE;
    if (said[kind] == stopped_holder || (said[kind] > 0 && stopped_holder == 0))
        return;
    said[kind] = stopped_holder;
    if (folder &&
        mkdir(arena_format(arena, "%s/said.%d.%d", folder, kind, stopped_holder), 0700) != 0 &&
        errno == EEXIST)
        return;
    fprintf(stderr, "kiln %s: waiting for %s\n", command_name(), wait->subject);
}

static bool gives_up(Arena *arena, const Wait *wait, const char *folder, bool hopeless)
{
    const char *until = first_words(arena, arena_format(arena, "%s/until", folder));
    const char *path = arena_format(arena, "%s/gave-up", folder);
    if (!*until || milliseconds(CLOCK_REALTIME) < strtoll(until, NULL, 10) ||
        (!hopeless && access(path, F_OK) != 0))
        return false;
    FILE *note = need == REQUIRED ? fopen(path, "we") : NULL;
    if (note) {
        fputs(wait->subject, note);
        fclose(note);
    }
    return true;
}

static bool goes_on(Wait *wait)
{
    SCOPED_ARENA(arena);
    const char *folder = getenv("KILN_WAITS");
    int64_t waited = milliseconds(CLOCK_MONOTONIC) - wait->began;
    int holder = find_holder(&arena, wait);
    bool stopped = is_stopped(&arena, holder);
    describe_wait(&arena, wait, holder, stopped);
    if (stopped || waited >= SILENCE)
        announce(&arena, wait, folder, stopped ? holder : 0);
    return !folder || !gives_up(&arena, wait, folder, stopped || waited >= GRACE);
}

/* Returns 0 or an errno. */
static int request(const Wait *wait, bool blocking)
{
    struct flock range = {
        .l_type = wait->type, .l_whence = SEEK_SET, .l_start = wait->byte, .l_len = 1};
    int status = wait->byte == WHOLE_FILE
                     ? flock(wait->file,
                             (wait->type == F_RDLCK ? LOCK_SH : LOCK_EX) | (blocking ? 0 : LOCK_NB))
                     : fcntl(wait->file, blocking ? F_SETLKW : F_SETLK, &range);
    return status == 0 ? 0 : errno;
}

static void wake(int number)
{
    (void)number;
}

/* It blocks, so that the lock changes hands at once, and a timer interrupts it. SIGALRM is taken by
 * the deadline of `run`. Returns 0 or an errno, which is EBUSY on giving up. */
static int take(Wait *wait)
{
    int problem = request(wait, false);
    if (problem != EAGAIN && problem != EACCES && problem != EINTR)
        return problem;
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
    struct timespec tick = {.tv_nsec = TICK * 1000000L};
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = wake}, NULL);
    bool ticking = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    if (ticking)
        timer_settime(timer, 0, &(struct itimerspec){tick, tick}, NULL);
    do
        problem = request(wait, true);
    while (problem == EINTR && goes_on(wait));
    if (ticking)
        timer_delete(timer);
    return problem == EINTR ? EBUSY : problem;
}

static void release(int byte)
{
    request(&(Wait){.file = lock_file, .byte = byte, .type = F_UNLCK}, false);
}

void machine_lock_make_optional(void)
{
    need = OPTIONAL;
}

Error machine_lock(LockMode mode)
{
    if (need == FORGONE)
        return success();
    if (lock_file < 0)
        lock_file = open_for_everyone(lock_path());
    if (lock_file < 0)
        return failure("cannot open the lock %s: %s; set KILN_LOCK to a file that you can write",
                       lock_path(), strerror(errno));
    Wait wait = {lock_file, lock_path(), BYTE_TURNSTILE, F_WRLCK, milliseconds(CLOCK_MONOTONIC),
                 ""};
    int problem = take(&wait);
    wait.byte = BYTE_LOCK;
    wait.type = mode == LOCK_TO_TIME ? F_WRLCK : F_RDLCK;
    problem = problem ? problem : take(&wait);
    release(BYTE_TURNSTILE);
    if (problem == EBUSY && need == OPTIONAL) {
        fprintf(stderr, "kiln %s: no time is left, so going on without %s\n", command_name(),
                wait.subject);
        need = FORGONE;
        return success();
    }
    if (problem == EBUSY)
        return failure("no time is left to get the lock %s", lock_path());
    return problem ? failure("cannot lock %s: %s", lock_path(), strerror(problem)) : success();
}

void machine_unlock(void)
{
    if (lock_file >= 0)
        release(BYTE_LOCK);
}

int file_lock(int descriptor, const char *path, bool shared)
{
    return take(&(Wait){descriptor, path, WHOLE_FILE, shared ? F_RDLCK : F_WRLCK,
                        milliseconds(CLOCK_MONOTONIC), ""});
}
