#include "record/problems.h"

#include "base/text.h"

void note_problem(const Command *command, Problems *problems, Error problem)
{
    if (!problem.failed || same_text(problem.message, problems->last.message))
        return;
    (void)exit_status(command, problem);
    problems->last = problem;
}
