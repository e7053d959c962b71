#include "record/events/tracefs.h"

#include <errno.h>
#include <fnmatch.h>
#include <mntent.h>

static struct error *find_root(struct host *host, const char **root)
{
	AUTO_VEC string_vec candidates = {0};
	if (getenv("TRACEFS_PATH"))
		vec_push(&candidates, getenv("TRACEFS_PATH"));
	vec_push(&candidates, "/sys/kernel/tracing");
	FILE *mounts = setmntent("/proc/mounts", "re");
	for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
		if (text_equal(mount->mnt_type, "tracefs") || text_equal(mount->mnt_type, "debugfs"))
			vec_push(&candidates, arena_printf(&host->arena, "%s%s", mount->mnt_dir,
			                                   mount->mnt_type[0] == 'd' ? "/tracing" : ""));
	}
	if (mounts)
		endmntent(mounts);
	const char *denied = NULL;
	vec_each (candidate, &candidates) {
		*root = *candidate;
		if (access(arena_printf(&host->arena, "%s/events/header_page", *candidate), R_OK) == 0)
			return NULL;
		denied = errno == EACCES && !denied ? *candidate : denied;
	}
	if (denied)
		return error_new("tracepoints are listed in %s, which this user cannot read; run as root, "
		                 "or 'mount -o remount,mode=755,gid=GROUP %s'",
		                 denied, denied);
	return error_new("tracepoints need tracefs, which is not mounted; as root, run "
	                 "'mount -t tracefs nodev /sys/kernel/tracing'");
}

struct error *tracefs_find(struct host *host, const char *pattern, tracepoint_vec *found)
{
	const char *root, *colon = strchr(pattern, ':');
	TRY(find_root(host, &root));
	AUTO_FREE char *wanted = xstrndup(pattern, colon - pattern);
	AUTO_VEC string_vec systems = host_list(host, "%s/events", root);
	vec_each (system, &systems) {
		if (fnmatch(wanted, *system, 0) != 0)
			continue;
		AUTO_VEC string_vec names = host_list(host, "%s/events/%s", root, *system);
		vec_each (name, &names) {
			if (fnmatch(colon + 1, *name, 0) != 0)
				continue;
			const char *id = host_text(host, "%s/events/%s/%s/id", root, *system, *name);
			if (id)
				vec_push(found, (struct tracepoint_name){
				                    arena_printf(&host->arena, "%s:%s", *system, *name),
				                    number_or(id, 10, 0)});
		}
	}
	if (!found->count)
		return error_new("%s has no such tracepoint; 'hotlens list tracepoint' shows them", root);
	return NULL;
}

/* The content of a file after its size, which takes 8 bytes or else 4. */
static void add_content(struct encoder *out, const char *text, bool long_size)
{
	size_t size = text && *text ? strlen(text) + 1 : 0;
	if (long_size)
		encode_u64(out, size);
	else
		encode_u32(out, size);
	if (size)
		strbuf_printf(&out->bytes, "%s\n", text);
}

static bool is_selected(const selector_vec *events, uint64_t id)
{
	vec_each (event, events)
		if (event->attr.type == EVENT_TRACEPOINT && event->attr.config == id)
			return true;
	return false;
}

/* The formats of the selected tracepoints of one system; the caller frees the vector. */
static string_vec read_formats(struct host *host, const char *root, const selector_vec *events,
                               const char *system)
{
	string_vec formats = {0};
	AUTO_VEC string_vec names = host_list(host, "%s/events/%s", root, system);
	vec_each (name, &names) {
		const char *folder = arena_printf(&host->arena, "%s/events/%s/%s", root, system, *name);
		if (is_selected(events, number_or(host_text(host, "%s/id", folder), 10, -1)))
			vec_push(&formats, host_text(host, "%s/format", folder));
	}
	return formats;
}

static void add_formats(struct encoder *out, struct host *host, const char *root,
                        const selector_vec *events, const char *system)
{
	AUTO_VEC string_vec formats = read_formats(host, root, events, system);
	encode_u32(out, formats.count);
	vec_each (format, &formats)
		add_content(out, *format, true);
}

struct error *tracefs_describe(struct host *host, const selector_vec *events, struct writer *writer)
{
	AUTO_VEC string_vec systems = {0};
	bool any = false;
	vec_each (event, events) {
		any |= event->attr.type == EVENT_TRACEPOINT;
		bool known = !event->system || text_equal(event->system, "ftrace");
		vec_each (system, &systems)
			known = known || text_equal(*system, event->system);
		if (!known)
			vec_push(&systems, event->system);
	}
	if (!any)
		return NULL;
	const char *root;
	TRY(find_root(host, &root));
	struct encoder *out = writer_feature(writer, FEATURE_TRACING_DATA);
	encode_string(out, "\027\010Dtracing0.6");
	strbuf_add(&out->bytes, (uint8_t[]){HOST_IS_BIG_ENDIAN, sizeof(long)}, 2);
	encode_u32(out, sysconf(_SC_PAGESIZE));
	static const char *const headers[] = {"header_page", "header_event"};
	for (size_t i = 0; i < ARRAY_COUNT(headers); i++) {
		encode_string(out, headers[i]);
		add_content(out, host_text(host, "%s/events/%s", root, headers[i]), true);
	}
	add_formats(out, host, root, events, "ftrace");
	encode_u32(out, systems.count);
	vec_each (system, &systems) {
		encode_string(out, *system);
		add_formats(out, host, root, events, *system);
	}
	add_content(out, NULL, false); /* kallsyms, which readers take from elsewhere */
	add_content(out, host_text(host, "%s/printk_formats", root), false);
	add_content(out, NULL, true); /* task names, which COMM records give */
	return NULL;
}
