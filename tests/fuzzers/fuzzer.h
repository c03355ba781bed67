/* What the fuzzers share. mk/fuzzers.mk says how to add one. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Makes a finding of a broken promise. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* The path of a file that holds these bytes, until the next call. Going through a file lets the
 * fuzzer reach the code that deals with encodings and kinds of file. */
static inline const char *input_file(const uint8_t *data, size_t size)
{
    static int descriptor = -1;
    static char path[32];
    if (descriptor < 0) {
        descriptor = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    REQUIRE(ftruncate(descriptor, 0) == 0 && pwrite(descriptor, data, size, 0) == (ssize_t)size);
    return path;
}

/* Whether the call succeeded. A refusal must say why. */
static inline bool accepted(Error error)
{
    REQUIRE(!error.failed || error.message[0]);
    return !error.failed;
}
