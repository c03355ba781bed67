/* Guessing which name a mistyped one was meant to be. */
#pragma once

#include "base/arena.h"

/* The nearest of `names`, or NULL if none is near enough to be worth suggesting. */
const char *nearest_name(const char *typed, const Strings *names);
