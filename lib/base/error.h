/* Errors are values. One outlives the arena of the record that caused it. */
#pragma once

#include <stdbool.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
/* -1, 0 or 1, for qsort. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

typedef struct {
    bool failed;
    char message[767]; /* names the cause; no trailing newline; valid only when failed */
} Error;

static inline Error success(void)
{
    Error error;
    error.failed = false;
    error.message[0] = '\0';
    return error;
}

/* Prefer `failure`, whose result static analysis can see to have failed. */
Error error_format(const char *format, ...) PRINTF_LIKE(1, 2);

static inline Error error_failed(Error error)
{
    error.failed = true;
    return error;
}

#define failure(...) error_failed(error_format(__VA_ARGS__))

/* Returns from the calling function if `call` failed. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        Error tried_ = (call);                                                                     \
        if (tried_.failed)                                                                         \
            return tried_;                                                                         \
    } while (0)
