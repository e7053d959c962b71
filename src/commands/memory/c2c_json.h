/* `c2c report --json` */
#pragma once

#include "base/output.h"
#include "commands/memory/c2c.h"

struct error *print_c2c_json(const struct c2c *c2c, bool with_positions, struct output *output)
    MUST_CHECK;
