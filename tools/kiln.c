/* Finds kiln-NAME and runs it, as git does. */
#include "base/options.h"
#include "base/spelling.h"
#include "base/text.h"
#include "base/version.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* In the order of the pipe. A command that is not here is listed without a summary. */
static const struct {
    const char *name, *summary;
} summaries[] = {
    {"tune", "search for a workload's fastest kernel, and export it"},
    {"task", "turn a workload into a task record"},
    {"sample", "draw candidate schedules for each task"},
    {"mutate", "draw neighbours of candidates"},
    {"postproc", "finish candidates, and drop those that are not valid"},
    {"build", "compile candidates"},
    {"run", "check and time built candidates"},
    {"append", "add records to a database safely"},
    {"rank", "put each task's best records first"},
    {"features", "add the vectors that a cost model sees"},
    {"train", "fit a cost model to measured records"},
    {"show", "print a record's loops, schedule or code"},
    {"report", "print the tuning table of databases"},
    {"export", "write each task's best kernel as a C header and libraries"},
};

/* Cuts the last part off an absolute path. */
static char *parent_of(Arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return arena_string(arena, path, slash ? (size_t)(slash - path) : 0);
}

static const char *own_folder(Arena *arena, const char *invoked_as)
{
    char path[PATH_MAX];
    if (realpath("/proc/self/exe", path) || realpath(invoked_as, path))
        return parent_of(arena, path);
    return NULL;
}

/* Where commands are looked for, in order. */
static Strings search_folders(Arena *arena, const char *exec_path)
{
    Strings folders = {0};
    PUSH(arena, folders, exec_path);
    const char *path = getenv("PATH");
    while (path && *path) {
        size_t length = strcspn(path, ":");
        if (length > 0)
            PUSH(arena, folders, arena_string(arena, path, length));
        path += length + (path[length] == ':');
    }
    return folders;
}

static bool contains(const Strings *names, const char *name)
{
    for (int index = 0; index < names->count; index++)
        if (same_text(names->items[index], name))
            return true;
    return false;
}

static void add_commands(Arena *arena, const char *folder, Strings *names)
{
    struct dirent **files = NULL;
    int count = scandir(folder, &files, NULL, alphasort);
    for (int index = 0; index < count; index++) {
        const char *file = files[index]->d_name;
        size_t prefix = strlen("kiln-");
        if (strncmp(file, "kiln-", prefix) == 0 && !contains(names, file + prefix) &&
            access(arena_format(arena, "%s/%s", folder, file), X_OK) == 0)
            PUSH(arena, *names, arena_format(arena, "%s", file + prefix));
        free(files[index]);
    }
    free((void *)files);
}

static Strings list_commands(Arena *arena, const Strings *folders)
{
    Strings names = {0};
    for (int index = 0; index < folders->count; index++)
        add_commands(arena, folders->items[index], &names);
    return names;
}

static void print_help(Arena *arena, const Strings *folders, FILE *out)
{
    fputs("usage: kiln COMMAND [ARGUMENT...]\n"
          "       kiln --help | --version | --exec-path\n\n"
          "kiln tunes a tensor computation into a fast kernel. Its commands pass JSON lines.\n\n",
          out);
    Strings found = list_commands(arena, folders);
    Strings described = {0};
    for (int index = 0; index < COUNT(summaries); index++) {
        PUSH(arena, described, summaries[index].name);
        if (contains(&found, summaries[index].name))
            fprintf(out, "  %-9s %s\n", summaries[index].name, summaries[index].summary);
    }
    for (int index = 0; index < found.count; index++)
        if (!contains(&described, found.items[index]))
            fprintf(out, "  %s\n", found.items[index]);
    fputs("\n'kiln help COMMAND' describes one.\n\n"
          "example:\n  kiln tune matmul.kiln -D M=1024 --time 60 --db db.jsonl -o out/\n",
          out);
}

static int unknown_command(Arena *arena, const Strings *folders, const char *typed)
{
    Strings names = list_commands(arena, folders);
    PUSH(arena, names, "--help");
    PUSH(arena, names, "--version");
    PUSH(arena, names, "--exec-path");
    const char *meant = nearest_name(typed, &names);
    fprintf(stderr, "kiln: unknown %s '%s'", typed[0] == '-' ? "option" : "command", typed);
    if (meant)
        fprintf(stderr, "; did you mean '%s'?", meant);
    fputs("\nTry 'kiln --help'.\n", stderr);
    return EXIT_USAGE;
}

/* Returns only if the command could not be started. */
static int run_command(Arena *arena, const Strings *folders, char **arguments)
{
    const char *name = arguments[0];
    for (int index = 0; index < folders->count && !strchr(name, '/'); index++) {
        char *path = arena_format(arena, "%s/kiln-%s", folders->items[index], name);
        if (access(path, X_OK) != 0)
            continue;
        arguments[0] = path;
        execv(path, arguments);
        fprintf(stderr, "kiln: cannot run %s: %s\n", path, strerror(errno));
        return EXIT_FAILURE;
    }
    return unknown_command(arena, folders, name);
}

/* `kiln --nearest TYPED OPTION...` lets shell commands suggest options as the others do. */
static int print_nearest(Arena *arena, int count, char **words)
{
    Strings options = {0};
    for (int index = 1; index < count; index++)
        PUSH(arena, options, words[index]);
    const char *meant = nearest_option(arena, words[0], &options);
    return meant && puts(meant) >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int dispatch(Arena *arena, int argc, char **argv)
{
    const char *bin = own_folder(arena, argv[0]);
    if (!bin) {
        fprintf(stderr, "kiln: cannot find where it is installed: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    const char *chosen = getenv("KILN_EXEC_PATH");
    const char *exec_path = chosen && *chosen
                                ? arena_format(arena, "%s", chosen)
                                : arena_format(arena, "%s/libexec/kiln", parent_of(arena, bin));
    Strings folders = search_folders(arena, exec_path);
    if (argc < 2) {
        print_help(arena, &folders, stderr);
        return EXIT_USAGE;
    }
    /* A pipeline's `kiln` must be this one, whether or not the user has it on PATH. */
    const char *path = getenv("PATH");
    setenv("PATH", arena_format(arena, "%s:%s", bin, path ? path : "/usr/bin:/bin"), 1);

    const char *first = argv[1];
    if (same_text(first, "--nearest") && argc > 2)
        return print_nearest(arena, argc - 2, argv + 2);
    bool wants_help =
        same_text(first, "help") || same_text(first, "--help") || same_text(first, "-h");
    if (wants_help && argc > 2)
        return run_command(arena, &folders, (char *[]){argv[2], "--help", NULL});
    if (wants_help)
        print_help(arena, &folders, stdout);
    else if (same_text(first, "--version") || same_text(first, "version"))
        puts("kiln " KILN_VERSION);
    else if (same_text(first, "--exec-path"))
        puts(exec_path);
    else
        return run_command(arena, &folders, argv + 1);
    return exit_status(&(Command){.name = first}, success());
}

int main(int argc, char **argv)
{
    Arena arena = {0};
    int status = dispatch(&arena, argc, argv);
    arena_free(&arena);
    return status;
}
