#include "schedule/first_step.h"

bool tests_first_step_often(const Nest *nest)
{
    int64_t steps = 1;
    int level = nest->levels.count - 1;
    for (; level >= 0; level--) {
        const Level *own = &nest->levels.items[level];
        if (own->loop->reduces && steps < 16)
            steps *= own->var->extent;
        else if (!own->loop->reduces && own->var->extent > 1 && own->kind <= LOOP_PARALLEL)
            break;
    }
    while (level >= 0 &&
           !(nest->levels.items[level].loop->reduces && nest->levels.items[level].var->extent > 1))
        level--;
    return level >= 0 && steps < 16;
}
