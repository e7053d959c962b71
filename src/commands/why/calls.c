#include "commands/why/calls.h"

#include "base/text.h"
#include "image/own_code.h"
#include "stack/stack.h"

#include <fnmatch.h>

/* What a frame says of the time under it. A greater one overrules a lesser. */
enum role {
	ROLE_CODE, /* its loops are judged */
	ROLE_LIBRARY,
	ROLE_KERNEL,
	ROLE_SYSTEM_CALL,
	ROLE_LOCK,
	ROLE_ALLOCATOR,
	ROLE_FAULT,
	ROLE_WAIT, /* of no frame, but of an off-CPU sample */
};

static const char *const rule_of_role[] = {
    [ROLE_CODE] = "unreadable",   [ROLE_LIBRARY] = "library-call",
    [ROLE_KERNEL] = "kernel",     [ROLE_SYSTEM_CALL] = "system-call",
    [ROLE_LOCK] = "locks",        [ROLE_ALLOCATOR] = "allocation",
    [ROLE_FAULT] = "page-faults", [ROLE_WAIT] = "waiting",
};

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool matches(const char *name, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if ((**patterns == '*' || **patterns == *name) && !fnmatch(*patterns, name, 0))
			return true;
	return false;
}

static enum role role_in_kernel(const char *name)
{
	if (matches(name, NAMES("*_page_fault", "handle_mm_fault", "do_mem_abort", "clear_page*")))
		return ROLE_FAULT;
	return matches(name, NAMES("do_syscall_*", "entry_SYSCALL*", "el0_svc*", "__*_sys_*", "sys_*",
	                           "*syscall_*", "system_call*", "x64_sys_call"))
	           ? ROLE_SYSTEM_CALL
	           : ROLE_KERNEL;
}

/* An interpreter is not the user's either, but it is where all the time goes, so it is judged. */
static bool is_system_library(struct image *image)
{
	return !image_is_own(image) &&
	       matches(image_short_name(image),
	               NAMES("libc[.-]*", "libm[.-]*", "libmvec*", "libstdc++*", "libc++*", "libgcc*",
	                     "libpthread*", "libatomic*", "ld-*", "\\[vdso*", "*vdso*"));
}

static enum role role_in_user(struct image *image, const struct symbol *symbol)
{
	AUTO_FREE char *name =
	    symbol ? xstrndup(symbol->name, strcspn(symbol->name, "@")) : xstrdup("");
	const char *plain = name;
	for (const char *const *prefix = NAMES("__GI_", "__libc_", "je_", "tc_", "mi_"); *prefix;
	     prefix++)
		plain += text_starts_with(plain, *prefix) ? strlen(*prefix) : 0;
	if (matches(plain, NAMES("malloc", "calloc", "realloc", "free", "cfree", "posix_memalign",
	                         "aligned_alloc", "malloc_consolidate", "_int_malloc", "_int_free*",
	                         "_int_realloc", "_Zn[wa][mj]*", "_Zd[la]Pv*", "*__r[ud]*_alloc*",
	                         "*__r[ud]*_[dr]ealloc", "runtime.mallocgc*", "runtime.gcBgMarkWorker*",
	                         "_PyObject_Malloc", "_PyObject_Free")))
		return ROLE_ALLOCATOR;
	if (matches(plain, NAMES("*pthread_mutex_*lock*", "*pthread_rwlock_*lock*", "*pthread_spin_*")))
		return ROLE_LOCK;
	if (matches(plain, NAMES("__aarch64_cas*", "__aarch64_ld*", "__aarch64_swp*")))
		return ROLE_LOCK;
	if (!image)
		return ROLE_CODE;
	bool is_linked_in = symbol && image_is_own(image) && !function_is_own(image, symbol, NULL) &&
	                    !function_source_path(image, symbol, NULL);
	return is_linked_in || is_system_library(image) || (symbol && symbol->origin == SYMBOL_PLT)
	           ? ROLE_LIBRARY
	           : ROLE_CODE;
}

bool function_is_summed(struct image *image, const struct symbol *symbol)
{
	enum image_kind kind = image_identity(image)->kind;
	return kind == IMAGE_KERNEL || kind == IMAGE_MODULE || kind == IMAGE_KSYMBOL ||
	       role_in_user(image, symbol) != ROLE_CODE;
}

static bool is_in_kernel(const struct location *location)
{
	return location->mode == MODE_KERNEL || location->mode == MODE_GUEST_KERNEL;
}

static uint64_t address_of(const struct location *location)
{
	return location->address - !!(location->flags & FRAME_RETURN_ADDRESS);
}

/* A bucket's frames, innermost first. Without a stack, that is its own location. */
static struct location_list frames_of(const struct profile *profile, size_t bucket, uint32_t *own)
{
	struct location_list stack = {0};
	if (profile->dimensions & BIT(DIM_STACK))
		stack = profile_stack(profile, bucket_get(profile, bucket, DIM_STACK));
	*own = bucket_get(profile, bucket, DIM_LOCATION);
	return stack.count ? stack : (struct location_list){own, 1};
}

struct site {
	const struct location *location; /* NULL if no code of the user's is on the stack */
	struct counts counts;
	uint32_t sum;
};

struct summer {
	struct why *why;
	uint32_t event;
	ranked_finding_vec *sums;
	struct key_table roles; /* image and symbol: enum role + 1 */
	struct interner keys;   /* of the sums: the role, then the callee */
	struct key_table site_ids;
	VEC(struct site) sites;
};

static enum role role_of(struct summer *summer, const struct location *location)
{
	uint64_t *known = key_table_at(&summer->roles,
	                               (uint64_t[]){(uintptr_t)location->image | is_in_kernel(location),
	                                            (uintptr_t)location->symbol});
	if (!*known)
		*known = 1 + (is_in_kernel(location)
		                  ? role_in_kernel(location->symbol ? location->symbol->name : "")
		                  : role_in_user(location->image, location->symbol));
	return *known - 1;
}

/* This needs no kernel symbols, and also finds the samples that are taken on the way back. */
static bool follows_system_call(const struct location *location)
{
	const struct arch *arch = location->image ? image_arch(location->image) : NULL;
	if (!arch)
		return false;
	unsigned size = MAX(2, arch->code->alignment);
	struct bytes code;
	struct error *error = image_read(location->image, location->address - size, &code);
	struct decoded decoded = {0};
	bool is_read =
	    !error &&
	    arch->code->decode(&(struct decoder){.big_endian = image_is_big_endian(location->image)},
	                       code, location->address - size, &decoded);
	error_free(error);
	return is_read && decoded.flow == FLOW_SYSCALL;
}

static bool passes_named(const struct why *why, struct location_list stack)
{
	for (size_t i = 0; i < stack.count; i++)
		vec_each (function, &why->named)
			if (function->symbol == why->profile.locations.items[stack.ids[i]].symbol)
				return true;
	return !why->named.count;
}

/* "__GI___libc_write@plt" is write, and "__memmove_avx_unaligned_erms" is memmove. */
static void put_callee(struct strbuf *text, const struct location *callee)
{
	if (!callee->symbol || callee->symbol->origin == SYMBOL_UNNAMED) {
		strbuf_puts(text, callee->image ? image_short_name(callee->image) : "unknown code");
		return;
	}
	const char *name = image_symbol_name(callee->image, callee->symbol);
	for (const char *const *prefix = NAMES("__GI_", "__libc_", "__", "_IO_new_", "_IO_"); *prefix;
	     prefix++)
		name += text_starts_with(name, *prefix) ? strlen(*prefix) : 0;
	size_t size = strcspn(name, "@");
	for (const char *const *variant = NAMES("_avx", "_evex", "_sse", "_fma", "_erms"); *variant;
	     variant++)
		if (strstr(name, *variant))
			size = MIN(size, (size_t)(strstr(name, *variant) - name));
	strbuf_add(text, name, size);
}

static void add_bucket(struct summer *summer, size_t bucket, struct strbuf *key)
{
	const struct profile *profile = &summer->why->profile;
	uint32_t own;
	struct location_list stack = frames_of(profile, bucket, &own);
	const struct location *all = profile->locations.items, *callee = NULL, *site = NULL;
	enum role role = ROLE_CODE;
	if (!passes_named(summer->why, stack))
		return;
	for (size_t i = 0; i < stack.count && !site; i++) {
		const struct location *frame = &all[stack.ids[i]];
		enum role its = role_of(summer, frame);
		if (its == ROLE_LIBRARY && role < ROLE_SYSTEM_CALL && !callee && follows_system_call(frame))
			role = ROLE_SYSTEM_CALL;
		role = MAX(role, its);
		site = its == ROLE_CODE ? frame : NULL;
		callee = site || is_in_kernel(frame) ? callee : frame;
	}
	role = summer->event == summer->why->wait_event ? ROLE_WAIT : role;
	if (role == ROLE_CODE && site && site->symbol)
		return;
	if (role == ROLE_CODE) {
		callee = site;
		site = NULL;
	}
	/* A stack that ends in a library may have lost its way, so the innermost function is named. */
	if (!site && role == ROLE_LIBRARY)
		callee = &all[stack.ids[0]];
	key->size = 0;
	strbuf_putc(key, (char)('0' + role));
	if (role == ROLE_CODE || role == ROLE_LIBRARY || role == ROLE_SYSTEM_CALL ||
	    role == ROLE_WAIT) {
		if (callee)
			put_callee(key, callee);
		else
			strbuf_puts(key,
			            site ? why_name(summer->why, site->image, site->symbol) : "unknown code");
	}
	uint32_t sum = interner_add(&summer->keys, key->data, key->size);
	uint32_t id =
	    key_table_add(&summer->site_ids, (uint64_t[]){sum, site ? (uintptr_t)site->image : 0,
	                                                  site ? address_of(site) : 0});
	if (id == summer->sites.count)
		vec_push(&summer->sites, (struct site){site, .sum = sum});
	counts_add(&summer->sites.items[id].counts, bucket_counts(profile, bucket));
}

static int compare_sites(const void *left, const void *right)
{
	const struct site *a = left, *b = right;
	return COMPARE(a->sum, b->sum)                       ?: COMPARE(!a->location, !b->location)
	       ?: COMPARE(b->counts.period, a->counts.period) ?: a->location
	           ? COMPARE(a->location->address, b->location->address)
	           : 0;
}

static void add_sum(struct summer *summer, const struct site *first, const struct site *end)
{
	struct why *why = summer->why;
	const char *key = interner_string(&summer->keys, first->sum);
	struct ranked_finding ranked = {{rule_named(rule_of_role[key[0] - '0']), .loop = NO_ID},
	                                .callee = key[1] ? arena_strdup(&why->arena, key + 1) : NULL};
	struct finding *finding = &ranked.finding;
	for (const struct site *site = first; site < end; site++)
		counts_add(&finding->counts, site->counts);
	if (finding->counts.period < why->total.period / 200)
		return;
	if (first->location && first->location->image) {
		finding->image = first->location->image;
		finding->symbol = first->location->symbol;
		finding->address = address_of(first->location);
		image_own_line_at(finding->image, finding->address, &finding->position);
	}
	AUTO(strbuf_free) struct strbuf text = {0};
	for (const struct site *site = first; site < MIN(end, first + 3); site++) {
		double share = percent_of(site->counts.period, finding->counts.period);
		if (site->location && site->location->image && (site == first || share >= 5))
			strbuf_printf(
			    &text, "%s%.0f%%%s from %s in %s", text.size ? ", " : "", share,
			    text.size ? "" : " of that comes",
			    place_name(&why->arena, site->location->image, address_of(site->location)),
			    why_name(why, site->location->image, site->location->symbol));
	}
	ranked.is_spread = first->counts.period < finding->counts.period / 20 * 19;
	if (text.size && ranked.is_spread)
		finding_add(finding, &why->arena, "%s.", strbuf_string(&text));
	vec_push(summer->sums, ranked);
}

void why_sum_calls(struct why *why, uint32_t event, ranked_finding_vec *sums)
{
	struct summer summer = {why, event, sums, KEY_TABLE(2, 1), .site_ids = KEY_TABLE(3, 0)};
	AUTO(strbuf_free) struct strbuf key = {0};
	for (size_t bucket = 0; bucket < why->profile.bucket_count; bucket++) {
		if (bucket_get(&why->profile, bucket, DIM_EVENT) != event)
			continue;
		if (event == why->event &&
		    is_in_kernel(bucket_location(&why->profile, bucket, DIM_LOCATION)))
			counts_add(&why->kernel, bucket_counts(&why->profile, bucket));
		add_bucket(&summer, bucket, &key);
	}
	vec_sort(&summer.sites, compare_sites);
	for (size_t first = 0, end = 0; first < summer.sites.count; first = end) {
		while (end < summer.sites.count &&
		       summer.sites.items[end].sum == summer.sites.items[first].sum)
			end++;
		add_sum(&summer, summer.sites.items + first, summer.sites.items + end);
	}
	key_table_free(&summer.roles);
	key_table_free(&summer.site_ids);
	interner_free(&summer.keys);
	vec_free(&summer.sites);
}

/* A stack from some frame outwards. */
struct way {
	struct location_list frames;
	uint64_t period;
};

typedef VEC(struct way) way_vec;

/* Keeps the ways whose next frame is the commonest, and returns that frame; or NULL. */
static const struct location *take_commonest(const struct profile *profile, way_vec *ways)
{
	AUTO(key_table_free) struct key_table sums = KEY_TABLE(2, 1);
	const struct location *best = NULL;
	uint64_t most = 0;
	vec_each (way, ways) {
		if (!way->frames.count)
			continue;
		const struct location *frame = &profile->locations.items[*way->frames.ids];
		uint64_t sum =
		    *key_table_at(&sums, (uint64_t[]){(uintptr_t)frame->image, frame->address}) +=
		    way->period;
		if (!best || sum > most || (sum == most && frame->address < best->address)) {
			best = frame;
			most = sum;
		}
	}
	size_t kept = 0;
	vec_each (way, ways)
		if (best && way->frames.count &&
		    profile->locations.items[*way->frames.ids].symbol == best->symbol)
			ways->items[kept++] =
			    (struct way){{way->frames.ids + 1, way->frames.count - 1}, way->period};
	ways->count = kept;
	return best;
}

void why_find_path(struct why *why, struct ranked_finding *ranked)
{
	const struct profile *profile = &why->profile;
	struct finding *finding = &ranked->finding;
	uint32_t event = finding->rule->cause == CAUSE_WAITING ? why->wait_event : why->event;
	ranked->function = finding->symbol ? why_name(why, finding->image, finding->symbol) : NULL;
	if (!finding->symbol || !(profile->dimensions & BIT(DIM_STACK)))
		return;
	AUTO_VEC way_vec ways = {0};
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		struct location_list stack = profile_stack(profile, bucket_get(profile, bucket, DIM_STACK));
		size_t depth = ranked->listing ? MIN(1, stack.count) : stack.count;
		for (size_t i = 0; i < depth && bucket_get(profile, bucket, DIM_EVENT) == event; i++) {
			const struct location *frame = &profile->locations.items[stack.ids[i]];
			if (frame->symbol != finding->symbol ||
			    (!ranked->listing && address_of(frame) != finding->address))
				continue;
			vec_push(&ways, (struct way){{stack.ids + i + 1, stack.count - i - 1},
			                             bucket_counts(profile, bucket).period});
			break;
		}
	}
	ranked->path[ranked->path_count++] = ranked->function;
	bool lacks_line = finding->position.file && !source_is_own(finding->position.file->path);
	for (unsigned depth = 0; depth < 64 && ranked->path_count < PATH_LIMIT; depth++) {
		const struct location *frame = take_commonest(profile, &ways);
		if (!frame || !frame->symbol || text_equal(frame->symbol->name, "_start"))
			break;
		ranked->caller = ranked->caller ?: frame;
		const char *name = why_name(why, frame->image, frame->symbol);
		struct source_position position;
		if (lacks_line && image_own_line_at(frame->image, address_of(frame), &position)) {
			finding_add(finding, &why->arena, "It is library code, reached from %s in %s.",
			            place_name(&why->arena, frame->image, address_of(frame)), name);
			finding->position = position;
			lacks_line = false;
		}
		if ((!image_is_own(finding->image) ? !function_is_summed(frame->image, frame->symbol)
		                                   : function_is_own(frame->image, frame->symbol, NULL)) &&
		    !text_equal(name, ranked->path[ranked->path_count - 1]))
			ranked->path[ranked->path_count++] = name;
	}
}
