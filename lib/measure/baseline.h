/* Carrying the scale of a task's times from one call of `run` to the next. */
#pragma once

#include "database/ranking.h"
#include "measure/timing.h"

/* A fast measured kernel whose artifact is at hand, and whose time owes least to luck. It is zeroed
 * if there is none. */
Control baseline_control(Arena *arena, Ranking *baseline, int task);
