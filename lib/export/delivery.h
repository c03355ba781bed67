/* A library and the files that go with it. All are finished before any replaces an older file. */
#pragma once

#include "base/draft.h"
#include "codegen/compile.h"

typedef struct {
    Arena *arena;
    const char *folder, *name;
    const char *drafts; /* a hidden folder; not in /tmp, which may forbid dlopen */
    Strings made;       /* the paths of all files there */
    LIST(NewFile) finished;
    const char *library; /* the shared one, among the drafts */
    const char *module;  /* where the Python module will be */
    bool openmp;         /* whether the library needs libgomp */
} Delivery;

/* Finishes the files, and checks them. */
typedef Error DeliveryMaker(Delivery *delivery, void *context);

Error deliver(Arena *arena, const char *folder, const char *name, DeliveryMaker *make,
              void *context);

/* The path for a file that is removed in the end. */
const char *delivery_draft(Delivery *delivery, const char *name);

/* libNAME.so, libNAME.a and NAME.pc. */
Error finish_libraries(Delivery *delivery, Code object);
/* NAME.EXTENSION. The bytes are borrowed. */
void finish_file(Delivery *delivery, const char *extension, const void *bytes, size_t length);
void finish_module(Delivery *delivery, const char *text);
