/* Tells the user of a distribution's stripped binary that has many of the samples. */
#pragma once

#include "query/scan/profile.h"

/* Names only the one with the most samples that lack a name, if any has enough. */
void profile_advise_on_stripped(const struct profile *profile);
