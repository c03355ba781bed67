/* Calls a function whose number of arguments is known only at run time. Every argument is a pointer
 * or an int64_t, and the caller clears up after a call, so it may be passed more than it takes. */
#pragma once

#include <stdint.h>

typedef intptr_t Word;
_Static_assert(sizeof(Word) == sizeof(int64_t), "a size is passed as a word");

#define WORDS_8 Word, Word, Word, Word, Word, Word, Word, Word
#define WORDS_48 WORDS_8, WORDS_8, WORDS_8, WORDS_8, WORDS_8, WORDS_8
#define PASS_8(w) (w)[0], (w)[1], (w)[2], (w)[3], (w)[4], (w)[5], (w)[6], (w)[7]
#define PASS_24(w) PASS_8(w), PASS_8((w) + 8), PASS_8((w) + 16)
#define PASS_48(w) PASS_24(w), PASS_24((w) + 24)
#define WORDS_144 WORDS_48, WORDS_48, WORDS_48
#define PASS_144(w) PASS_48(w), PASS_48((w) + 48), PASS_48((w) + 96)
