#include "image/search/debug_packages.h"

#include "image/internal.h"

struct distribution {
	const char *id; /* in os-release */
	const char *server, *package;
};

static const struct distribution distributions[] = {
    {"ubuntu", "https://debuginfod.ubuntu.com", "its -dbgsym package"},
    {"debian", "https://debuginfod.debian.net", "its -dbgsym or -dbg package"},
    {"fedora", "https://debuginfod.fedoraproject.org", "its -debuginfo package"},
    {"opensuse", "https://debuginfod.opensuse.org", "its -debuginfo package"},
    {"arch", "https://debuginfod.archlinux.org", "its -debug package"},
    {"alpine", NULL, "its -dbg package"},
};

bool image_lacks_debug_package(const struct image *image)
{
	const char *path = image->identity.name;
	return image->loaded.done && image->identity.kind == IMAGE_FILE && image->runtime_file &&
	       !image->symbol_file && !image->go_table && image->build_id.size &&
	       (text_starts_with(path, "/usr/") || text_starts_with(path, "/lib")) &&
	       !text_starts_with(path, "/usr/local/");
}

static const struct distribution *find_distribution(const struct image *image)
{
	static const struct distribution unknown = {.package = "its debug package"};
	if (!image->set->is_this_machine && !*image->root)
		return &unknown;
	AUTO_FREE char *path = xasprintf("%s/usr/lib/os-release", image->root);
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_putc(&text, '\n');
	error_free(file_read(path, 1 << 16, &text));
	const char *id = strstr(strbuf_string(&text), "\nID=");
	for (size_t i = 0; id && i < ARRAY_COUNT(distributions); i++)
		if (text_starts_with(id + strspn(id, "\nID=\""), distributions[i].id))
			return &distributions[i];
	return &unknown;
}

void image_advise_debug_package(struct image *image, double percent)
{
	const struct distribution *distribution = find_distribution(image);
	AUTO(strbuf_free) struct strbuf server = {0};
	if (!*(getenv("DEBUGINFOD_URLS") ?: ""))
		strbuf_printf(&server, "set DEBUGINFOD_URLS%s%s, or ", distribution->server ? "=" : "",
		              distribution->server ?: "");
	runtime_say(image_runtime(image), SEVERITY_NOTE,
	            "%s is stripped, so %.0f%% of the samples have no name: %sinstall %s, or unpack "
	            "that for --debug-dir",
	            image->short_name, percent, strbuf_string(&server), distribution->package);
}
