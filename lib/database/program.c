#include "database/program.h"

#include "base/capture.h"
#include "base/file.h"
#include "base/text.h"
#include "lower/lower.h"
#include "record/candidate.h"
#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_ANSWER = 64 << 20 };

bool is_program(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return access(path, X_OK) == 0;
    char start[SIGNATURE_BYTES];
    ssize_t length = read(descriptor, start, sizeof start);
    close(descriptor);
    return length > 0 && starts_program(start, (size_t)length);
}

static Error run_program(Arena *arena, const char *const *arguments, int input, char **text)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return failure("cannot be run: %s", strerror(errno));
    pid_t process = 0;
    int problem = start_process(arguments, environ, (int[]){input, ends[1]}, 2, &process);
    close(ends[1]);
    Error reading = descriptor_read_text(arena, ends[0], "its output", LONGEST_ANSWER, text);
    close(ends[0]);
    if (problem == ENOENT)
        return failure("cannot be run: its interpreter is missing, or its #! line ends in CRLF");
    if (problem)
        return failure("cannot be run: %s", strerror(problem));
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(process, &status, 0));
    if (reading.failed)
        return failure("failed: %s", reading.message);
    if (WIFSIGNALED(status))
        return failure("was killed: %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) != 0)
        return failure("exited with status %d (to decline a task, print nothing and exit with 0)",
                       WEXITSTATUS(status));
    return success();
}

/* The text of a schedule, which may be a template with one point. No steps is no answer. */
static Error read_text_answer(Arena *arena, const char *text, const json_t *question,
                              const Task *task, json_t **answer)
{
    Strings lines = split_lines(arena, text);
    Template *template = NULL;
    TRY(template_parse(arena, task, "output", &lines, &template));
    if (template_count(template) != 1)
        return failure("it has knobs, so it is a template: 'kiln tune --template' searches those");
    Origin origin = {template, template_point(arena, template, 0)};
    Strings steps = {0};
    TRY(template_steps(arena, template, origin.point, &steps));
    *answer = steps.count > 0 ? candidate_new(arena, question, &origin, &steps) : NULL;
    return success();
}

/* A record, its `schedule`, or just the steps. Of several records the first is taken, since `rank`
 * writes the best first. */
static Error read_json_answer(Arena *arena, const char *text, const json_t *question,
                              json_t **answer)
{
    json_error_t problem;
    json_auto_t *printed = json_loads(text, JSON_DISABLE_EOF_CHECK, &problem);
    if (!printed)
        return failure("it is not valid JSON: %s", problem.text);
    const char *id = record_text(printed, "task", "id");
    if (id && !same_text(id, record_text(question, "task", "id")))
        return failure("it is a record of another task, %s", id);
    if (record_failed(printed)) {
        const char *message = record_text(printed, "error", "message");
        return failure("it is a record that failed: %s", message ? message : "no message");
    }
    json_t *schedule = json_object_get(printed, "schedule");
    *answer = json_copy((json_t *)question);
    json_object_set_new(*answer, "schedule",
                        json_is_array(printed) ? json_pack("{s:O}", "steps", printed)
                                               : json_incref(schedule ? schedule : printed));
    Strings steps = {0};
    TRY(record_steps(arena, *answer, &steps));
    record_set_steps(*answer, &steps);
    return success();
}

static Error read_answer(Arena *arena, const char *text, const json_t *question, const Task *task,
                         json_t **answer)
{
    char first = text[strspn(text, " \t\n")];
    TRY(first == '{' || first == '[' ? read_json_answer(arena, text, question, answer)
                                     : read_text_answer(arena, text, question, task, answer));
    if (!*answer)
        return success();
    Strings steps = {0};
    Program *program = NULL;
    TRY(record_steps(arena, *answer, &steps));
    return lower_steps(arena, task, &steps, &program);
}

Error ask_program(Arena *arena, const char *const *arguments, const json_t *question,
                  const Task *task, json_t **answer)
{
    *answer = NULL;
    size_t length = 0;
    char *line = format_line(question, &length);
    /* A file and not a pipe, so that nothing waits for a program that does not read its input. */
    int input = line ? memory_file(line, length) : -1;
    free(line);
    if (input < 0)
        return failure("cannot be given the task: %s", strerror(errno));
    char *text = NULL;
    Error error = run_program(arena, arguments, input, &text);
    close(input);
    TRY(error);
    error = read_answer(arena, text, question, task, answer);
    if (!error.failed)
        return success();
    json_decref(*answer);
    *answer = NULL;
    return failure("printed no usable schedule: %s", error.message);
}
