/* `report --exact` as text. */
#pragma once

#include "render/report_text.h"
#include "view/exact_report.h"

struct error *exact_report_print(const struct exact_report *report,
                                 const struct report_style *style, struct output *output)
    MUST_CHECK;
