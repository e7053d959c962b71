#include "query/namesakes.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "base/text.h"
#include "image/demangle.h"
#include "image/folded_code.h"

#include <elf.h>
#include <inttypes.h>

enum {
	HASHING_BATCH = 256
};

/* What follows a name, in brackets. A function gets the first that no namesake shares. */
enum detail {
	DETAIL_NONE,
	DETAIL_FILE,
	DETAIL_FOLDER,
	DETAIL_LINE,
	DETAIL_ALL,
};

/* One of several functions, or of several copies of one, that have the same plain name. */
struct member {
	struct function_ref function;
	uint64_t binary_hash;   /* spares most comparisons a look at the image */
	const char *parameters; /* "" if not known */
	const char *path;       /* of its declaration; "" if not known, NULL until asked for */
	uint32_t line;
	const struct member *original; /* if it is only a copy of that one */
	const char *name;
};

struct group {
	const char *name;
	struct member *members;
	size_t count;
	struct arena *scratch;
};

/* All inlined copies of a function in one unit have one key. */
#define KEY_OF(function)                                                               \
	((uint64_t[]){(function).inlined ? (uintptr_t)inlined_function((function).inlined) \
	                                 : (uintptr_t)(function).symbol,                   \
	              (function).inlined ? 0 : (function).folded_as})

static const char *plain_name(struct function_ref function)
{
	if (function.inlined)
		return image_inlined_name(function.image, function.inlined);
	if (function.folded_as)
		return image_demangle(function.image, function_linkage_name(function));
	return function.symbol ? image_symbol_name(function.image, function.symbol) : NULL;
}

const char *function_linkage_name(struct function_ref function)
{
	if (function.inlined)
		return function.inlined->linkage_name ?: function.inlined->name;
	if (function.folded_as)
		return image_folded_name(function.image, function.symbol, function.folded_as - 1);
	return function.symbol ? function.symbol->name : NULL;
}

/* Stubs of one name lead to one function, and a JIT compiles one function again and again. */
static bool may_have_namesakes(struct function_ref function)
{
	if (!function.symbol)
		return false;
	enum image_kind kind = image_identity(function.image)->kind;
	return kind != IMAGE_JIT && kind != IMAGE_KSYMBOL &&
	       (function.inlined || (function.symbol->origin == SYMBOL_NAMED &&
	                             function.symbol->type != STT_OBJECT && !function.symbol->is_part));
}

void namesakes_add(struct namesakes *namesakes, struct function_ref function)
{
	/* Neighbouring addresses are mostly of one function. */
	bool repeats = namesakes->added.count &&
	               words_equal(KEY_OF(function), KEY_OF(*vec_last(&namesakes->added)), 2);
	if (repeats || !may_have_namesakes(function))
		return;
	if (!namesakes->added.count)
		namesakes->known = KEY_TABLE(2, 0);
	if (key_table_add(&namesakes->known, KEY_OF(function)) == namesakes->added.count)
		vec_push(&namesakes->added, function);
}

/* Units reach one header by different ways: "a/../x.h" and "b/../x.h". */
static const char *without_detours(const char *path, struct arena *arena)
{
	AUTO_VEC string_vec parts = {0};
	text_split(path, "/", arena, &parts);
	size_t kept = 0;
	vec_each (part, &parts) {
		if (text_equal(*part, ".."))
			kept -= kept > 0;
		else if (!text_equal(*part, "."))
			parts.items[kept++] = *part;
	}
	AUTO(strbuf_free) struct strbuf text = {0};
	for (size_t i = 0; i < kept; i++)
		strbuf_printf(&text, "%s%s", i || *path == '/' ? "/" : "", parts.items[i]);
	return arena_strdup(arena, strbuf_string(&text));
}

/* It reads debug information, so it is asked only where nothing cheaper will do. */
static const char *declared_path(struct member *member, struct arena *arena)
{
	if (member->path)
		return member->path;
	struct function_ref function = member->function;
	struct source_function source = {0};
	if (function.inlined)
		source.declared = inlined_declaration(function.inlined);
	else if (!function.folded_as)
		image_function_at(function.image, function.symbol->start, &source);
	member->line = source.declared.line;
	return member->path =
	           source.declared.file ? without_detours(source.declared.file->path, arena) : "";
}

static const char *parameters_of(struct function_ref function, const char *name,
                                 struct arena *arena)
{
	AUTO_FREE char *full_name = demangle_name(function_linkage_name(function), true);
	const char *found = full_name ? strstr(full_name, arena_printf(arena, "%s(", name)) : NULL;
	return found ? arena_strdup(arena, found + strlen(name)) : "";
}

/* These bytes and the load address are equal for all images of one binary. */
static struct bytes binary_key(const struct image_identity *identity)
{
	return identity->build_id.size
	           ? (struct bytes){identity->build_id.bytes, identity->build_id.size}
	           : (struct bytes){(const uint8_t *)identity->name, strlen(identity->name)};
}

static struct member describe(struct function_ref function, const struct group *group)
{
	struct bytes binary = binary_key(image_identity(function.image));
	struct member member = {.function = function,
	                        .binary_hash = hash_bytes(binary.data, binary.size),
	                        .parameters = parameters_of(function, group->name, group->scratch)};
	if (function.inlined)
		declared_path(&member, group->scratch);
	return member;
}

static int compare_binaries(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	if (a->binary_hash != b->binary_hash)
		return COMPARE(a->binary_hash, b->binary_hash);
	const struct image_identity *first = image_identity(a->function.image),
	                            *second = image_identity(b->function.image);
	struct bytes first_key = binary_key(first), second_key = binary_key(second);
	return COMPARE(first_key.size, second_key.size)
	           ?: memcmp(first_key.data, second_key.data, first_key.size)
	           ?: COMPARE(first->load_address, second->load_address);
}

/* By binary; there the real functions come first. Copies of one function are equal. */
static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	int order = compare_binaries(a, b)
	                ?: COMPARE(!!a->function.inlined, !!b->function.inlined)
	                ?: strcmp(a->parameters, b->parameters);
	if (order)
		return order;
	return a->function.inlined ? strcmp(a->path, b->path) ?: COMPARE(a->line, b->line)
	                           : COMPARE(a->function.symbol->start, b->function.symbol->start);
}

/* The compiler's clones of a function, "f(int) [clone .cold]", have its source. */
static const char *source_of(struct member *member, bool with_parameters, struct arena *arena)
{
	const char *path = declared_path(member, arena), *clone = strstr(member->parameters, " [clone");
	size_t size = clone ? (size_t)(clone - member->parameters) : strlen(member->parameters);
	return arena_printf(arena, "%s:%u %.*s", path, member->line, with_parameters ? (int)size : 0,
	                    member->parameters);
}

/* An inlined copy is the same function as the real one that has its declaration. */
static void find_originals(struct group group)
{
	struct member *members = group.members, *end = members + group.count;
	for (struct member *member = members + 1; member < end; member++)
		if (!compare_members(member - 1, member))
			member->original = member[-1].original ?: member - 1;
	if (!end[-1].function.inlined)
		return;
	AUTO(interner_free) struct interner sources = {0};
	AUTO_FREE const struct member **firsts = NEW_ARRAY(const struct member *, 2 * group.count);
	for (struct member *member = members; member < end; member++) {
		if (member->original)
			continue;
		uint32_t exact = interner_add_string(&sources, source_of(member, true, group.scratch));
		uint32_t rough = interner_add_string(&sources, source_of(member, false, group.scratch));
		if (member->function.inlined)
			member->original = firsts[exact];
		firsts[exact] = firsts[exact] ?: member;
		firsts[rough] = firsts[rough] ?: member;
	}
}

static const char *with_last_folder(const char *path)
{
	const char *base = path_base_name(path);
	const char *slash = base > path ? memrchr(path, '/', base - 1 - path) : NULL;
	return slash ? slash + 1 : path;
}

/* A global function has no file in the symbol table, and Rust's has a unit of code generation. */
static const char *file_of(struct member *member, struct arena *arena)
{
	const struct symbol *symbol = member->function.symbol;
	if (!member->function.inlined && symbol->file && !member->function.folded_as)
		return strstr(symbol->file, "-cgu.") ? "" : path_base_name(symbol->file);
	bool is_worth_reading = member->path || !may_be_mangled(symbol->name);
	return is_worth_reading ? path_base_name(declared_path(member, arena)) : "";
}

static const char *detail_of(struct member *member, enum detail detail, struct arena *arena)
{
	if (detail == DETAIL_NONE)
		return "";
	const char *file = file_of(member, arena);
	if (detail == DETAIL_ALL && !member->function.inlined)
		return arena_printf(arena, "%s%s0x%" PRIx64, file, *file ? " " : "",
		                    member->function.symbol->start);
	if (detail == DETAIL_FILE || !*file || !*declared_path(member, arena))
		return file;
	if (detail == DETAIL_FOLDER)
		return with_last_folder(member->path);
	return arena_printf(arena, "%s:%u",
	                    detail == DETAIL_LINE ? path_base_name(member->path) : member->path,
	                    member->line);
}

static const char *spell(struct member *member, const char *name, bool is_overloaded,
                         enum detail detail, struct arena *arena)
{
	const char *text = detail_of(member, detail, arena);
	return arena_printf(arena, *text ? "%s%s (%s)" : "%s%s%s", name,
	                    is_overloaded ? member->parameters : "", text);
}

static void name_at_detail(struct group group, bool is_overloaded, enum detail detail)
{
	AUTO(interner_free) struct interner names = {0};
	AUTO_FREE uint32_t *ids = NEW_ARRAY(uint32_t, group.count);
	AUTO_FREE uint32_t *uses = NEW_ARRAY(uint32_t, group.count);
	for (size_t i = 0; i < group.count; i++) {
		struct member *member = &group.members[i];
		ids[i] = NO_ID;
		if (member->name || member->original)
			continue;
		ids[i] = interner_add_string(
		    &names, spell(member, group.name, is_overloaded, detail, group.scratch));
		uses[ids[i]]++;
	}
	for (size_t i = 0; i < group.count; i++)
		if (ids[i] != NO_ID && (uses[ids[i]] == 1 || detail == DETAIL_ALL))
			group.members[i].name = arena_strdup(group.scratch, interner_string(&names, ids[i]));
}

static void name_in_binary(struct group group)
{
	struct member *members = group.members, *end = members + group.count;
	if (group.count == 1) {
		members->name = group.name;
		return;
	}
	find_originals(group);
	bool is_overloaded = false;
	for (struct member *member = members; member < end; member++)
		is_overloaded |= !member->original && !text_equal(member->parameters, members->parameters);
	for (enum detail detail = DETAIL_NONE; detail <= DETAIL_ALL; detail++)
		name_at_detail(group, is_overloaded, detail);
	for (struct member *member = members; member < end; member++)
		if (member->original)
			member->name = member->original->name;
}

static const char *binary_of(const struct member *member)
{
	return image_short_name(member->function.image);
}

static const char *with_binary(const char *name, const struct member *member, struct arena *arena)
{
	char *text = arena_alloc(arena, strlen(name) + strlen(binary_of(member)) + sizeof " ()");
	*stpcpy(stpcpy(stpcpy(text, name), " ("), binary_of(member)) = ')';
	return text;
}

static bool is_in_program(const struct member *member)
{
	return image_identity(member->function.image)->kind == IMAGE_FILE &&
	       !strstr(binary_of(member), ".so");
}

/* A header's function is the same in each binary that it is inlined into. */
static bool differ_across_binaries(struct group group)
{
	const struct member *real = NULL;
	bool is_spread = false;
	struct member *end = group.members + group.count;
	for (struct member *member = group.members; member < end; member++) {
		is_spread |= !text_equal(binary_of(member), binary_of(group.members));
		if (member->function.inlined)
			continue;
		if (real && !text_equal(binary_of(member), binary_of(real)))
			return true;
		real = member;
	}
	AUTO(interner_free) struct interner sources = {0};
	for (struct member *member = group.members; is_spread && member < end; member++)
		interner_add_string(&sources, source_of(member, false, group.scratch));
	return sources.entries.count > 1;
}

/* A lone program's function keeps its name, which so does not depend on a library's stray sample.
 */
static void store_names(struct namesakes *namesakes, struct group group)
{
	struct member *end = group.members + group.count;
	bool differ = differ_across_binaries(group), has_several_programs = false;
	const char *program = NULL, *name = arena_strdup(&namesakes->text, group.members->name);
	for (struct member *member = group.members; member < end; member++) {
		if (!is_in_program(member))
			continue;
		has_several_programs |= program && !text_equal(program, binary_of(member));
		program = binary_of(member);
	}
	for (struct member *member = group.members; member < end; member++) {
		bool needs_binary = differ && (has_several_programs || !is_in_program(member));
		if (!needs_binary && text_equal(member->name, group.name))
			continue;
		const char *names[] = {name,
		                       needs_binary ? with_binary(name, member, &namesakes->text) : name};
		uint64_t *values = key_table_at(&namesakes->qualified, KEY_OF(member->function));
		values[0] = (uintptr_t)names[0];
		values[1] = (uintptr_t)names[1];
	}
}

static int compare_names(const void *a, const void *b)
{
	const char *first = ((const struct member *)a)->name,
	           *second = ((const struct member *)b)->name;
	return first == second ? 0 : strcmp(first, second);
}

/* Takes the leading members that compare equal out of `rest`. */
static struct group take_run(struct group *rest, int (*compare)(const void *, const void *))
{
	struct group run = *rest;
	for (run.count = 1; run.count < rest->count && !compare(run.members, run.members + run.count);)
		run.count++;
	rest->members += run.count;
	rest->count -= run.count;
	return run;
}

static void settle_group(struct namesakes *namesakes, struct group group)
{
	qsort(group.members, group.count, sizeof *group.members, compare_members);
	for (struct group rest = group; rest.count;)
		name_in_binary(take_run(&rest, compare_binaries));
	qsort(group.members, group.count, sizeof *group.members, compare_names);
	for (struct group rest = group; rest.count;)
		store_names(namesakes, take_run(&rest, compare_names));
}

struct hasher {
	const struct namesakes *namesakes;
	struct sort_pair *hashes;
};

static void hash_names(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	const struct hasher *hasher = context;
	size_t end = MIN((batch + 1) * HASHING_BATCH, hasher->namesakes->added.count);
	for (size_t i = batch * HASHING_BATCH; i < end; i++) {
		const char *name = plain_name(hasher->namesakes->added.items[i]);
		hasher->hashes[i] = (struct sort_pair){hash_bytes(name, strlen(name)), i};
	}
}

/* Those with another name than the first are left at the start; returns their count. */
static size_t settle_first_name(struct namesakes *namesakes, struct sort_pair *hashes, size_t count)
{
	AUTO(arena_free) struct arena scratch = {0};
	AUTO_FREE struct member *members = NEW_ARRAY(struct member, count);
	struct group group = {plain_name(namesakes->added.items[hashes->value]), members, 0, &scratch};
	size_t left = 0;
	for (size_t i = 0; i < count; i++) {
		struct function_ref function = namesakes->added.items[hashes[i].value];
		if (text_equal(plain_name(function), group.name))
			members[group.count++] = describe(function, &group);
		else
			hashes[left++] = hashes[i];
	}
	settle_group(namesakes, group);
	return left;
}

void namesakes_settle(struct namesakes *namesakes, unsigned threads)
{
	size_t count = namesakes->added.count;
	key_table_free(&namesakes->known);
	namesakes->qualified = KEY_TABLE(2, 2);
	AUTO_FREE struct sort_pair *hashes = NEW_ARRAY(struct sort_pair, count);
	parallel_each(threads, (count + HASHING_BATCH - 1) / HASHING_BATCH, hash_names,
	              &(struct hasher){namesakes, hashes});
	sort_pairs(hashes, count);
	for (size_t first = 0, end = 1; first < count; first = end++) {
		while (end < count && hashes[end].key == hashes[first].key)
			end++;
		for (size_t left = end - first; left > 1;)
			left = settle_first_name(namesakes, hashes + first, left);
	}
	vec_free(&namesakes->added);
}

const char *namesakes_name(const struct namesakes *namesakes, struct function_ref function,
                           enum name_scope scope)
{
	uint32_t id = scope != NAME_PLAIN && namesakes->qualified.count
	                  ? key_table_find(&namesakes->qualified, KEY_OF(function))
	                  : NO_ID;
	if (id == NO_ID)
		return plain_name(function);
	return (const char *)(uintptr_t)key_table_values(&namesakes->qualified,
	                                                 id)[scope - NAME_IN_BINARY];
}

void namesakes_free(struct namesakes *namesakes)
{
	vec_free(&namesakes->added);
	key_table_free(&namesakes->known);
	key_table_free(&namesakes->qualified);
	arena_free(&namesakes->text);
}

bool function_may_be_called(struct function_ref function, const char *name)
{
	if (!may_have_namesakes(function) || !text_starts_with(name, plain_name(function)))
		return false;
	AUTO(arena_free) struct arena scratch = {0};
	struct group group = {plain_name(function), .scratch = &scratch};
	struct member member = describe(function, &group);
	for (enum detail detail = DETAIL_NONE; detail <= DETAIL_ALL; detail++) {
		for (int is_overloaded = 0; is_overloaded < 2; is_overloaded++) {
			const char *own = spell(&member, group.name, is_overloaded, detail, &scratch);
			if (text_equal(name, own) || text_equal(name, with_binary(own, &member, &scratch)))
				return true;
		}
	}
	return false;
}

struct streamed_function {
	struct member member; /* only `function` is set until a namesake appears */
	const char *names[2]; /* by scope, after NAME_PLAIN; NULL until settled */
	uint32_t binary;
	bool has_real_copy;
	/* The real functions of one name in one binary whose sources have not been read yet. */
	struct streamed_function *next_unread, *last_unread;
	bool reads_sources; /* in the first of the name in its binary */
};

void name_stream_init(struct name_stream *stream)
{
	/* The lock is held briefly and often, so it is better to spin than to sleep. */
	*stream = (struct name_stream){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
	                               .known = KEY_TABLE(2, 0)};
}

void name_stream_free(struct name_stream *stream)
{
	key_table_free(&stream->known);
	vec_free(&stream->functions);
	interner_free(&stream->claims);
	interner_free(&stream->binaries);
	vec_free(&stream->holders);
	arena_free(&stream->text);
}

enum claim_kind {
	CLAIM_PLAIN,
	CLAIM_ANYWHERE,
	CLAIM_IN_BINARY, /* this and the rest hold for one binary */
	CLAIM_FAMILY,
	CLAIM_SOURCE, /* this and the next hold for one plain name */
	CLAIM_ADDRESS,
};

/* Returns the first function that claimed this text. Texts of different kinds are unrelated. */
static struct streamed_function *claim(struct name_stream *stream,
                                       struct streamed_function *function, enum claim_kind kind,
                                       const char *text)
{
	AUTO(strbuf_free) struct strbuf key = {0};
	strbuf_putc(&key, (char)kind);
	strbuf_add(&key, text, strlen(text) + 1);
	if (kind >= CLAIM_IN_BINARY)
		strbuf_add(&key, &function->binary, sizeof function->binary);
	if (kind >= CLAIM_SOURCE)
		strbuf_puts(&key, plain_name(function->member.function));
	uint32_t id = interner_add(&stream->claims, key.data, key.size);
	if (id == stream->holders.count)
		vec_push(&stream->holders, function);
	return stream->holders.items[id];
}

static uint32_t number_binary(struct name_stream *stream, const struct image *image)
{
	const struct image_identity *identity = image_identity(image);
	struct bytes bytes = binary_key(identity);
	AUTO(strbuf_free) struct strbuf key = {0};
	strbuf_add(&key, &identity->load_address, sizeof identity->load_address);
	strbuf_add(&key, bytes.data, bytes.size);
	return interner_add(&stream->binaries, key.data, key.size);
}

static struct streamed_function *
claim_source(struct name_stream *stream, struct streamed_function *function, bool with_parameters)
{
	return claim(stream, function, CLAIM_SOURCE,
	             source_of(&function->member, with_parameters, &stream->text));
}

/* Sources cost debug information, and matter only once a binary has inlined code of the name. */
static bool needs_source(struct name_stream *stream, struct streamed_function *function,
                         const char *plain)
{
	struct streamed_function *first = claim(stream, function, CLAIM_FAMILY, plain);
	if (first->reads_sources)
		return true;
	if (!function->member.function.inlined) {
		if (first->last_unread)
			first->last_unread->next_unread = function;
		first->last_unread = function;
		return false;
	}
	for (struct streamed_function *real = first; first->last_unread && real;
	     real = real->next_unread) {
		claim_source(stream, real, true);
		claim_source(stream, real, false);
	}
	return first->reads_sources = true;
}

/* Returns the earlier function that this is a copy of, or else the function itself. */
static struct streamed_function *earlier_copy(struct name_stream *stream,
                                              struct streamed_function *function, const char *plain)
{
	struct member *member = &function->member;
	struct streamed_function *exact = function, *rough = function;
	if (needs_source(stream, function, plain)) {
		exact = claim_source(stream, function, true);
		rough = claim_source(stream, function, false);
	}
	if (member->function.inlined)
		return exact;
	AUTO(strbuf_free) struct strbuf address = {0};
	strbuf_hex(&address, member->function.symbol->start, 0, ' ');
	struct streamed_function *twin =
	    claim(stream, function, CLAIM_ADDRESS, strbuf_string(&address));
	struct streamed_function *inlined = *rough->member.parameters ? exact : rough;
	if (twin != function || !inlined->member.function.inlined || inlined->has_real_copy ||
	    strstr(member->parameters, " [clone"))
		return twin;
	inlined->has_real_copy = true;
	return inlined;
}

/* A name grows until it is free in its binary, and could not mean the holder of the plain name. */
static const char *free_name(struct name_stream *stream, struct streamed_function *function,
                             const char *plain)
{
	struct member *member = &function->member,
	              *first = &claim(stream, function, CLAIM_IN_BINARY, plain)->member;
	if (first == member)
		return plain;
	bool is_overloaded = !text_equal(member->parameters, first->parameters);
	declared_path(first, &stream->text);
	declared_path(member, &stream->text);
	const char *name = plain;
	for (enum detail detail = DETAIL_NONE; detail <= DETAIL_ALL; detail++) {
		name = spell(member, plain, is_overloaded, detail, &stream->text);
		if (!text_equal(name, spell(first, plain, is_overloaded, detail, &stream->text)) &&
		    claim(stream, function, CLAIM_IN_BINARY, name) == function)
			break;
	}
	return name;
}

static bool share_inlined_source(struct member *a, struct member *b, struct arena *arena)
{
	return (a->function.inlined || b->function.inlined) &&
	       text_equal(declared_path(a, arena), declared_path(b, arena)) && a->line == b->line;
}

static void name_namesake(struct name_stream *stream, struct streamed_function *function,
                          const char *plain)
{
	struct member *member = &function->member;
	*member = describe(member->function, &(struct group){plain, .scratch = &stream->text});
	function->binary = number_binary(stream, member->function.image);
	const struct streamed_function *original = earlier_copy(stream, function, plain);
	if (original != function) {
		memcpy(function->names, original->names, sizeof function->names);
		return;
	}
	const char *name = function->names[0] = function->names[1] = free_name(stream, function, plain);
	struct member *other = &claim(stream, function, CLAIM_ANYWHERE, name)->member;
	if (!text_equal(binary_of(member), binary_of(other)) &&
	    !share_inlined_source(member, other, &stream->text))
		function->names[1] = with_binary(name, member, &stream->text);
}

const char *name_stream_find(struct name_stream *stream, struct function_ref function,
                             enum name_scope scope, uint32_t *ticket)
{
	const char *plain = plain_name(function); /* so that demangling needs no lock */
	*ticket = NO_ID;
	if (scope == NAME_PLAIN || !may_have_namesakes(function))
		return plain;
	LOCK_SCOPE(&stream->lock);
	uint32_t id = key_table_add(&stream->known, KEY_OF(function));
	if (id == stream->functions.count)
		vec_push(&stream->functions,
		         arena_copy(&stream->text, &(struct streamed_function){.member.function = function},
		                    sizeof(struct streamed_function)));
	const char *name = stream->functions.items[id]->names[scope - NAME_IN_BINARY];
	*ticket = name ? NO_ID : 2 * id + scope - NAME_IN_BINARY;
	return name ?: plain;
}

const char *name_stream_settle(struct name_stream *stream, uint64_t ticket)
{
	LOCK_SCOPE(&stream->lock);
	if (ticket / 2 >= stream->functions.count)
		return NULL;
	struct streamed_function *function = stream->functions.items[ticket / 2];
	if (!function->names[0]) {
		const char *plain = function->names[0] = function->names[1] =
		    plain_name(function->member.function);
		struct streamed_function *first = claim(stream, function, CLAIM_PLAIN, plain);
		if (first != function && !first->member.parameters)
			name_namesake(stream, first, plain);
		if (first != function)
			name_namesake(stream, function, plain);
		stream->settled++;
	}
	return function->names[ticket % 2];
}
