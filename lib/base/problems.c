#include "base/problems.h"

#include "base/shortage.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool skipped;

void note_problem(const Command *command, Problems *problems, Error problem)
{
    const char *mark = getenv("KILN_SKIPPED");
    skipped = mark && problem.failed && strstr(problem.message, SHORTAGE_WORDS);
    if (skipped && mkdir(mark, 0700) == 0)
        fprintf(stderr, "kiln %s: %s; such candidates are skipped\n", command->name,
                problem.message);
    if (!problem.failed || skipped || same_text(problem.message, problems->last.message))
        return;
    (void)exit_status(command, problem);
    problems->last = problem;
}

bool problem_was_skipped(void)
{
    return skipped;
}
