/* Sampled types with their fields, as `perf annotate --data-type` lays them out. */
#pragma once

#include "commands/annotate/text.h"
#include "commands/annotate/type_counts.h"

struct error *print_types(const struct type_counts *types, const struct annotate_style *style,
                          struct output *output) MUST_CHECK;
