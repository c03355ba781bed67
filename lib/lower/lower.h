/* Turns a schedule into loops that an emitter can print without deciding anything. */
#pragma once

#include "record/task.h"

typedef struct Program Program;

/* Replays `steps` and runs every pass. An error means that the schedule is invalid. */
Error lower_steps(Arena *arena, const Task *task, const Strings *steps, Program **program);
