#include "base/options.h"

#include "base/text.h"
#include "base/version.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* What getopt_long returns. A long option gives FIRST_LONG plus its place in the table. */
enum { OPERAND = 1, HELP = 256, VERSION = 257, FIRST_LONG = 258 };

int usage_error(const Command *command, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "kiln %s: %s\nTry 'kiln %s --help'.\n", command->name, message, command->name);
    return EXIT_USAGE;
}

int exit_status(const Command *command, Error error)
{
    if (!error.failed && (fflush(stdout) != 0 || ferror(stdout))) {
        if (errno == EPIPE)
            return EXIT_FAILURE;
        error = failure("cannot write the output: %s", strerror(errno));
    }
    if (error.failed && error.message[0] != '\0')
        fprintf(stderr, "kiln %s: %s\n", command->name, error.message);
    return error.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool is_short(const Option *option)
{
    return option->name[1] == '\0';
}

static const char *dashes(const Option *option)
{
    return is_short(option) ? "-" : "--";
}

static int count_options(const Command *command)
{
    int count = 0;
    while (command->options && command->options[count].name)
        count++;
    return count;
}

static const char *option_label(Arena *arena, const Option *option)
{
    if (option->flag)
        return arena_format(arena, "%s%s", dashes(option), option->name);
    const char *value = option->value ? option->value : option->integer ? "N" : "VALUE";
    return arena_format(arena, "%s%s %s", dashes(option), option->name, value);
}

static void print_help(Arena *arena, const Command *command)
{
    printf("usage: kiln %s [OPTION...] %s\n\n%s\n\n", command->name,
           command->operands ? command->operands : "", command->summary);
    int count = count_options(command);
    int width = (int)strlen("-h, --help");
    for (int index = 0; index < count; index++) {
        int length = (int)strlen(option_label(arena, &command->options[index]));
        width = length > width ? length : width;
    }
    for (int index = 0; index < count; index++) {
        const Option *option = &command->options[index];
        printf("  %-*s  %s\n", width, option_label(arena, option),
               option->help ? option->help : "");
    }
    printf("  %-*s  print this help\n", width, "-h, --help");
    printf("  %-*s  print the version\n", width, "--version");
    if (command->example)
        printf("\nexample:\n  %s\n", command->example);
}

static Error set_option(Arena *arena, const Option *option, const char *value)
{
    char *end = NULL;
    errno = 0;
    if (option->flag) {
        *option->flag = true;
    } else if (option->integer) {
        *option->integer = strtoimax(value, &end, 10);
        if (!isdigit((unsigned char)value[0]) || *end != '\0' || errno != 0)
            return failure("%s%s needs a whole number, 0 or more, not '%s'", dashes(option),
                           option->name, value);
    } else if (option->number) {
        *option->number = strtod(value, &end);
        if (*end != '\0' || !isfinite(*option->number) || *option->number <= 0)
            return failure("%s%s needs a number above 0, not '%s'", dashes(option), option->name,
                           value);
    } else if (option->texts) {
        PUSH(arena, *option->texts, value);
    } else {
        *option->text = value;
    }
    return success();
}

static const Option *find_option(const Command *command, int code)
{
    if (code >= FIRST_LONG)
        return &command->options[code - FIRST_LONG];
    for (const Option *option = command->options; option && option->name; option++)
        if (is_short(option) && option->name[0] == code)
            return option;
    return NULL;
}

const char *nearest_option(Arena *arena, const char *typed, const Strings *options)
{
    Strings names = {0};
    for (int index = 0; index < options->count; index++)
        PUSH(arena, names, options->items[index] + strspn(options->items[index], "-"));
    const char *meant = nearest_name(typed + strspn(typed, "-"), &names);
    for (int index = 0; index < names.count; index++)
        if (names.items[index] == meant)
            return options->items[index];
    return NULL;
}

static Error unknown_option(Arena *arena, const Command *command, const char *word)
{
    if (optopt >= FIRST_LONG)
        return failure("--%s takes no value", find_option(command, optopt)->name);
    const char *typed = arena_string(arena, word, strcspn(word, "="));
    if (optopt == HELP || optopt == VERSION)
        return failure("%s takes no value", typed);
    Strings options = {0};
    for (const Option *option = command->options; option && option->name; option++)
        PUSH(arena, options, arena_format(arena, "%s%s", dashes(option), option->name));
    PUSH(arena, options, "--help");
    PUSH(arena, options, "--version");
    const char *meant = nearest_option(arena, typed, &options);
    if (!meant)
        return failure("unknown option '%s'", typed);
    return failure("unknown option '%s'; did you mean '%s'?", typed, meant);
}

/* Fills in getopt_long's two tables. The leading '-' keeps operands in place, and ':' tells a
 * missing value from an unknown option. */
static struct option *describe_options(Arena *arena, const Command *command, Text *letters)
{
    int count = count_options(command);
    struct option *table = NEW_ARRAY(arena, struct option, count + 3);
    struct option *next = table;
    text_add(letters, "-:");
    for (int index = 0; index < count; index++) {
        const Option *option = &command->options[index];
        if (is_short(option))
            text_add(letters, "%s%s", option->name, option->flag ? "" : ":");
        else
            *next++ = (struct option){option->name, option->flag ? no_argument : required_argument,
                                      NULL, FIRST_LONG + index};
    }
    text_add(letters, "h");
    *next++ = (struct option){"help", no_argument, NULL, HELP};
    *next = (struct option){"version", no_argument, NULL, VERSION};
    return table;
}

bool parse_options(Arena *arena, const Command *command, int argc, char **argv, Strings *operands,
                   int *status)
{
    Text letters = {.arena = arena};
    const struct option *table = describe_options(arena, command, &letters);
    opterr = 0;
    for (;;) {
        const char *word = argv[optind];
        int code = getopt_long(argc, argv, text_string(&letters), table, NULL);
        if (code == -1)
            break;
        const Option *option = find_option(command, code);
        Error error = success();
        if (option) {
            error = set_option(arena, option, optarg);
        } else if (code == OPERAND) {
            PUSH(arena, *operands, optarg);
        } else if (code == ':') {
            error = failure("%s needs a value", word);
        } else if (code == '?') {
            error = unknown_option(arena, command, word);
        } else {
            if (code == VERSION)
                puts("kiln " KILN_VERSION);
            else
                print_help(arena, command);
            *status = exit_status(command, success());
            return false;
        }
        if (error.failed) {
            *status = usage_error(command, "%s", error.message);
            return false;
        }
    }
    for (int index = optind; index < argc; index++)
        PUSH(arena, *operands, argv[index]);
    *status = EXIT_SUCCESS;
    return true;
}
