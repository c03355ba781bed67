/* Builds a kernel's header and libraries, and puts them in place. */
#pragma once

#include "codegen/export/choose.h"
#include "codegen/worker.h"

/* Judges the very library that is to be delivered, and fails to keep it from being. */
typedef Error Inspector(const Choice *choice, const char *library);

/* Writes NAME.h, libNAME.a and libNAME.so in `folder`. All three are finished and inspected before
 * any replaces an older file, which it does by a rename. */
Error deliver_kernel(Arena *arena, Worker *worker, const Choice *choice, const char *folder,
                     Inspector *inspect);
