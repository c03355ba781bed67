/* Carrying the scale of a task's times from one call of `run` to the next. */
#pragma once

#include "measure/timing.h"
#include "record/ranking.h"

/* A fast measured kernel whose artifact is at hand, and whose time owes least to luck. It is zeroed
 * if there is none. */
Yardstick baseline_yardstick(Arena *arena, Ranking *baseline, int task);
