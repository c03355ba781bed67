#include "database/append.h"

#include "base/text.h"
#include "database/replacement.h"
#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A regular file is opened anew for each record, since a compaction may have replaced it. */
typedef struct {
    const char *path;
    int descriptor; /* of a device or a pipe, else -1 */
} Database;

typedef struct {
    Arena *arena;
    Stream *stream;
    Database database;
    Error refusal;   /* of the first record that the database would not take */
    Strings folders; /* where that record may go, and those after it */
    int folders_tried;
    Database rescue;
    int64_t rescued;
} Job;

static Error append_under_lock(const char *path, const char *line, size_t length)
{
    int reader = database_lock(path, O_CREAT);
    if (reader < 0 && errno == EBUSY)
        return failure("cannot append to %s: no time is left to get its lock", path);
    if (reader < 0)
        return write_failure("append to", path, errno);
    int writer = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    Error error = writer < 0 ? write_failure("append to", path, errno)
                             : append_line(reader, writer, path, line, length);
    if (writer >= 0 && close(writer) != 0 && !error.failed)
        error = write_failure("append to", path, errno);
    close(reader);
    return error;
}

/* Creates the file if need be. */
static Error database_open(const char *path, Database *database)
{
    *database = (Database){path, -1};
    struct stat status;
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode))
        return append_under_lock(path, NULL, 0);
    database->descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    return write_failure("append to", path, database->descriptor < 0 ? errno : 0);
}

static Error database_append(const Database *database, const json_t *record)
{
    size_t length = 0;
    char *line = format_line(record, &length);
    if (!line)
        return failure("cannot write a record as JSON");
    Error error = database->descriptor < 0
                      ? append_under_lock(database->path, line, length)
                      : write_failure("append to", database->path,
                                      write_all(database->descriptor, line, length));
    free(line);
    return error;
}

static Error database_close(const Database *database)
{
    if (database->descriptor >= 0 && close(database->descriptor) != 0)
        return write_failure("append to", database->path, errno);
    return success();
}

/* Makes stdin end after what has arrived, which stops whatever is measuring in vain. */
static void end_input(Arena *arena)
{
    int waiting = 0;
    int ends[2];
    if (ioctl(STDIN_FILENO, FIONREAD, &waiting) != 0 || pipe2(ends, O_NONBLOCK) != 0)
        return;
    fcntl(ends[1], F_SETPIPE_SZ, waiting);
    char *bytes = arena_alloc(arena, (size_t)waiting);
    ssize_t count = waiting > 0 ? read(STDIN_FILENO, bytes, (size_t)waiting) : 0;
    if (count < 0 || write_all(ends[1], bytes, (size_t)count) == 0)
        dup2(ends[0], STDIN_FILENO);
    close(ends[0]);
    close(ends[1]);
}

/* Records that came through a pipe exist nowhere else, so they are saved even without --rescue. */
static void rescue_pipe(Job *job)
{
    struct stat status;
    if (!same_text(job->stream->file, input_name("-")) || fstat(STDIN_FILENO, &status) != 0 ||
        !S_ISFIFO(status.st_mode))
        return;
    PUSH(job->arena, job->folders, variable_or("TMPDIR", "/tmp"));
    end_input(job->arena);
}

/* Names the file in the refusal, if it has anything. */
static void end_rescue(Job *job)
{
    if (!job->rescue.path)
        return;
    Error closing = database_close(&job->rescue);
    if (job->rescued == 0)
        unlink(job->rescue.path);
    else
        job->refusal = failure("%s; the %" PRId64 " records that it did not take are in %s%s",
                               job->refusal.message, job->rescued, job->rescue.path,
                               closing.failed ? ", which may not have been written in full" : "");
    job->rescue.path = NULL;
    job->rescued = 0;
}

/* A folder may be on the very disk that is full, and then the next is tried. */
static Error rescue(Job *job, const json_t *record)
{
    while (!job->rescue.path || database_append(&job->rescue, record).failed) {
        end_rescue(job);
        if (job->folders_tried == job->folders.count)
            return failure("%s; no folder has room for the rest", job->refusal.message);
        char *path = arena_format(job->arena, "%s/kiln-unsaved-XXXXXX.jsonl",
                                  job->folders.items[job->folders_tried++]);
        int descriptor = mkstemps(path, (int)strlen(".jsonl"));
        job->rescue = (Database){descriptor < 0 ? NULL : path, descriptor};
    }
    job->rescued++;
    return success();
}

static Error append_one(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Job *job = context;
    if (!job->refusal.failed)
        job->refusal = database_append(&job->database, record);
    if (job->refusal.failed && job->folders.count == 0)
        rescue_pipe(job);
    return job->refusal.failed && job->folders.count > 0 ? rescue(job, record) : job->refusal;
}

Error append_records(Arena *arena, const Command *command, Stream *stream, const char *path,
                     Strings rescue_folders)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on the size of files is then an error like a full disk */
    Job job = {arena, stream, .folders = rescue_folders};
    job.refusal = database_open(path, &job.database);
    if (job.refusal.failed && job.folders.count == 0)
        return job.refusal;
    if (stream_reads_file(stream, path)) /* it would fill the disk */
        return failure("cannot append %s to itself", path);
    Error error = read_records(command, stream, append_one, &job);
    if (!error.failed || job.rescue.path) {
        end_rescue(&job);
        error = job.refusal;
    }
    Error closing = database_close(&job.database);
    return error.failed ? error : closing;
}
