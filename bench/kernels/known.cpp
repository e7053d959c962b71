// The rules were tuned on these kernels.
#include "kernels.h"

#include <memory>
#include <numeric>
#include <string>
#include <vector>

KERNEL(accumulate, "dependency")
{
	std::vector<float> v(size);
	REPEAT(4096, sink = fixed ? std::reduce(v.begin(), v.end(), 0.f) : std::accumulate(v.begin(), v.end(), 0.f));
}

static void *volatile held;
KERNEL(temporary_vectors, "allocation")
{
	std::vector<int> kept;
	REPEAT(64, std::vector<int> fresh; auto &v = fixed ? kept : fresh; v.clear(); for (int i = 0; i < 9; i++) v.push_back(i); held = v.data());
}

struct particle { long mass, rest[63]; };
APART long weigh(const std::vector<particle> &all) { long s = 0; for (auto &one : all) s += one.mass; return s; }
KERNEL(wide_structs, "memory")
{
	std::vector<particle> all(fixed ? 0 : 1 << 17);
	std::vector<long> masses(1 << 17);
	REPEAT(1 << 17, sink = fixed ? std::accumulate(masses.begin(), masses.end(), 0L) : weigh(all));
}
