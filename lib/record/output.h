/* Writing records as whole lines, to stdout (record_write) or to the end of a file. They have one
 * spelling: compact ASCII, with each real number in the fewest digits that give it back. */
#pragma once

#include "record/lines.h"
#include "record/record.h"

/* The line ends in a newline and has no NUL after it. NULL on failure. The caller frees it. */
char *format_line(const json_t *record, size_t *length);

/* The same line from a record's text, which must be valid JSON. It is parsed only if a string or
 * an integer may need respelling. */
char *format_text(const char *text, size_t text_length, size_t *length);

/* As record_write, for a record that is still the valid JSON text that it was read as. */
Error record_write_text(const char *text, size_t text_length);

/* Any bytes pass as ENCODING_UTF8; the others take only ASCII. Returns 0 or an errno. */
int write_encoded(int descriptor, Encoding encoding, const char *ascii, size_t length);

/* Starts on a new line if the last is torn, and keeps the file's encoding. Both descriptors are of
 * one regular file. With no line, it only checks that the file is not of another kind. */
Error append_line(int reader, int writer, const char *name, const char *line, size_t length);

/* "cannot ACTION NAME" for an errno, and success for 0. A closed pipe gives no message. */
Error write_failure(const char *action, const char *name, int problem);
