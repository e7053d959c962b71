/* Code that two units inline, and a function that both emit, of which the linker keeps one. */
#include <vector>

namespace geometry
{
template <typename T> struct box {
	T low, high;
	T width() const
	{
		return high > low ? high - low : low - high;
	}
};

__attribute__((always_inline)) inline long scale(long value, long by)
{
	return value * by + (value >> 3);
}
}

__attribute__((noinline)) inline long total(const std::vector<geometry::box<long>> &boxes)
{
	long sum = 0;
	for (const auto &box : boxes)
		sum += geometry::scale(box.width(), sum | 3);
	return sum;
}

long second_unit(int count);
