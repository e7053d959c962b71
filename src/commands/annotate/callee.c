#include "commands/annotate/callee.h"

#include "base/text.h"
#include "query/function_name.h"

#include <elf.h>

static bool exports(const struct function_name *name, struct image *image,
                    const struct symbol *symbol)
{
	return symbol->origin == SYMBOL_NAMED && symbol->binding != STB_LOCAL &&
	       function_name_matches(name, image, symbol, false);
}

static bool may_serve(struct image *image, struct image *user)
{
	const struct image_identity *own = image_identity(image), *other = image_identity(user);
	if (image == user)
		return false;
	if (other->kind != IMAGE_FILE)
		return own->kind == IMAGE_KERNEL || own->kind == IMAGE_MODULE;
	return own->kind == IMAGE_FILE && strstr(path_base_name(own->name), ".so");
}

static struct callee search_image(const struct function_name *name, struct image *image)
{
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols);
	for (size_t i = 0; i < count; i++)
		if (exports(name, image, &symbols[i]))
			return (struct callee){image, &symbols[i], symbols[i].start};
	return (struct callee){0};
}

/* The recording does not say how the loader bound a name, so the likeliest binaries come first. */
static struct callee find_definition(const char *text, const struct function *function,
                                     const struct image_set *images,
                                     const struct sampled_functions *sampled)
{
	struct function_name name = function_name_from(text);
	struct callee found = search_image(&name, function->image);
	vec_each (other, &sampled->all)
		if (!found.symbol && may_serve(other->image, function->image) &&
		    exports(&name, other->image, other->symbol))
			found = (struct callee){other->image, other->symbol, other->symbol->start};
	int32_t pid = image_identity(function->image)->pid;
	for (int same_process = 1; same_process >= 0; same_process--) {
		for (uint32_t id = 0; !found.symbol && id < image_set_count(images); id++) {
			struct image *image = image_set_get(images, id);
			if ((image_identity(image)->pid == pid) == same_process &&
			    may_serve(image, function->image) && image_arch(image) == function->arch)
				found = search_image(&name, image);
		}
	}
	return found;
}

struct callee callee_of(const struct function *function, const struct instruction *instruction,
                        const struct image_set *images, const struct sampled_functions *sampled)
{
	const struct target_name *target = &instruction->target;
	bool is_direct = instruction->decoded.reference == REFERENCE_BRANCH;
	struct callee direct = {function->image, is_direct ? target->symbol : NULL,
	                        instruction->decoded.target};
	if (!target->name || (target->symbol && target->symbol->origin != SYMBOL_PLT))
		return direct;
	AUTO_FREE char *name = xstrndup(target->name, strcspn(target->name, "@"));
	struct callee defined = find_definition(name, function, images, sampled);
	return defined.symbol ? defined : direct;
}
