/* Finds kiln-NAME and runs it, as git does. */
#include "base/capture.h"
#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "base/version.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* In the order of the pipe. A command that is not here is asked for its own summary. */
static const struct {
    const char *name, *summary;
} summaries[] = {
    {"tune", "search for the fastest kernel of a workload or a network, and export it"},
    {"task", "turn a workload into a task record"},
    {"extract", "turn an ONNX network into task records"},
    {"sample", "draw candidate schedules for each task"},
    {"mutate", "draw neighbours of candidates"},
    {"postproc", "finish candidates, and drop those that are not valid"},
    {"build", "compile candidates"},
    {"run", "check and time built candidates"},
    {"append", "add records to a database safely"},
    {"rank", "put each task's best records first"},
    {"features", "add the vectors that a cost model sees"},
    {"train", "fit a cost model to measured records"},
    {"pool", "order scored candidates as a search takes them"},
    {"round", "share a search's budget among rounds, tasks and races"},
    {"show", "print a record's loops, schedule or code"},
    {"report", "print the tuning table of databases"},
    {"export", "write each task's best kernel as a C header and libraries"},
    {"compile", "write an ONNX network as a C header, libraries and a weights file"},
    {"assemble", "the same, from a record for each of its tasks"},
    {"lookup", "find the record to use for each task"},
    {"import", "turn TVM's logs into records"},
    {"convert", "write records as a log that TVM's Ansor reads"},
    {"batch", "tune a file of tasks, doing only what earlier calls left undone"},
    {"ledger", "print what is left of a task's budget, for batch"},
    {"slurm", "tune a file of tasks as a Slurm job array"},
    {"remote", "check and time built candidates on other machines"},
    {"embed", "put into built records what another machine needs to run them"},
    {"doctor", "check this machine's target, tools and timing noise"},
};

/* Other names of pages in docs/: those of the formats' man pages. */
static const struct {
    const char *name, *page;
} aliases[] = {
    {"workload", "language"},
    {"template", "templates"},
    {"schedule", "schedules"},
    {"record", "records"},
};

enum { LONGEST_PAGE = 1 << 20, LINE_WIDTH = 80 };

typedef struct {
    Strings folders; /* where commands are looked for, kiln's own first */
    const char *docs;
} Places;

/* Adds each NAME that is new, of the folder's files PREFIX NAME SUFFIX that allow access(mode). */
static void add_names(Arena *arena, const char *folder, const char *prefix, const char *suffix,
                      int mode, Strings *names)
{
    const char *pattern = arena_format(arena, "%s*%s", prefix, suffix);
    struct dirent **files = NULL;
    int count = scandir(folder, &files, NULL, alphasort);
    for (int index = 0; index < count; index++) {
        const char *file = files[index]->d_name;
        if (fnmatch(pattern, file, 0) == 0 &&
            access(arena_format(arena, "%s/%s", folder, file), mode) == 0) {
            file += strlen(prefix);
            const char *name = arena_string(arena, file, strlen(file) - strlen(suffix));
            if (!is_among(name, names))
                PUSH(arena, *names, name);
        }
        free(files[index]);
    }
    free((void *)files);
}

static Strings list_commands(Arena *arena, const Places *places)
{
    Strings names = {0};
    for (int index = 0; index < places->folders.count; index++)
        add_names(arena, places->folders.items[index], "kiln-", "", X_OK, &names);
    return names;
}

/* The first sentence of the command's help. Only kiln's own commands are asked: what else is on
 * PATH may take no notice of --help. */
static const char *ask_summary(Arena *arena, const Places *places, const char *name)
{
    const char *path = arena_format(arena, "%s/kiln-%s", places->folders.items[0], name);
    char *help = NULL;
    if (capture_output(arena, "kiln", (const char *[]){path, "--help", NULL}, "", &help).failed ||
        !strstr(help, "\n\n"))
        return "(from PATH)";
    char *summary = strstr(help, "\n\n") + 2;
    char *end = summary;
    for (; *end && !(strchr(".\n", *end) && isspace((unsigned char)end[1])); end++) {
        if (*end == '\n')
            *end = ' ';
    }
    *end = '\0';
    *summary = (char)tolower((unsigned char)*summary);
    return summary;
}

static void print_commands(Arena *arena, const Places *places, FILE *out)
{
    Strings found = list_commands(arena, places);
    Strings described = {0};
    for (int index = 0; index < COUNT(summaries); index++) {
        PUSH(arena, described, summaries[index].name);
        if (is_among(summaries[index].name, &found))
            fprintf(out, "  %-8s  %s\n", summaries[index].name, summaries[index].summary);
    }
    for (int index = 0; index < found.count; index++) {
        const char *name = found.items[index];
        if (!is_among(name, &described))
            fprintf(out, "  %-8s  %s\n", name, ask_summary(arena, places, name));
    }
}

static void print_topics(Arena *arena, const Places *places, FILE *out)
{
    Strings topics = {0};
    add_names(arena, places->docs, "", ".md", F_OK, &topics);
    if (topics.count == 0)
        return;
    fputs("topics:\n ", out);
    int column = 1;
    for (int index = 0; index < topics.count; index++) {
        if (column + (int)strlen(topics.items[index]) + 2 > LINE_WIDTH)
            column = fprintf(out, "\n ") - 1;
        column += fprintf(out, " %s%s", topics.items[index], index + 1 < topics.count ? "," : "");
    }
    fputs("\n\n", out);
}

static void print_help(Arena *arena, const Places *places, FILE *out)
{
    fputs("usage: kiln COMMAND [ARGUMENT...]\n"
          "       kiln help [COMMAND | TOPIC]\n"
          "       kiln --help | --version | --exec-path\n\n"
          "kiln tunes a tensor computation into a fast kernel. Its commands pass JSON lines.\n"
          "'kiln help' describes a command, or prints the manual's page on a topic.\n\n"
          "commands:\n",
          out);
    print_commands(arena, places, out);
    fputs("\n", out);
    print_topics(arena, places, out);
    fputs("environment:\n"
          "  KILN_STORE      the cache of compiled kernels (~/.cache/kiln)\n"
          "  KILN_STORE_MB   its largest size (2048)\n"
          "  KILN_LOCK       the file whose lock keeps compiling and timing apart\n"
          "  KILN_EXEC_PATH  where kiln's commands are (../libexec/kiln, from kiln itself)\n"
          "  NO_COLOR        if not empty, a terminal gets plain text too\n\n"
          "example:\n  kiln tune matmul.kiln -D M=1024 --time 60 --db db.jsonl -o out/\n",
          out);
}

static int refuse(const char *what, const char *typed, const char *meant)
{
    fprintf(stderr, "kiln: unknown %s '%s'", what, typed);
    if (meant)
        fprintf(stderr, "; did you mean '%s'?", meant);
    fputs("\nTry 'kiln --help'.\n", stderr);
    return EXIT_USAGE;
}

/* Returns only if the command could not be started. */
static int run_command(Arena *arena, const Places *places, char **arguments)
{
    const char *name = arguments[0];
    for (int index = 0; index < places->folders.count && !strchr(name, '/'); index++) {
        char *path = arena_format(arena, "%s/kiln-%s", places->folders.items[index], name);
        if (access(path, X_OK) != 0)
            continue;
        arguments[0] = path;
        execv(path, arguments);
        fprintf(stderr, "kiln: cannot run %s: %s\n", path, strerror(errno));
        return EXIT_FAILURE;
    }
    static const char *const built_in[] = {"help", "--help", "--version", "--exec-path"};
    Strings known = list_commands(arena, places);
    for (int index = 0; index < COUNT(built_in); index++)
        PUSH(arena, known, built_in[index]);
    return refuse(name[0] == '-' ? "option" : "command", name, nearest_name(name, &known));
}

static int help_on(Arena *arena, const Places *places, char *subject)
{
    Strings known = list_commands(arena, places);
    if (is_among(subject, &known))
        return run_command(arena, places, (char *[]){subject, "--help", NULL});
    const char *page = subject;
    for (int index = 0; index < COUNT(aliases); index++) {
        PUSH(arena, known, aliases[index].name);
        if (same_text(subject, aliases[index].name))
            page = aliases[index].page;
    }
    const char *path = arena_format(arena, "%s/%s.md", places->docs, page);
    if (!strchr(page, '/') && access(path, F_OK) == 0) {
        char *text = NULL;
        Error error = file_read_text(arena, path, LONGEST_PAGE, &text);
        fputs(error.failed ? "" : text, stdout);
        return exit_status(&(Command){.name = "help"}, error);
    }
    add_names(arena, places->docs, "", ".md", F_OK, &known);
    const char *meant = nearest_name(subject, &known);
    return refuse("command or topic", subject, meant && same_text(meant, subject) ? NULL : meant);
}

static bool asks_for_help(const char *word)
{
    return same_text(word, "help") || same_text(word, "--help") || same_text(word, "-h");
}

static int dispatch(Arena *arena, int argc, char **argv)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self) && !realpath(argv[0], self)) {
        fprintf(stderr, "kiln: cannot find where it is installed: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    const char *bin = dirname(self);
    const char *root = arena_string(arena, bin, (size_t)(strrchr(bin, '/') - bin));
    const char *exec_path =
        variable_or("KILN_EXEC_PATH", arena_format(arena, "%s/libexec/kiln", root));
    Places places = {.docs = arena_format(arena, "%s/share/kiln/docs", root)};
    PUSH(arena, places.folders, exec_path);
    char *rest = arena_format(arena, "%s", variable_or("PATH", ""));
    for (char *folder; (folder = strtok_r(rest, ":", &rest));)
        PUSH(arena, places.folders, folder);
    /* A pipeline's `kiln` must be this one, whether or not the user has it on PATH. */
    const char *path = getenv("PATH");
    setenv("PATH", arena_format(arena, "%s:%s", bin, path ? path : "/usr/bin:/bin"), 1);

    if (argc < 2) {
        print_help(arena, &places, stderr);
        return EXIT_USAGE;
    }
    const char *first = argv[1];
    /* `kiln --nearest TYPED OPTION...` lets shell commands suggest options as the others do. */
    if (same_text(first, "--nearest") && argc > 2) {
        const char *meant =
            nearest_option(arena, argv[2], &(Strings){(const char **)argv + 3, argc - 3, 0});
        return meant && puts(meant) >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    if (asks_for_help(first) && argc > 2 && !asks_for_help(argv[2]))
        return help_on(arena, &places, argv[2]);
    if (asks_for_help(first))
        print_help(arena, &places, stdout);
    else if (same_text(first, "--version") || same_text(first, "version"))
        puts("kiln " KILN_VERSION);
    else if (same_text(first, "--exec-path"))
        puts(exec_path);
    else
        return run_command(arena, &places, argv + 1);
    return exit_status(&(Command){.name = first}, success());
}

int main(int argc, char **argv)
{
    Arena arena = {0};
    int status = dispatch(&arena, argc, argv);
    arena_free(&arena);
    return status;
}
