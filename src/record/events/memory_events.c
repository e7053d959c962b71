#include "record/events/memory_events.h"

#include "record/events/terms.h"

#define USUAL_LATENCY "30"

static bool has_alias(struct host *host, const struct pmu *pmu, const char *name)
{
	return pmu_alias(host, pmu, name, &name);
}

/* Intel's and POWER's cores have the same aliases. */
static struct error *add_core(struct strbuf *text, struct host *host, const struct pmu *pmu,
                              const struct memory_request *request)
{
	const char *name = pmu->name, *latency = "";
	if (pmu_field_mask(host, pmu, "ldlat"))
		latency = arena_printf(&host->arena, ",ldlat=%s", request->latency ?: USUAL_LATENCY);
	else if (request->latency && has_alias(host, pmu, "mem-loads"))
		return error_new("--ldlat: this CPU cannot choose loads by their latency");
	if (request->loads && has_alias(host, pmu, "mem-loads-aux"))
		strbuf_printf(text, ",{%s/mem-loads-aux/,%s/mem-loads%s/}:P", name, name, latency);
	else if (request->loads && has_alias(host, pmu, "mem-loads"))
		strbuf_printf(text, ",%s/mem-loads%s/P", name, latency);
	if (request->stores && has_alias(host, pmu, "mem-stores"))
		strbuf_printf(text, ",%s/mem-stores/P", name);
	return NULL;
}

static void add_spe(struct strbuf *text, const struct pmu *pmu,
                    const struct memory_request *request)
{
	strbuf_printf(text, ",%s/ts_enable=1,pa_enable=1%s%s", pmu->name,
	              request->loads ? ",load_filter=1" : "", request->stores ? ",store_filter=1" : "");
	if (request->loads)
		strbuf_printf(text, ",min_latency=%s", request->latency ? request->latency : USUAL_LATENCY);
	strbuf_putc(text, '/');
}

static struct error *add_amd(struct strbuf *text, struct host *host, const struct pmu *pmu,
                             const struct memory_request *request, bool filters_level)
{
	bool has_latency = number_or(pmu_text(host, pmu, "caps/ldlat"), 10, 0);
	if (!request->loads || !request->stores)
		return error_new("AMD's IBS samples loads and stores together; ask for both");
	if (request->latency && !has_latency)
		return error_new("--ldlat needs Zen 5 and Linux 6.15, or later");
	strbuf_printf(text, ",%s/", pmu->name);
	if (has_latency)
		strbuf_printf(text, "ldlat=%s", request->latency ? request->latency : "0");
	if (filters_level && pmu_field_mask(host, pmu, "swfilt"))
		strbuf_printf(text, "%sswfilt=1", has_latency ? "," : "");
	strbuf_putc(text, '/');
	return NULL;
}

struct error *memory_events_select(selector_vec *events, struct host *host,
                                   const struct memory_request *request, bool filters_level)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	vec_each (pmu, &host->pmus) {
		if (text_equal(pmu->name, "ibs_op"))
			TRY(add_amd(&text, host, pmu, request, filters_level));
		else if (text_starts_with(pmu->name, "arm_spe"))
			add_spe(&text, pmu, request);
		else if (pmu->is_core)
			TRY(add_core(&text, host, pmu, request));
	}
	if (!text.size)
		return error_new(
		    "this machine cannot sample memory accesses, which takes Intel PEBS, AMD "
		    "IBS or Arm SPE (the module arm_spe_pmu); virtual machines seldom have "
		    "them. 'hotlens record -d -e page-faults' shows where memory is first used");
	return selectors_parse(events, host, strbuf_string(&text) + 1);
}
