/* The report as one self-contained page of HTML. */
#pragma once

#include "database/report.h"
#include "page/history.h"

/* `progress` must be finished. */
Error write_page(Arena *arena, const char *path, const Progress *progress, const History *history,
                 const Stopping *stopping);
