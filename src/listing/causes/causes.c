/* Gathers the evidence on each hot part of a function, for the rules to judge. */
#include "arch/registers.h"
#include "base/text.h"
#include "image/compilation.h"
#include "image/own_code.h"
#include "listing/causes/evidence.h"

enum {
	FEWEST_SAMPLES = 10, /* of a part that is judged */
	SMALLEST_PART = 200, /* it also has one in so many of all samples */
};

static struct operands *read_operands(const struct listing *listing)
{
	const struct function *function = &listing->function;
	if (!function->arch->code->read_operands)
		return NULL;
	size_t count = function->instructions.count;
	AUTO_FREE struct bytes *code = NEW_ARRAY(struct bytes, count);
	for (size_t i = 0; i < count; i++)
		if (!listing_instruction(listing, i)->is_data)
			code[i] = instruction_bytes(function, listing_instruction(listing, i));
	struct operands *operands = NEW_ARRAY(struct operands, count);
	struct error *error = function->arch->code->read_operands(code, count, operands);
	if (!error)
		return operands;
	runtime_say(listing->inputs->session->runtime, SEVERITY_NOTE,
	            "the causes in loops cannot be told: %s", error->message);
	error_free(error);
	free(operands);
	return NULL;
}

/* Code that was not optimized keeps its variables on the stack, and leaves most registers idle. */
static bool looks_unoptimized(const struct function *function, const struct operands *operands)
{
	uint8_t frame = function->arch->registers->frame_slot;
	size_t count = function->instructions.count, on_stack = 0;
	uint64_t written = 0;
	for (const struct operands *one = operands; one < operands + count; one++) {
		bool is_saving = one->address.base == STACK_REGISTER && !one->address.constant;
		on_stack += one->access_size && one->address.index == NO_REGISTER && !is_saving &&
		            (one->address.base == frame || one->address.base == STACK_REGISTER);
		written |= one->operation == OP_CALL ? 0 : one->writes;
	}
	return on_stack >= 3 && on_stack * 100 >= count * 28 &&
	       __builtin_popcountll(written & (BIT(GENERAL_REGISTERS) - 1)) <= 9;
}

static bool sets_frame_pointer(const struct function *function, const struct operands *operands)
{
	for (size_t i = 0; i < MIN(function->instructions.count, 3); i++)
		if (operands[i].operation == OP_MOVE && !operands[i].reads && !operands[i].loads &&
		    operands[i].writes == BIT(function->arch->registers->frame_slot))
			return true;
	return false;
}

#define BY_SHAPE "It keeps every variable on the stack, as code from -O0 does."

static const char *find_unoptimized(const struct function *function,
                                    const struct operands *operands)
{
	const char *producer =
	    image_compilation_at(function->image, function->symbol->start).producer ?: "";
	const char *level = NULL;
	for (const char *at = producer; (at = strstr(at, " -O")); at++)
		level = at + 3;
	/* An attribute can set the level of one function, so the code must agree. */
	if (level && *level != '0')
		return operands && !strstr(producer, "no-omit-frame-pointer") &&
		               sets_frame_pointer(function, operands) &&
		               looks_unoptimized(function, operands)
		           ? BY_SHAPE
		           : NULL;
	if (operands && !looks_unoptimized(function, operands))
		return NULL;
	if (level || (text_starts_with(producer, "GNU C") && strstr(producer, " -")))
		return level ? "It was compiled with -O0." : "It was compiled with no -O option.";
	return operands ? BY_SHAPE : NULL;
}

/* AVX2 came with AMD's family 23, and is in every Intel Core and Xeon since model 60. */
static bool has_wide_vectors(const struct recording *recording)
{
	const char *cpu = recording_feature_string(recording, FEATURE_CPUID) ?: "";
	const char *name = recording_feature_string(recording, FEATURE_CPUDESC) ?: "";
	char *rest = strpbrk(cpu, ",-");
	unsigned long family = rest ? strtoul(rest + 1, &rest, 10) : 0;
	if (text_starts_with(cpu, "AuthenticAMD"))
		return family >= 23;
	return text_starts_with(cpu, "GenuineIntel") && family == 6 && *rest == ',' &&
	       strtoul(rest + 1, NULL, 10) >= 63 && (strstr(name, "Xeon") || strstr(name, "Core"));
}

static void judge_part(struct evidence evidence, uint32_t loop, struct counts counts)
{
	struct listing *listing = evidence.listing;
	const struct function *function = &listing->function;
	const struct loops *loops = &listing->analysis.loops;
	uint32_t hottest = NO_ID;
	for (uint32_t i = 0; i < function->instructions.count; i++) {
		if (loops->innermost[i] != loop)
			continue;
		vec_push(&evidence.members, i);
		if (hottest == NO_ID || evidence.samples[i] > evidence.samples[hottest])
			hottest = i;
	}
	evidence.loop = loop;
	evidence.total = counts.samples;
	struct finding finding = {.counts = counts,
	                          .image = function->image,
	                          .symbol = function->symbol,
	                          .address = listing_instruction(listing, hottest)->address,
	                          .loop = loop};
	image_own_line_at(function->image, finding.address, &finding.position);
	if (loop != NO_ID)
		finding.position = listing->analysis.loop_costs[loop].position;

	uint64_t values[GENERAL_REGISTERS];
	AUTO(loop_model_free) struct loop_model model = {function, evidence.operands, evidence.samples,
	                                                 loops, .loop = loop};
	if (loop != NO_ID && evidence.operands) {
		model.values =
		    measure_usual_values(evidence.registers, loops, loop, values) ? values : NULL;
		loop_model_build(&model);
	}
	if (model.instructions) {
		evidence.model = &model;
		evidence.timing = measure_loop(evidence.registers, &model);
	}
	const struct loop_cost *cost = loop == NO_ID ? NULL : &listing->analysis.loop_costs[loop];
	if (cost && cost->entries && cost->trips)
		evidence.timing.trips = (double)cost->trips / (double)cost->entries;
	rules_judge(&evidence, &finding);
	vec_push(&listing->analysis.findings, finding);
	vec_free(&evidence.members);
}

void analyze_causes(struct listing *listing)
{
	const struct session *session = listing->inputs->session;
	size_t column = 0;
	while (column < listing->event_count &&
	       !event_measures_time(session_event(session, listing->events[column].event)))
		column++;
	if (column == listing->event_count)
		return;
	uint64_t fewest = MAX(FEWEST_SAMPLES, listing->events[column].total.samples / SMALLEST_PART);
	if (listing->totals[column].samples < fewest)
		return;

	const struct function *function = &listing->function;
	const struct analysis *analysis = &listing->analysis;
	AUTO_FREE struct operands *operands = read_operands(listing);
	AUTO_FREE uint64_t *samples = NEW_ARRAY(uint64_t, function->instructions.count + 2);
	struct counts outside = {0};
	for (size_t i = 0; i < function->instructions.count; i++) {
		samples[i] = listing_counts(listing, i)[column].samples;
		if (analysis->loops.innermost[i] == NO_ID)
			counts_add(&outside, listing_counts(listing, i)[column]);
	}
	AUTO_VEC placed_sample_vec registers = {0};
	register_samples_place(listing->inputs->registers, function, &registers);
	const struct event *event = session_event(session, listing->events[column].event);
	struct evidence evidence = {listing,
	                            operands,
	                            samples,
	                            &registers,
	                            event->has_skid || event_is_clock(event),
	                            has_wide_vectors(&session->recording),
	                            .unoptimized = find_unoptimized(function, operands)};
	for (uint32_t loop = 0; loop < analysis->loops.all.count; loop++)
		if (analysis->loop_costs[loop].cost.self[column].samples >= fewest)
			judge_part(evidence, loop, analysis->loop_costs[loop].cost.self[column]);
	if (outside.samples >= fewest)
		judge_part(evidence, NO_ID, outside);
}
