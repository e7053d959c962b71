/* Sampled types with their fields, as `perf annotate --data-type` lays them out. */
#pragma once

#include "render/annotate_text.h"
#include "view/type_counts.h"

struct error *print_types(const struct type_counts *types, const struct annotate_style *style,
                          struct output *output) MUST_CHECK;
