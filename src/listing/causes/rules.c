/* The rules, and their tests. A wrong cause is worse than none, so a close case gets no cause. */
#include "base/text.h"
#include "listing/causes/evidence.h"

#include <math.h>

enum {
	CACHE_LINE = 64,
	MIB = 1 << 20,
	FAR_CHASE = 256 << 10, /* nothing hides the latency of a chase, even that of the second cache */
	FAR_SLOWER = 3,        /* than the estimate, which may itself be off by half */
};

#define SAY(...) finding_add(finding, &evidence->listing->arena, __VA_ARGS__)

static const struct instruction *instruction_at(const struct evidence *evidence, uint32_t index)
{
	return listing_instruction(evidence->listing, index);
}

/* Outside a modelled loop, all that is known is that the stack and the globals stay in place. */
static struct instruction_model model_at(const struct evidence *evidence, uint32_t index)
{
	if (evidence->model)
		return *loop_model_at(evidence->model, index);
	bool moves = sum_registers(&evidence->operands[index].address);
	return (struct instruction_model){{moves ? CHANGE_DATA : CHANGE_NONE, 0},
	                                  .input = {CHANGE_DATA, 0}};
}

/* A division of integers can be interrupted, so its samples also lie on itself. */
static uint64_t waits_inside(const struct evidence *evidence, uint32_t index)
{
	if (!index || evidence->operands[index].operation != OP_DIVIDE ||
	    evidence->operands[index].loads || instruction_at(evidence, index)->jump_sources)
		return 0;
	const struct operands *before = &evidence->operands[index - 1];
	bool is_quick = (before->operation == OP_MOVE || before->operation == OP_SIMPLE) &&
	                !before->loads && !before->stores &&
	                !instruction_at(evidence, index - 1)->jump_sources;
	return is_quick ? evidence->samples[index] : 0;
}

/* The samples that waited for an instruction. A compare may retire as one with its jump. */
static uint64_t waits_for(const struct evidence *evidence, uint32_t index)
{
	const struct function *function = &evidence->listing->function;
	const uint64_t *samples = evidence->samples;
	if (!evidence->is_late || index + 1 == function->instructions.count)
		return samples[index];
	if (!function->arch->code->fuses_compare_and_jump)
		return MAX(samples[index], samples[index + 1]);
	const struct instruction *next = instruction_at(evidence, index + 1);
	if (!is_conditional_branch(next) || samples[index + 1])
		return samples[index + 1] + waits_inside(evidence, index);
	return samples[index + 2] + (next->jump_index == NO_ID ? 0 : samples[next->jump_index]);
}

/* Some instructions, with the share of the samples that waited for them. */
struct suspects {
	u32_vec all;
	uint32_t worst;
	double share;
};

typedef bool instruction_test(const struct evidence *evidence, uint32_t index);

static void suspects_free(struct suspects *suspects)
{
	vec_free(&suspects->all);
}

#define SUSPECTS AUTO(suspects_free) struct suspects

static struct suspects find_suspects(const struct evidence *evidence, instruction_test *test)
{
	struct suspects found = {0};
	uint64_t sum = 0;
	vec_each (index, &evidence->members) {
		if (!evidence->operands || !test(evidence, *index))
			continue;
		if (!found.all.count || waits_for(evidence, *index) > waits_for(evidence, found.worst))
			found.worst = *index;
		vec_push(&found.all, *index);
		sum += waits_for(evidence, *index);
	}
	found.share = MIN(100, percent_of(sum, evidence->total));
	return found;
}

static void mark(const struct evidence *evidence, const struct suspects *suspects,
                 struct finding *finding)
{
	finding->marked = arena_copy(&evidence->listing->arena, suspects->all.items,
	                             suspects->all.count * sizeof(uint32_t));
	finding->marked_count = suspects->all.count;
}

/* "blur.c:12", or the address. */
static const char *place_of(const struct evidence *evidence, uint32_t index)
{
	struct listing *listing = evidence->listing;
	struct image *image = listing->function.image;
	/* Code that was merged from several lines has none, so the last one before it stands in. */
	for (uint32_t i = index; i + 8 > index && i <= index; i--)
		if (image_line_at(image, instruction_at(evidence, i)->address).line)
			return place_name(&listing->arena, image, instruction_at(evidence, i)->address);
	return place_name(&listing->arena, image, instruction_at(evidence, index)->address);
}

/* Whether the model's bounds cover all that an iteration does. */
static bool is_bounded(const struct evidence *evidence)
{
	const struct loop_model *model = evidence->model;
	return model && !model->has_calls && !model->has_inner_loops && !model->has_unknown_work;
}

/* How many times its estimate an iteration takes; 0 if that is unknown. */
static double slowdown(const struct evidence *evidence)
{
	if (!is_bounded(evidence))
		return 0;
	return evidence->timing.nanoseconds / (loop_model_cycles(evidence->model) * CYCLE_NANOSECONDS);
}

/* An inferred time is too long if the loop runs several times in each outer iteration. */
static bool is_measured(const struct evidence *evidence)
{
	return slowdown(evidence) > 0 && !evidence->timing.is_inferred;
}

static bool is_unoptimized(const struct evidence *evidence, struct finding *finding)
{
	if (evidence->unoptimized)
		SAY("%s", evidence->unoptimized);
	return evidence->unoptimized;
}

static bool is_atomic(const struct evidence *evidence, uint32_t index)
{
	return evidence->operands[index].operation == OP_ATOMIC;
}

static bool waits_for_atomics(const struct evidence *evidence, struct finding *finding)
{
	SUSPECTS atomics = find_suspects(evidence, is_atomic);
	if (atomics.share < 40)
		return false;
	mark(evidence, &atomics, finding);
	SAY("%.0f%% of its samples wait for atomic instructions or fences, most for the one at %s.",
	    atomics.share, place_of(evidence, atomics.worst));
	return true;
}

static uint64_t footprint_of(const struct evidence *evidence, uint32_t index)
{
	const struct operands *access = &evidence->operands[index];
	uint64_t lost = access->writes & sum_registers(&access->address);
	/* A load that alone sets its own address register leaves the next address there. */
	bool is_kept = !lost || (evidence->model && access->operation == OP_MOVE);
	vec_each (other, &evidence->members)
		is_kept &= *other == index || !(evidence->operands[*other].writes & lost);
	uint64_t footprint = measure_footprint(evidence->registers, index, &access->address, is_kept);
	if (footprint || is_kept)
		return footprint;
	/* The part of the address that is left can still show that the access ranges widely. */
	struct linear_sum rest = access->address;
	rest.base = lost & operand_bit(rest.base) ? NO_REGISTER : rest.base;
	rest.index = lost & operand_bit(rest.index) ? NO_REGISTER : rest.index;
	footprint = measure_footprint(evidence->registers, index, &rest, true);
	return footprint >= 2 * MIB ? footprint : 0;
}

static bool is_moving_access(const struct evidence *evidence, uint32_t index)
{
	const struct operands *access = &evidence->operands[index];
	return (access->loads || access->stores) && access->operation != OP_CALL &&
	       model_at(evidence, index).address.change &&
	       waits_for(evidence, index) * 50 > evidence->total;
}

/* Counts the accesses with the same registers as this one, of which an unrolled loop has several.
 */
static int64_t count_neighbours(const struct evidence *evidence, uint32_t index)
{
	int64_t count = 0;
	vec_each (other, &evidence->members)
		count += evidence->operands[*other].access_size &&
		         sum_registers(&evidence->operands[*other].address) ==
		             sum_registers(&evidence->operands[index].address);
	return count;
}

/* The hardware fetches ahead of an access that takes no more than a line at a step. */
static bool is_stream(const struct evidence *evidence, uint32_t index)
{
	struct course address = model_at(evidence, index).address;
	if (!is_moving_access(evidence, index) || address.change > CHANGE_CREEP)
		return false;
	return llabs(address.step) < CACHE_LINE ||
	       llabs(address.step) <=
	           evidence->operands[index].access_size * count_neighbours(evidence, index);
}

static const struct instruction_accesses *sampled_loads(const struct evidence *evidence,
                                                        uint32_t index)
{
	const struct listing *listing = evidence->listing;
	const struct instruction_accesses *accesses =
	    access_profile_at(&listing->inputs->accesses, listing->function.image,
	                      instruction_at(evidence, index)->address);
	return accesses && accesses->loads ? accesses : NULL;
}

/* One access holds far more samples than its neighbours, and no branch lands on it. */
static bool stands_out(const struct evidence *evidence, uint32_t index)
{
	uint64_t sampled = 0;
	vec_each (member, &evidence->members)
		sampled += evidence->samples[*member] > 0;
	return index && !instruction_at(evidence, index)->jump_sources &&
	       instruction_at(evidence, index - 1)->decoded.flow == FLOW_NEXT &&
	       waits_for(evidence, index) * sampled >= 10 * evidence->total;
}

/* Whether a register of the address is loaded on the chain, by this access or by another. */
static bool is_chased(const struct evidence *evidence, uint32_t index)
{
	vec_each (other, &evidence->members)
		if (model_at(evidence, *other).is_chased &&
		    (*other == index ||
		     evidence->operands[*other].writes & sum_registers(&evidence->operands[index].address)))
			return true;
	return false;
}

static bool is_far_access(const struct evidence *evidence, uint32_t index)
{
	if (!is_moving_access(evidence, index) || is_stream(evidence, index))
		return false;
	uint64_t footprint = footprint_of(evidence, index);
	const struct instruction_accesses *loads = sampled_loads(evidence, index);
	if (loads && loads->load_latency >= 40 * loads->loads)
		return true;
	if (footprint >= FAR_CHASE && is_chased(evidence, index))
		return true;
	if (slowdown(evidence) > 0)
		return !footprint ||
		       footprint >= (model_at(evidence, index).address.step ? MIB / 2 : 3 * MIB / 2);
	return footprint >= (stands_out(evidence, index) ? MIB : 4 * MIB);
}

static void describe_access(const struct evidence *evidence, const struct suspects *accesses,
                            const char *manner, struct finding *finding)
{
	const struct function *function = &evidence->listing->function;
	uint32_t index = accesses->worst;
	mark(evidence, accesses, finding);
	finding->is_likely = !is_measured(evidence);
	finding->stride = model_at(evidence, index).address.step;
	finding->footprint = footprint_of(evidence, index);

	AUTO(pointer_map_free) struct pointer_map map;
	pointer_map_build(&map, function->image, function->symbol);
	struct field_ref field = pointer_map_access(&map, instruction_at(evidence, index)->address);
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_puts(&text, evidence->operands[index].loads ? "load" : "store");
	if (field.type && (field.variable || field.type->kind != TYPE_SCALAR)) {
		strbuf_puts(&text, " of ");
		field_ref_name(&field, &text);
	}
	strbuf_printf(&text, " at %s, which ", place_of(evidence, index));
	if (manner)
		strbuf_puts(&text, manner);
	else
		strbuf_printf(&text, "steps %" PRId64 " bytes", finding->stride);
	if (finding->footprint >= MIB)
		strbuf_printf(&text, " over about %" PRIu64 " MiB", finding->footprint / MIB);
	else if (finding->footprint)
		strbuf_printf(&text, " over about %" PRIu64 " KiB", finding->footprint >> 10);
	SAY("%.0f%% of its samples wait for %sthe %s.", accesses->share,
	    accesses->all.count > 1 ? "such accesses, most for " : "", strbuf_string(&text));

	const struct instruction_accesses *loads = sampled_loads(evidence, index);
	if (!loads)
		return;
	enum origin usual = 0;
	for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++)
		usual = loads->origins[origin] > loads->origins[usual] ? origin : usual;
	SAY("%.0f%% of its sampled loads came from %s.",
	    percent_of(loads->origins[usual], loads->loads), origin_name(usual));
}

static bool waits_for_memory(const struct evidence *evidence, const struct suspects *accesses)
{
	return slowdown(evidence) > 0
	           ? slowdown(evidence) >= FAR_SLOWER && accesses->share >= 40
	           : accesses->share >= 50 ||
	                 (accesses->share >= 35 && stands_out(evidence, accesses->worst));
}

static bool chases_pointers(const struct evidence *evidence, struct finding *finding)
{
	SUSPECTS far = find_suspects(evidence, is_far_access);
	if (!waits_for_memory(evidence, &far) || !is_chased(evidence, far.worst))
		return false;
	describe_access(evidence, &far, "follows a chain of loads", finding);
	return true;
}

static bool strides(const struct evidence *evidence, struct finding *finding)
{
	SUSPECTS far = find_suspects(evidence, is_far_access);
	if (!waits_for_memory(evidence, &far) ||
	    model_at(evidence, far.worst).address.change != CHANGE_STEP)
		return false;
	describe_access(evidence, &far, NULL, finding);
	return true;
}

static bool scatters(const struct evidence *evidence, struct finding *finding)
{
	SUSPECTS far = find_suspects(evidence, is_far_access);
	if (!waits_for_memory(evidence, &far))
		return false;
	describe_access(evidence, &far, "goes to computed addresses", finding);
	return true;
}

static bool streams(const struct evidence *evidence, struct finding *finding)
{
	SUSPECTS near = find_suspects(evidence, is_stream);
	if (slowdown(evidence) == 0 || !waits_for_memory(evidence, &near) ||
	    footprint_of(evidence, near.worst) < 8 * MIB)
		return false;
	describe_access(evidence, &near, NULL, finding);
	return true;
}

static bool is_division(const struct evidence *evidence, uint32_t index)
{
	enum operation operation = evidence->operands[index].operation;
	return operation == OP_DIVIDE || operation == OP_FLOAT_DIVIDE || operation == OP_ROOT;
}

static bool divides(const struct evidence *evidence, struct finding *finding)
{
	SUSPECTS found = find_suspects(evidence, is_division);
	const struct loop_model *model = evidence->model;
	bool is_limit = is_bounded(evidence) && slowdown(evidence) < FAR_SLOWER &&
	                model->divider_cycles >= MAX(model->chain_cycles, 1.5 * model->issue_cycles);
	if (found.share < (is_limit ? 15 : 45))
		return false;
	mark(evidence, &found, finding);
	bool is_root = evidence->operands[found.worst].operation == OP_ROOT;
	SAY("%.0f%% of its samples wait for the divider, most for the %s at %s.%s", found.share,
	    is_root ? "root" : "division", place_of(evidence, found.worst),
	    !is_root && model_at(evidence, found.worst).has_fixed_divisor
	        ? " The divisor never changes in the loop."
	        : "");
	return true;
}

static bool is_data_branch(const struct evidence *evidence, uint32_t index)
{
	const struct instruction *instruction = instruction_at(evidence, index);
	return is_conditional_branch(instruction) && instruction->jump_index != NO_ID &&
	       (!evidence->operands || model_at(evidence, index).input.change == CHANGE_DATA);
}

static bool misses_branches(const struct evidence *evidence, struct finding *finding)
{
	const struct branch_cost *branches = evidence->listing->analysis.branches;
	SUSPECTS missed = {0};
	uint64_t misses = 0, passes = 0;
	vec_each (index, &evidence->members) {
		if (!branches)
			return false;
		passes += branches[*index].passes;
		misses += branches[*index].mispredicted;
		if (!branches[*index].mispredicted)
			continue;
		if (!missed.all.count ||
		    branches[*index].mispredicted > branches[missed.worst].mispredicted)
			missed.worst = *index;
		vec_push(&missed.all, *index);
	}
	/* A miss costs about as much as sixty instructions. */
	if (!branches || misses < 10 || misses * 60 < passes)
		return false;
	const struct branch_cost *worst = &branches[missed.worst];
	mark(evidence, &missed, finding);
	SAY("The branch at %s was mispredicted in %.0f%% of its records.",
	    place_of(evidence, missed.worst),
	    percent_of(worst->mispredicted, worst->mispredicted + worst->predicted));
	return true;
}

/* After a miss, the processor starts again with nothing in flight, and the samples gather there. */
static uint64_t landings_at(const struct evidence *evidence, uint32_t index)
{
	bool goes_on = index < evidence->listing->function.instructions.count &&
	               decoded_falls_through(&instruction_at(evidence, index)->decoded);
	return evidence->samples[index] + (goes_on ? evidence->samples[index + 1] : 0);
}

static bool lands_after_branches(const struct evidence *evidence, struct finding *finding)
{
	const struct branch_cost *branches = evidence->listing->analysis.branches;
	AUTO(key_table_free) struct key_table counted = KEY_TABLE(1, 0);
	SUSPECTS found = {0};
	uint64_t sum = 0, most = 0, sampled = 0;
	vec_each (index, &evidence->members) {
		sampled += evidence->samples[*index] > 0;
		if (!is_data_branch(evidence, *index) || (branches && branches[*index].predicted))
			continue;
		uint64_t ends[] = {*index + 1, instruction_at(evidence, *index)->jump_index};
		uint64_t stays = landings_at(evidence, ends[0]), jumps = landings_at(evidence, ends[1]);
		if (MIN(stays, jumps) * 6 < MAX(stays, jumps) || (stays + jumps) * 20 < evidence->total)
			continue;
		vec_push(&found.all, *index);
		found.worst = stays + jumps > most ? *index : found.worst;
		most = MAX(most, stays + jumps);
		for (size_t i = 0; i < ARRAY_COUNT(ends); i++) {
			uint32_t known = counted.count;
			sum += key_table_add(&counted, &ends[i]) == known ? landings_at(evidence, ends[i]) : 0;
		}
	}
	found.share = MIN(100, percent_of(sum, evidence->total));
	if (slowdown(evidence) == 0 ? found.share < MAX(45, percent_of(counted.count, sampled))
	                            : found.share < 25 || slowdown(evidence) < 2.5)
		return false;
	finding->is_likely = !is_measured(evidence);
	mark(evidence, &found, finding);
	SAY("%.0f%% of its samples lie where branches on data land, most after the one at %s, which "
	    "goes both ways.",
	    found.share, place_of(evidence, found.worst));
	return true;
}

static bool is_chained(const struct evidence *evidence, uint32_t index)
{
	return model_at(evidence, index).is_chained;
}

static bool has_long_chain(const struct evidence *evidence, struct finding *finding)
{
	const struct loop_model *model = evidence->model;
	if (!is_bounded(evidence) || model->chain_cycles < MAX(2.5, 1.5 * model->issue_cycles) ||
	    slowdown(evidence) >= FAR_SLOWER || (slowdown(evidence) > 0 && slowdown(evidence) < 0.4) ||
	    (evidence->timing.trips > 0 && evidence->timing.trips < 12))
		return false;
	SUSPECTS chain = find_suspects(evidence, is_chained);
	if (chain.share < (slowdown(evidence) > 0 ? 20 : 50))
		return false;
	/* A chain of loads may be waiting for memory instead. */
	vec_each (index, &chain.all)
		if (slowdown(evidence) == 0 && model_at(evidence, *index).is_chased &&
		    footprint_of(evidence, *index) - 1 >= FAR_CHASE)
			return false;
	mark(evidence, &chain, finding);
	finding->is_likely = slowdown(evidence) == 0;
	SAY("Each iteration waits about %.0f cycles for a chain of %zu instruction%s%s at %s, and "
	    "could "
	    "be issued in %.1f.",
	    model->chain_cycles, chain.all.count, chain.all.count == 1 ? "" : "s",
	    model->is_chained_through_memory ? " through memory" : "", place_of(evidence, chain.worst),
	    model->issue_cycles);
	return true;
}

/* The widest vectors that the loop computes or accesses; 0 if it is scalar. */
static unsigned vector_size(const struct evidence *evidence)
{
	unsigned size = 0;
	vec_each (index, &evidence->model->path) {
		const struct operands *one = &evidence->operands[*index];
		if (one->access_size >= 16 || one->operation > OP_SIMPLE)
			size = MAX(size, one->vector_size);
	}
	return size;
}

static bool runs_freely(const struct evidence *evidence)
{
	return is_bounded(evidence) && slowdown(evidence) < FAR_SLOWER &&
	       (evidence->timing.trips == 0 || evidence->timing.trips >= 12);
}

/* Whether a register feeds its own next value and is stored as an item, as a running total is. */
static bool is_stored_recurrence(const struct evidence *evidence, unsigned number)
{
	uint64_t derived = BIT(number);
	bool is_stored = false;
	vec_each (index, &evidence->model->path) {
		const struct operands *one = &evidence->operands[*index];
		bool is_derived = one->reads & derived;
		is_stored |= is_derived && one->stores && model_at(evidence, *index).address.change;
		derived = is_derived ? derived | one->writes : derived & ~one->writes;
	}
	return is_stored && derived & BIT(number);
}

static bool has_recurrence(const struct evidence *evidence)
{
	const struct loop_model *model = evidence->model;
	for (unsigned number = 0; number < OPERAND_REGISTERS; number++)
		if (model->written & BIT(number) && number != FLAGS_REGISTER &&
		    !(number < GENERAL_REGISTERS && model->steps[number]) &&
		    is_stored_recurrence(evidence, number))
			return true;
	return false;
}

static bool is_scalar(const struct evidence *evidence, struct finding *finding)
{
	const struct loop_model *model = evidence->model;
	if (!runs_freely(evidence) || vector_size(evidence) || model->exits != 1)
		return false;
	unsigned accesses = 0, width = 0;
	int64_t copies = 1;
	vec_each (index, &evidence->members) {
		const struct operands *one = &evidence->operands[*index];
		struct instruction_model known = model_at(evidence, *index);
		if (is_data_branch(evidence, *index) || one->operation == OP_DIVIDE ||
		    (known.is_chained && known.input.change == CHANGE_DATA && one->operation > OP_SIMPLE))
			return false;
		if (!one->access_size || !known.address.change)
			continue;
		if (known.address.change != CHANGE_STEP ||
		    llabs(known.address.step) > one->access_size * count_neighbours(evidence, *index))
			return false;
		accesses++;
		copies = MAX(copies, llabs(known.address.step) / one->access_size);
		width = MAX(width, one->access_size);
	}
	if (!accesses || model->is_chained_through_memory || has_recurrence(evidence) ||
	    model->chain_cycles > MAX((double)copies + 1, model->issue_cycles))
		return false;
	finding->is_likely = slowdown(evidence) == 0;
	SAY("It takes adjacent items of %u byte%s one at a time, and no iteration needs more of the "
	    "last "
	    "than a sum.",
	    width, width == 1 ? "" : "s");
	return true;
}

static bool is_narrow(const struct evidence *evidence, struct finding *finding)
{
	if (!runs_freely(evidence) || vector_size(evidence) != 16 || !evidence->has_wide_cpu)
		return false;
	vec_each (index, &evidence->model->path)
		if (evidence->operands[*index].vector_size && !evidence->operands[*index].could_be_wider)
			return false;
	finding->is_likely = slowdown(evidence) == 0;
	SAY("Its vectors have 16 bytes, but both the build and the recorded processor allow 32.");
	return true;
}

static bool is_vectorized(const struct evidence *evidence, struct finding *finding)
{
	if (!is_bounded(evidence) || slowdown(evidence) >= FAR_SLOWER || vector_size(evidence) < 16)
		return false;
	/* With no time, only data that fits the caches shows that the loop does not wait. */
	vec_each (index, &evidence->members)
		if (slowdown(evidence) == 0 && is_moving_access(evidence, *index) &&
		    waits_for(evidence, *index) * 4 > evidence->total &&
		    footprint_of(evidence, *index) - 1 >= MIB)
			return false;
	finding->is_likely = slowdown(evidence) == 0;
	SAY("It works on vectors of %u bytes%s.", vector_size(evidence),
	    vector_size(evidence) == 16 && evidence->has_wide_cpu
	        ? "; with -march=native, the recorded processor could take 32"
	        : "");
	return true;
}

static bool keeps_pace(const struct evidence *evidence, struct finding *finding)
{
	(void)finding;
	return slowdown(evidence) > 0 && slowdown(evidence) <= 1.5;
}

static bool is_short(const struct evidence *evidence, struct finding *finding)
{
	if (!is_bounded(evidence) || evidence->timing.trips == 0 || evidence->timing.trips >= 12)
		return false;
	SAY("It ends after about %.0f iterations, so entering and leaving it may be much of the cost.",
	    evidence->timing.trips);
	return true;
}

static bool is_access(const struct evidence *evidence, uint32_t index)
{
	return evidence->operands[index].loads;
}

static bool is_undecided(const struct evidence *evidence, struct finding *finding)
{
	SUSPECTS loads = find_suspects(evidence, is_access);
	double share =
	    loads.all.count ? percent_of(waits_for(evidence, loads.worst), evidence->total) : 0;
	if (!evidence->operands)
		SAY("The operands of its instructions cannot be read.");
	else if (share >= 30)
		SAY("%.0f%% of its samples wait for the load at %s, but nothing shows that it misses the "
		    "cache.",
		    MIN(share, 100), place_of(evidence, loads.worst));
	return true;
}

static const struct rule rules[] = {
    {"unoptimized", CAUSE_UNOPTIMIZED, is_unoptimized, "is not optimized",
     "build with -O2, or cargo's --release, and record again"},
    {"atomic-instructions", CAUSE_ATOMICS, waits_for_atomics, "waits for atomic operations",
     "work on a variable of the thread's own, and update the shared one once at the end"},
    {"missed-branches", CAUSE_BRANCHES, misses_branches, "mispredicts branches",
     "compute both sides and select one, or sort the data so that the branch is predictable"},
    {"chase", CAUSE_MEMORY, chases_pointers, "waits for memory",
     "make the chain shorter, keep its items in an array in the order of their use, or follow "
     "several chains at once"},
    {"stride", CAUSE_MEMORY, strides, "waits for memory",
     "swap the loops, or lay the data out anew, so that the inner loop steps through adjacent "
     "bytes"},
    {"scatter", CAUSE_MEMORY, scatters, "waits for memory",
     "make the data smaller, visit it in order of address, or prefetch some iterations ahead"},
    {"divide", CAUSE_DIVIDE, divides, "waits for divisions or roots",
     "multiply by a reciprocal, mask by a power of two, or make the divisor a constant"},
    {"branch-landings", CAUSE_BRANCHES, lands_after_branches, "mispredicts branches",
     "compute both sides and select one, or sort the data so that the branch is predictable"},
    {"stream", CAUSE_MEMORY, streams, "waits for memory",
     "use smaller items, or do all the passes over one block while it is in the cache"},
    {"chain", CAUSE_DEPENDENCY, has_long_chain, "waits for its previous iteration",
     "keep several independent results in registers, and combine them after the loop"},
    {"scalar", CAUSE_NOT_VECTORIZED, is_scalar, "is not vectorized",
     "build with -O3, and declare pointers that cannot overlap as restrict"},
    {"narrow", CAUSE_NOT_VECTORIZED, is_narrow, "uses narrow vectors",
     "build with -march=native -mprefer-vector-width=256"},
    {"vectorized", CAUSE_NONE, is_vectorized, "runs near the speed of its instructions",
     "do this work less often, or on several threads"},
    {"at-pace", CAUSE_NONE, keeps_pace, "runs near the speed of its instructions",
     "do this work less often, or on several threads"},
    {"short", CAUSE_UNKNOWN, is_short, "is too short to judge",
     "make its count a constant, so that the compiler can unroll it, or swap it with the outer "
     "loop"},
    {"undecided", CAUSE_UNKNOWN, is_undecided, "has no clear cause",
     "record with -b for branch misses, or with 'hotlens mem record' for cache misses"},

    /* These are sums by call, or of the whole run. */
    {"allocation", CAUSE_ALLOCATION, NULL, "allocating and freeing memory",
     "reuse the objects, reserve the size beforehand, or take them from one arena"},
    {"locks", CAUSE_ATOMICS, NULL, "taking and releasing locks",
     "take the lock once for a batch of work, or give each thread data of its own"},
    {"library-call", CAUSE_LIBRARY_CALLS, NULL, "calls of",
     "call it less often or on less data: move it out of the loop, or keep its result"},
    {"system-call", CAUSE_SYSTEM_CALLS, NULL, "system calls through",
     "do more in each call, as with a larger buffer"},
    {"page-faults", CAUSE_PAGE_FAULTS, NULL, "page faults",
     "keep and reuse the memory, or ask for huge pages with madvise(MADV_HUGEPAGE)"},
    {"waiting", CAUSE_WAITING, NULL, "waiting", "wait less often, or do other work meanwhile"},
    {"kernel", CAUSE_UNKNOWN, NULL, "other work of the kernel",
     "record with -g, and see 'hotlens report -d [kernel.kallsyms]'"},
    {"unreadable", CAUSE_UNKNOWN, NULL, "code that cannot be read in",
     "give its binary and symbols with --symfs"},
    {"flat", CAUSE_UNKNOWN, NULL, "a flat profile",
     "profile-guided and link-time optimization (-fprofile-use, -flto), or do less work"},
};

static void apply_rules(const struct evidence *evidence, struct finding *finding)
{
	const struct loop_timing *timing = &evidence->timing;
	finding->nanoseconds = timing->nanoseconds;
	finding->trips = timing->trips;
	finding->is_scalar =
	    evidence->model && !evidence->model->has_inner_loops && !vector_size(evidence);
	if (is_bounded(evidence))
		finding->estimate = loop_model_cycles(evidence->model) * CYCLE_NANOSECONDS;
	const char *method = timing->is_inferred ? "inferred from an outer counter" : "measured";
	int digits = timing->nanoseconds < 1 ? 2 : timing->nanoseconds < 10;
	if (evidence->model && slowdown(evidence) > 0)
		SAY("%.*f ns an iteration, %s; its %zu instructions need about %.1f ns, by estimate.",
		    digits, timing->nanoseconds, method, evidence->model->path.count, finding->estimate);
	else if (timing->nanoseconds > 0)
		SAY("%.*f ns an iteration with all that it runs, %s.", digits, timing->nanoseconds, method);
	for (finding->rule = rules; !finding->rule->holds(evidence, finding);)
		finding->rule++;
}

void rules_judge(const struct evidence *evidence, struct finding *finding)
{
	struct finding untimed = *finding;
	apply_rules(evidence, finding);
	bool is_too_short = slowdown(evidence) > 0 && slowdown(evidence) < 1.0 / FAR_SLOWER;
	bool is_too_long = !finding->rule->cause && slowdown(evidence) >= FAR_SLOWER;
	if (!evidence->timing.is_inferred || !(is_too_short || is_too_long))
		return;
	/* Nothing bears out such an inferred time, so it is dropped. */
	struct evidence without_time = *evidence;
	without_time.timing.nanoseconds = 0;
	apply_rules(&without_time, &untimed);
	*finding = untimed;
}

const struct rule *rule_named(const char *name)
{
	const struct rule *rule = rules;
	while (!text_equal(rule->name, name))
		rule++;
	return rule;
}
