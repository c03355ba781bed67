#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A message cut inside a UTF-8 character could not be stored as JSON. */
static void drop_last_character(char *text)
{
    size_t length = strlen(text);
    while (length > 0 && ((unsigned char)text[length - 1] & 0xC0) == 0x80)
        length--;
    text[length > 0 ? length - 1 : 0] = '\0';
}

Error error_format(const char *format, ...)
{
    Error error = {.failed = true};
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof error.message)
        drop_last_character(error.message);
    return error;
}
