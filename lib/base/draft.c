#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Of a name, a draft's own takes only so much, to stay within NAME_MAX. */
enum { MOST_LINKS = 40, NAME_KEPT = 220 };

int write_all(int descriptor, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, length - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

bool is_file_at(int descriptor, const char *path)
{
    struct stat own;
    struct stat named;
    return fstat(descriptor, &own) == 0 && stat(path, &named) == 0 && own.st_dev == named.st_dev &&
           own.st_ino == named.st_ino;
}

static int folder_length(const char *path)
{
    return (int)(basename(path) - path);
}

/* N, if the link is /proc/self/fd/N; else -1. Renaming over the file that it leads to would leave
 * the shell that opened it with the old one. */
static int own_descriptor(const char *link)
{
    char *end = NULL;
    int number = (int)strtol(basename(link), &end, 10);
    return *end == '\0' && is_file_at(number, link) ? number : -1;
}

/* Not realpath, since the last link may dangle. Returns as own_descriptor does. */
static int follow_links(Arena *arena, const char **path)
{
    for (int links = 0; links < MOST_LINKS; links++) {
        char text[PATH_MAX + 1] = "";
        if (readlink(*path, text, PATH_MAX) < 0)
            break;
        int own = own_descriptor(*path);
        if (own >= 0)
            return own;
        *path = arena_format(arena, "%.*s%s", *text == '/' ? 0 : folder_length(*path), *path, text);
    }
    return -1;
}

const char *locked_draft_path(Arena *arena, const char *path)
{
    follow_links(arena, &path);
    return arena_format(arena, "%.*s.%s.new", folder_length(path), path, basename(path));
}

/* Not mkstemp, whose files ignore the umask. */
static int create_temporary(Arena *arena, mode_t mode, bool locked, Draft *draft)
{
    const char *target = draft->target;
    for (int attempt = 0;; attempt++) {
        const char *temporary =
            locked ? locked_draft_path(arena, target)
                   : arena_format(arena, "%.*s.%d-%d.tmp", folder_length(target) + NAME_KEPT,
                                  target, (int)getpid(), attempt);
        if (locked)
            unlink(temporary);
        draft->descriptor =
            open(temporary, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (draft->descriptor >= 0) {
            draft->temporary = temporary;
            return 0;
        }
        if (locked || errno != EEXIST)
            return errno;
    }
}

/* Only root can give a file away, so another user's file keeps at most its group. */
static int copy_permissions(Arena *arena, const struct stat *old, const Draft *draft)
{
    static const char acl_name[] = "system.posix_acl_access";
    bool same_group = fchown(draft->descriptor, (uid_t)-1, old->st_gid) == 0;
    bool same_owner = fchown(draft->descriptor, old->st_uid, (gid_t)-1) == 0;
    char *acl = arena_alloc(arena, XATTR_SIZE_MAX);
    ssize_t length = getxattr(draft->target, acl_name, acl, XATTR_SIZE_MAX);
    if (length <= 0) /* the folder's default may have given it one */
        fremovexattr(draft->descriptor, acl_name);
    else if (fsetxattr(draft->descriptor, acl_name, acl, (size_t)length, 0) != 0)
        return errno;
    /* A file system without modes refuses this, and then there is nothing to keep. */
    fchmod(draft->descriptor, old->st_mode & (same_owner && same_group ? ALLPERMS : ACCESSPERMS));
    return 0;
}

int draft_open(Arena *arena, const char *path, mode_t mode, bool locked, Draft *draft)
{
    *draft = (Draft){.descriptor = -1, .target = path};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT) /* a loop of links, or one that Linux will not follow */
        return errno;
    int own = follow_links(arena, &draft->target);
    if (own >= 0 || (exists && !S_ISREG(old.st_mode))) {
        draft->descriptor =
            own >= 0 ? fcntl(own, F_DUPFD_CLOEXEC, 0) : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return draft->descriptor < 0 ? errno : 0;
    }
    int problem = create_temporary(arena, exists ? 0600 : mode, locked, draft);
    return problem == 0 && exists ? copy_permissions(arena, &old, draft) : problem;
}

int draft_commit(Draft *draft)
{
    if (draft->temporary && rename(draft->temporary, draft->target) != 0)
        return errno;
    draft->temporary = NULL;
    return 0;
}

void draft_close(Draft *draft)
{
    if (draft->descriptor >= 0)
        close(draft->descriptor);
    if (draft->temporary)
        unlink(draft->temporary);
}

static int write_draft(Arena *arena, const NewFile *file, Draft *draft)
{
    int problem = draft_open(arena, file->path, file->executable ? 0777 : 0666, false, draft);
    if (problem == 0)
        problem = write_all(draft->descriptor, file->bytes, file->length);
    /* Only where a crash could cost an older file is the disk worth waiting for. */
    if (problem == 0 && draft->temporary && access(draft->target, F_OK) == 0 &&
        fsync(draft->descriptor) != 0 && errno != EINVAL)
        problem = errno;
    if (problem)
        return problem;
    problem = close(draft->descriptor) == 0 ? 0 : errno;
    draft->descriptor = -1;
    return problem;
}

Error files_write(const NewFile *files, int count)
{
    /* A limit on the size of files, or a reader that leaves, is then an error like a full disk. */
    sighandler_t on_size = signal(SIGXFSZ, SIG_IGN);
    sighandler_t on_pipe = signal(SIGPIPE, SIG_IGN);
    SCOPED_ARENA(arena);
    Draft *drafts = NEW_ARRAY(&arena, Draft, count);
    const char *path = NULL;
    int problem = 0;
    int opened = 0;
    for (; opened < count && problem == 0; opened++) {
        path = files[opened].path;
        problem = write_draft(&arena, &files[opened], &drafts[opened]);
    }
    for (int i = 0; i < opened; i++) {
        if (problem == 0) {
            path = files[i].path;
            problem = draft_commit(&drafts[i]);
        }
        draft_close(&drafts[i]);
    }
    (void)signal(SIGXFSZ, on_size);
    (void)signal(SIGPIPE, on_pipe);
    return problem ? failure("cannot write %s: %s", path, strerror(problem)) : success();
}
