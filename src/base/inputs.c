#include "base/inputs.h"

#include "base/alloc.h"
#include "base/parallel.h"

void inputs_add(struct inputs *inputs, const char *path, const struct stat *status,
                enum input_use use)
{
	struct stat found;
	if (!path || (status ? !status->st_ino : stat(path, &found) != 0))
		return;
	LOCK_SCOPE(&inputs->lock);
	uint32_t id = interner_add_string(&inputs->paths, path);
	if (id == inputs->files.count)
		vec_add(&inputs->files)->path = xstrdup(path);
	struct input_file *file = &inputs->files.items[id];
	file->status = status ? *status : found;
	/* A pipe's mode says nothing of what went into it. */
	if (use == INPUT_CONTENT && !S_ISREG(file->status.st_mode))
		use = INPUT_SECRET;
	file->use = MAX(file->use, use);
}

void inputs_free(struct inputs *inputs)
{
	vec_each (file, &inputs->files)
		free(file->path);
	vec_free(&inputs->files);
	interner_free(&inputs->paths);
}

bool inputs_include(struct inputs *inputs, const struct stat *status)
{
	LOCK_SCOPE(&inputs->lock);
	vec_each (file, &inputs->files)
		if (is_same_inode(&file->status, status))
			return true;
	return false;
}

void inputs_mark_packed(struct inputs *inputs, const char *path)
{
	LOCK_SCOPE(&inputs->lock);
	uint32_t id = path ? interner_find(&inputs->paths, path, strlen(path)) : NO_ID;
	if (id == NO_ID)
		return;
	struct input_file *file = &inputs->files.items[id];
	file->is_exposed = file->use == INPUT_SECRET ||
	                   (file->use == INPUT_CONTENT && !file_is_public(path, &file->status));
}

static int compare_paths(const void *left, const void *right)
{
	const struct input_file *a = left, *b = right;
	return strcmp(a->path, b->path);
}

void inputs_take_exposed(struct inputs *inputs, size_t most_hidden, struct strbuf *list)
{
	LOCK_SCOPE(&inputs->lock);
	AUTO_VEC VEC(struct input_file) exposed = {0};
	vec_each (file, &inputs->files) {
		if (file->is_exposed)
			vec_push(&exposed, *file);
		file->is_exposed = false;
	}
	vec_sort(&exposed, compare_paths);
	size_t hidden = 0;
	vec_each (file, &exposed) {
		bool is_open_itself = file->use != INPUT_SECRET && file->status.st_mode & S_IROTH;
		if (!is_open_itself || hidden++ < most_hidden)
			strbuf_printf(list, "%s%s", list->size ? ", " : "", file->path);
	}
	if (hidden > most_hidden)
		strbuf_printf(list, " and %zu more in private folders (-v lists them)",
		              hidden - most_hidden);
}

struct readers inputs_readers(struct inputs *inputs, const path_steps *passed)
{
	LOCK_SCOPE(&inputs->lock);
	struct readers readers = {0};
	vec_each (file, &inputs->files) {
		if (file->use == INPUT_SETTING || readers.kind == READERS_NONE)
			continue;
		AUTO_VEC path_steps steps = path_steps_of(file->path, &file->status);
		if (file->use == INPUT_SECRET || !steps.count)
			readers.kind = READERS_NONE;
		vec_each (step, &steps)
			if (!path_steps_include(passed, &step->status))
				readers_narrow(&readers, step);
	}
	return readers;
}
