/* How a sketch begins and ends, whatever its target. */
#pragma once

#include "sketch/sketch.h"
#include "sketch/writer.h"

typedef LIST(Unit) Units;

/* Inlines each stage that `inlines` accepts, first to last. */
Error start_writer(Arena *arena, const Task *task, const char *layout,
                   bool (*inlines)(const Schedule *, const Stage *), Writer *writer);
/* A writer that goes on from where `start` is, without changing it. */
Writer fork_writer(const Writer *start);
Error add_sketch(const Writer *writer, const char *name, double weight, Sketches *sketches);

/* The stages that are left, each reduction joined to its elementwise consumer. */
Units find_units(const Writer *writer);

/* The different loads of `stage` that its readers' own bodies have. */
int count_reads(const Schedule *schedule, const Stage *stage);
