#include "image/vmlinux_places.h"

string_vec vmlinux_paths(const char *release, bool can_verify, struct arena *arena)
{
	static const char *const around_release[][2] = {
	    {"/boot/vmlinux-", ""},
	    {"/usr/lib/debug/boot/vmlinux-", ""},
	    {"/lib/modules/", "/build/vmlinux"},
	    {"/usr/lib/debug/lib/modules/", "/vmlinux"},
	    {"/usr/lib/debug/boot/vmlinux-", ".debug"},
	};
	string_vec places = {0};
	if (can_verify) {
		vec_push(&places, "vmlinux");
		vec_push(&places, "/boot/vmlinux");
	}
	for (size_t i = 0; release && i < ARRAY_COUNT(around_release); i++)
		vec_push(&places, arena_printf(arena, "%s%s%s", around_release[i][0], release,
		                               around_release[i][1]));
	return places;
}
