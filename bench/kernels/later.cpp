// These kernels were written after the rules, and are scored apart.
#include "kernels.h"

#include <algorithm>
#include <string>
#include <vector>

static const void *volatile held;
APART size_t by_value(std::string text) { held = text.data(); return text.size(); }
APART size_t by_reference(const std::string &text) { held = text.data(); return text.size(); }
KERNEL(string_copies, "allocation") { std::string text(40, 'a'); REPEAT(1, sink = fixed ? by_reference(text) : by_value(text)); }

KERNEL(large_buffers, "page-faults")
{
	std::vector<char> kept(fixed ? 40 << 20 : 0);
	REPEAT(40 << 20, if (fixed) std::fill(kept.begin(), kept.end(), 1); else held = std::vector<char>(40 << 20, 1).data());
}

KERNEL(sorting, "branches")
{
	std::vector<int> all(1 << 16), copy;
	for (size_t i = 0; i < all.size(); i++) all[i] = fixed ? i : random_number();
	REPEAT(1 << 18, copy = all; std::sort(copy.begin(), copy.end()));
}
