/* Builds a kernel's libraries and the files that describe them, and puts them in place. */
#pragma once

#include "artifact/worker.h"
#include "export/fleet.h"

/* Judges a member in a shared library where its symbols start with `prefix`, and fails to keep the
 * fleet from being delivered. Sets *judged unless the member cannot be run here. */
typedef Error Inspector(const Choice *member, const char *library, const char *prefix,
                        double seconds, bool *judged);

typedef struct {
    const char *folder;
    bool without_openmp;
    Inspector *inspect;
    double check_time; /* for each member; 0 is no limit */
    Worker worker;
} Exporter;

/* Writes NAME.h, libNAME.a, libNAME.so, NAME.pc and a Python module in the folder. All are finished
 * and inspected before any replaces an older file, which it does by a rename. */
Error deliver_fleet(Arena *arena, Exporter *exporter, const Fleet *fleet);
