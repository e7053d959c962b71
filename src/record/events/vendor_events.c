#include "record/events/vendor_events.h"

#ifdef HAVE_LIBPFM

#include "base/library.h"

#include <perfmon/pfmlib_perf_event.h>

#define FUNCTION(name) __typeof__(name) *name /* NOLINT(bugprone-macro-parentheses) */

struct pfm {
	FUNCTION(pfm_initialize);
	FUNCTION(pfm_get_os_event_encoding);
	FUNCTION(pfm_get_pmu_info);
	FUNCTION(pfm_get_event_info);
	FUNCTION(pfm_get_event_attr_info);
	FUNCTION(pfm_get_event_next);
};

static struct error *try_loading(struct pfm *pfm)
{
	static const struct library_function functions[] = {
	    LIBRARY_FUNCTION(struct pfm, pfm_initialize),
	    LIBRARY_FUNCTION(struct pfm, pfm_get_os_event_encoding),
	    LIBRARY_FUNCTION(struct pfm, pfm_get_pmu_info),
	    LIBRARY_FUNCTION(struct pfm, pfm_get_event_info),
	    LIBRARY_FUNCTION(struct pfm, pfm_get_event_attr_info),
	    LIBRARY_FUNCTION(struct pfm, pfm_get_event_next),
	};
	TRY(library_load((const char *const[]){"libpfm.so.4", NULL}, "libpfm4", functions,
	                 ARRAY_COUNT(functions), pfm, NULL));
	return pfm->pfm_initialize() == PFM_SUCCESS ? NULL : error_new("libpfm4 cannot start here");
}

static bool load(struct pfm *pfm)
{
	struct error *error = try_loading(pfm);
	bool loaded = !error;
	error_free(error);
	return loaded;
}

struct error *vendor_events_check(void)
{
	return try_loading(&(struct pfm){0});
}

bool vendor_event_encode(const char *name, struct event_attr *attr)
{
	struct pfm pfm;
	struct perf_event_attr encoded = {.size = sizeof encoded};
	pfm_perf_encode_arg_t request = {.attr = &encoded, .size = sizeof request, .cpu = -1};
	if (!load(&pfm) ||
	    pfm.pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3 | PFM_PLMH, PFM_OS_PERF_EVENT_EXT,
	                                  &request) != PFM_SUCCESS)
		return false;
	if (request.cpu >= 0) /* the attribute "cpu=" is left to -C */
		return false;
	*attr = attr_decode((struct bytes){(const uint8_t *)&encoded, sizeof encoded}, false);
	/* As for any other event, guests are left out only on request. */
	if (!strcasestr(name, ":mh"))
		attr_set(attr, ATTR_EXCLUDE_GUEST, false);
	return true;
}

static void visit_masks(const struct pfm *pfm, const char *pmu, const pfm_event_info_t *event,
                        vendor_event_visitor *visit, void *context)
{
	bool has_masks = false;
	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t mask = {.size = sizeof mask};
		if (pfm->pfm_get_event_attr_info(event->idx, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
		    mask.type != PFM_ATTR_UMASK)
			continue;
		AUTO_FREE char *name = xasprintf("%s.%s", event->name, mask.name);
		visit(context, pmu, name, mask.desc);
		has_masks = true;
	}
	if (!has_masks)
		visit(context, pmu, event->name, event->desc);
}

void vendor_events_visit(vendor_event_visitor *visit, void *context)
{
	struct pfm pfm;
	if (!load(&pfm))
		return;
	for (int number = PFM_PMU_NONE; number < PFM_PMU_MAX; number++) {
		pfm_pmu_info_t pmu = {.size = sizeof pmu};
		if (pfm.pfm_get_pmu_info(number, &pmu) != PFM_SUCCESS || !pmu.is_present ||
		    pmu.type == PFM_PMU_TYPE_OS_GENERIC)
			continue;
		for (int index = pmu.first_event; index >= 0; index = pfm.pfm_get_event_next(index)) {
			pfm_event_info_t event = {.size = sizeof event};
			if (pfm.pfm_get_event_info(index, PFM_OS_NONE, &event) == PFM_SUCCESS)
				visit_masks(&pfm, pmu.name, &event, visit, context);
		}
	}
}

#else

struct error *vendor_events_check(void)
{
	return error_new("this hotlens was built without libpfm4; install libpfm4-dev and build again");
}

bool vendor_event_encode(const char *name, struct event_attr *attr)
{
	(void)name, (void)attr;
	return false;
}

void vendor_events_visit(vendor_event_visitor *visit, void *context)
{
	(void)visit, (void)context;
}

#endif
