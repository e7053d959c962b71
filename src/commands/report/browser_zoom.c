/* Narrowing a report, and keeping the cursor when its rows change. */

#include "commands/report/browser.h"
#include "query/own_frames.h"

const struct report_table *shown_table(const struct report_view *self)
{
	vec_each (table, &self->report->tables)
		if (table->leader == self->leader)
			return table;
	return self->report->tables.count ? self->report->tables.items : NULL;
}

const struct outline_item *cursor_item(const struct report_view *self)
{
	const struct outline *outline = &self->outline;
	return self->view.cursor < outline->items.count ? &outline->items.items[self->view.cursor]
	                                                : NULL;
}

/* The identities of the cursor's item and of those that it is under. */
static void note_cursor(const struct report_view *self, u64_vec *trail)
{
	uint32_t depth = UINT32_MAX;
	for (size_t i = cursor_item(self) ? self->view.cursor + 1 : 0; i-- && depth;) {
		const struct outline_item *item = &self->outline.items.items[i];
		if (item->depth < depth)
			vec_push(trail, outline_identity(&self->outline, item));
		depth = MIN(depth, item->depth);
	}
}

static size_t find_first(const struct outline *outline, const u64_vec *trail)
{
	vec_each (identity, trail)
		vec_each (item, &outline->items)
			if (outline_identity(outline, item) == *identity)
				return item - outline->items.items;
	return SIZE_MAX;
}

/* Lists the items, with the cursor on the first of these identities that is there. */
static void list_and_find(struct report_view *self, const u64_vec *trail)
{
	outline_list(&self->outline, shown_table(self));
	measure_columns(self);
	self->view.cursor = 0;
	size_t found = find_first(&self->outline, trail);
	if (found != SIZE_MAX) {
		/* The frame that is sought may be in the tree of the row that was found. */
		outline_grow(&self->outline, shown_table(self), &found, 0);
		tui_go_to(&self->view, find_first(&self->outline, trail));
	}
	self->view.row_count = self->outline.items.count;
}

void relist(struct report_view *self)
{
	AUTO_VEC u64_vec trail = {0};
	note_cursor(self, &trail);
	list_and_find(self, &trail);
}

static void apply_zooms(struct report_view *self, struct report_options *options)
{
	struct selection *zoomed = &self->zoomed;
	selection_free(zoomed);
	*zoomed = (struct selection){0};
	vec_each (zoom, &self->zooms) {
		if (zoom->kind == ZOOM_SYMBOL)
			zoomed->symbol_text = zoom->name;
		else if (zoom->kind == ZOOM_SIDE)
			zoomed->side = zoom->id;
		else if (zoom->kind == ZOOM_IMAGE || zoom->kind == ZOOM_COMMAND)
			interner_add_string(zoom->kind == ZOOM_IMAGE ? &zoomed->dsos : &zoomed->comms,
			                    zoom->name);
		else if (zoom->kind == ZOOM_PROCESS)
			vec_push(&zoomed->pids, (struct range){zoom->id, zoom->id});
		else
			vec_push(&zoomed->tids, (struct range){zoom->id, zoom->id});
	}
	self->selection = selection_narrowed(&self->given, zoomed);
	self->selection.stacks = options->stacks;
	options->selection = &self->selection;
}

static bool key_decides(const struct sort_key *key, enum zoom_kind kind)
{
	static const uint32_t traits[] = {
	    [ZOOM_IMAGE] = KEY_BY_IMAGE | KEY_BY_FUNCTION | KEY_BY_ADDRESS,
	    [ZOOM_SYMBOL] = KEY_BY_FUNCTION | KEY_BY_ADDRESS,
	    [ZOOM_COMMAND] = KEY_BY_COMMAND,
	    [ZOOM_PROCESS] = KEY_BY_PROCESS,
	    [ZOOM_THREAD] = KEY_BY_THREAD,
	    [ZOOM_SIDE] = 0,
	};
	return kind == ZOOM_IMAGE || kind == ZOOM_SYMBOL ? key_sorts_frames(key, traits[kind])
	                                                 : key->traits & traits[kind];
}

/* Whether each row is wholly in or out of the zooms. */
static bool can_sift(const struct report_view *self, const struct report_options *options)
{
	const struct report *report = self->report;
	vec_each (zoom, &self->zooms) {
		bool decided = false;
		vec_each (key, &report->plan.keys)
			decided |= key_decides(*key, zoom->kind);
		if (!decided)
			return false;
	}
	return !self->has_grouped_zooms && report->levels.count == 1 &&
	       options->group_sort_index == report->options.group_sort_index;
}

static void regroup_and_find(struct report_view *self, struct report_options options, bool rescan,
                             const u64_vec *trail)
{
	/* Branches are filtered as they are read. */
	rescan |= options.unit == UNIT_BRANCH;
	bool sifts = !rescan && can_sift(self, &options);
	if (!sifts && !self->live)
		tui_busy(self->view.tui, &self->view, rescan ? "Reading the samples" : "Grouping");
	outline_forget_trees(&self->outline);
	shown_samples_free(&self->samples);
	self->view.row_count = 0;
	apply_zooms(self, &options);
	self->has_grouped_zooms = !sifts && (self->zooms.count || options.selection->symbol_text);
	if (sifts) {
		self->report->options = options;
		self->outline.hidden_rows = report_sift(self->report);
	} else if (rescan) {
		report_twin_drop(&self->twin);
		/* There is no report to go on with after a failure. */
		self->failure = self->live
		                    ? self->live->refresh(self->live->context, self->report, &options)
		                    : report_rebuild(self->report, &options);
		self->view.is_done = self->failure;
	} else {
		self->report->options = options;
		report_group(self->report);
	}
	if (!self->failure)
		list_and_find(self, trail);
}

struct error *regroup(struct report_view *self, struct report_options options, bool rescan)
{
	AUTO_VEC u64_vec trail = {0};
	note_cursor(self, &trail);
	regroup_and_find(self, options, rescan, &trail);
	return NULL;
}

struct error *reach_stage(struct report_view *self, enum report_stage stage)
{
	if (!self->stages || self->stage >= stage)
		return NULL;
	if (!report_stage_is_built(self->stages, stage))
		tui_busy(self->view.tui, &self->view, "Waiting for the samples to be read");
	struct report *next;
	TRY(report_stages_get(self->stages, stage, &next));
	AUTO_VEC u64_vec trail = {0};
	note_cursor(self, &trail);
	const struct report_options *chosen = &self->report->options;
	next->options.percent_limit = chosen->percent_limit;
	next->options.graph.threshold = chosen->graph.threshold;
	if (next->options.short_names != chosen->short_names)
		report_shorten_names(next, chosen->short_names);
	struct report_options options = next->options;
	options.relative = chosen->relative;
	options.group_sort_index = chosen->group_sort_index;
	bool is_changed = self->zooms.count ||
	                  options.selection->symbol_text != self->given.symbol_text ||
	                  options.relative != next->options.relative ||
	                  options.group_sort_index != next->options.group_sort_index;
	outline_forget_trees(&self->outline);
	shown_samples_free(&self->samples);
	self->outline.report = self->report = next;
	self->stage = stage;
	self->stages = stage == STAGE_STACKS ? NULL : self->stages;
	self->has_grouped_zooms = options.selection->symbol_text;
	self->view.row_count = 0;
	measure_columns(self);
	image_set_say_problems(next->session->images);
	if (is_changed)
		regroup_and_find(self, options, false, &trail);
	else
		list_and_find(self, &trail);
	if (!self->stages && can_fold_runtime(&self->view) && !self->failure)
		prepare_twin(self);
	return NULL;
}

void prepare_twin(struct report_view *self)
{
	if (!self->twin.report)
		self->twin_has_grouped_zooms = self->given.symbol_text;
	report_twin_start(&self->twin, self->report, &self->given, self->own_pattern);
}

/* A row of the runtime is folded away, or left with a few stray samples far down the list. */
static bool cursor_outlasts_folding(const struct report_view *self)
{
	uint32_t frame_id = cursor_function(self, DIM_LOCATION);
	if (frame_id == NO_ID || self->report->options.own_code)
		return true;
	AUTO(own_judge_free) struct own_judge judge;
	own_judge_init(&judge, self->own_pattern);
	return own_judge_says(&judge, logical_frame_function(&self->report->logical_frames, frame_id));
}

struct error *toggle_own_code(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	TRY(reach_stage(self, STAGE_STACKS));
	struct report_options options = self->report->options;
	options.own_code = options.own_code ? NULL : self->own_pattern;
	if (self->live)
		return regroup(self, options, true);
	if (!self->twin.report)
		tui_busy(view->tui, NULL, options.own_code ? "Folding" : "Reading the samples");
	prepare_twin(self);
	struct report *twin;
	TRY(report_twin_wait(&self->twin, &twin));
	if (options.own_code && !twin->is_folded)
		return error_new("No function %s", why_nothing_is_folded(options.own_code));
	AUTO_VEC u64_vec trail = {0};
	if (self->view.cursor && cursor_outlasts_folding(self))
		note_cursor(self, &trail);
	outline_forget_trees(&self->outline);
	self->view.row_count = 0;
	if (twin->options.short_names != options.short_names)
		report_shorten_names(twin, options.short_names);
	self->twin.report = self->report;
	self->outline.report = self->report = twin;
	bool has_grouped_zooms = self->twin_has_grouped_zooms;
	self->twin_has_grouped_zooms = self->has_grouped_zooms;
	self->has_grouped_zooms = has_grouped_zooms;
	measure_columns(self);
	regroup_and_find(self, options, false, &trail);
	image_set_say_problems(twin->session->images);
	return NULL;
}

static enum zoom_kind family_of(enum zoom_kind kind)
{
	return kind == ZOOM_PROCESS || kind == ZOOM_THREAD ? ZOOM_COMMAND : kind;
}

const struct zoom *find_zoom(const struct report_view *self, enum zoom_kind kind)
{
	vec_each (zoom, &self->zooms)
		if (family_of(zoom->kind) == family_of(kind))
			return zoom;
	return NULL;
}

struct error *set_zoom(struct report_view *self, struct zoom zoom)
{
	size_t kept = 0;
	vec_each (other, &self->zooms)
		if (family_of(other->kind) != family_of(zoom.kind))
			self->zooms.items[kept++] = *other;
	self->zooms.count = kept;
	if (zoom.name) {
		zoom.name = arena_strdup(&self->arena, zoom.name);
		vec_push(&self->zooms, zoom);
	}
	return regroup(self, self->report->options, false);
}

void describe_zoom(const struct zoom *zoom, struct strbuf *text)
{
	if (zoom->kind == ZOOM_SYMBOL)
		strbuf_printf(text, "symbols with '%s'", zoom->name);
	else if (zoom->kind == ZOOM_SIDE)
		strbuf_puts(text, zoom->name);
	else if (zoom->kind == ZOOM_IMAGE || zoom->kind == ZOOM_COMMAND)
		strbuf_printf(text, "%s %s", zoom->kind == ZOOM_IMAGE ? "binary" : "command", zoom->name);
	else
		strbuf_printf(text, "%s %d (%s)", zoom->kind == ZOOM_THREAD ? "thread" : "process",
		              (int32_t)zoom->id, zoom->name);
}

static struct subject cursor_subject(const struct report_view *self)
{
	const struct report *report = self->report;
	const struct report_row *row = &report->rows.items[cursor_item(self)->row];
	return row_subject(&report->levels.items[row->level], report_row_data(report, row));
}

/* Of the cursor's row and those above it. */
static size_t cursor_key_count(const struct report_view *self)
{
	const struct report *report = self->report;
	const struct outline_item *item = cursor_item(self);
	return item ? report->level_ends.items[report->rows.items[item->row].level] : 0;
}

/* A row's frame is only an example, so it says no more than the row's keys do. */
static uint32_t cursor_frame(const struct report_view *self, enum dimension end, bool image_will_do)
{
	const struct outline_item *item = cursor_item(self);
	if (item && item->node != NO_ID)
		return end == DIM_LOCATION ? item->frame_id : NO_ID;
	for (size_t i = 0; i < cursor_key_count(self); i++) {
		const struct sort_key *key = self->report->plan.keys.items[i];
		if (key->dimension == end && key->traits & (KEY_BY_FUNCTION | KEY_BY_ADDRESS | KEY_BY_LINE |
		                                            (image_will_do ? KEY_BY_IMAGE : 0)))
			return key_frame(&self->report->keys, key, cursor_subject(self));
	}
	return NO_ID;
}

uint32_t cursor_function(const struct report_view *self, enum dimension end)
{
	return cursor_frame(self, end, false);
}

struct zoom image_zoom(struct report_view *self)
{
	uint32_t frame_id = cursor_frame(self, DIM_LOCATION, true);
	if (frame_id == NO_ID)
		frame_id = cursor_frame(self, DIM_BRANCH_TO, true);
	if (frame_id == NO_ID)
		return (struct zoom){.kind = ZOOM_IMAGE};
	struct image *image = frame_location(&self->report->logical_frames, frame_id)->image;
	if (!selection_shows_image(&self->given, image))
		return (struct zoom){.kind = ZOOM_IMAGE};
	return (struct zoom){ZOOM_IMAGE, .name = image ? image_short_name(image) : "[unknown]"};
}

struct zoom kernel_zoom(struct report_view *self)
{
	vec_each (location, &self->report->profile.locations)
		if (location->image && image_identity(location->image)->kind == IMAGE_KERNEL &&
		    selection_shows_image(&self->given, location->image))
			return (struct zoom){ZOOM_IMAGE, .name = image_short_name(location->image)};
	return (struct zoom){.kind = ZOOM_IMAGE};
}

static struct zoom zoom_by_id(struct report_view *self, enum zoom_kind kind, uint32_t id)
{
	struct name_room room;
	const char *name = key_task_name(&self->report->keys, (int32_t)id, &room);
	return (struct zoom){kind, arena_strdup(&self->arena, name), id};
}

static struct zoom zoom_by_key(struct report_view *self, const struct sort_key *key,
                               uint32_t bucket)
{
	const struct profile *profile = &self->report->profile;
	uint64_t word = bucket_get(profile, bucket, key->dimension);
	if (key->dimension == DIM_COMM)
		return (struct zoom){ZOOM_COMMAND,
		                     .name = arena_strdup(&self->arena, profile_comm(profile, word))};
	return key->traits & KEY_BY_PROCESS ? zoom_by_id(self, ZOOM_PROCESS, word >> 32)
	                                    : zoom_by_id(self, ZOOM_THREAD, word);
}

struct zoom task_zoom(struct report_view *self)
{
	static const uint32_t finest_first[] = {KEY_BY_THREAD, KEY_BY_PROCESS, KEY_BY_COMMAND};
	for (size_t by = 0; by < ARRAY_COUNT(finest_first); by++)
		for (size_t i = 0; i < cursor_key_count(self); i++)
			if (self->report->plan.keys.items[i]->traits & finest_first[by])
				return zoom_by_key(self, self->report->plan.keys.items[i],
				                   cursor_subject(self).bucket);
	return (struct zoom){.kind = ZOOM_COMMAND};
}

struct error *switch_wall_side(struct tui_view *view)
{
	static const char *const names[] = {
	    [SIDE_BOTH] = NULL, [SIDE_RUNNING] = "time on the CPU", [SIDE_WAITING] = "time waiting"};
	struct report_view *self = report_view_of(view);
	const struct zoom *now = find_zoom(self, ZOOM_SIDE);
	uint32_t next = ((now ? now->id : SIDE_BOTH) + 1) % ARRAY_COUNT(names);
	return set_zoom(self, (struct zoom){ZOOM_SIDE, names[next], next});
}

struct error *choose_thread(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	TRY(reach_stage(self, STAGE_ADDRESSES));
	if (!(self->report->profile.dimensions & BIT(DIM_THREAD)))
		TRY(reach_stage(self, STAGE_STACKS));
	const struct profile *profile = &self->report->profile;
	struct report_options options = self->report->options;
	options.more_dimensions |= BIT(DIM_THREAD);
	if (!(profile->dimensions & BIT(DIM_THREAD)))
		TRY(regroup(self, options, true));
	if (self->failure || !shown_table(self))
		return NULL;
	AUTO_VEC thread_share_vec threads = {0};
	report_list_threads(self->report, &self->given, shown_table(self)->events.items[0], &threads);
	AUTO(lines_free) line_vec choices = {0};
	vec_each (thread, &threads)
		line_printf(vec_add(&choices), look_of_share(thread->percent), "%6.2f%% %7d  %s",
		            thread->percent, thread->tid,
		            key_task_name(&self->report->keys, thread->tid, &(struct name_room){0}));
	uint32_t chosen = tui_choose(view->tui, "Zoom into a thread", &choices, 0);
	return chosen < threads.count
	           ? set_zoom(self, zoom_by_id(self, ZOOM_THREAD, threads.items[chosen].tid))
	           : NULL;
}
