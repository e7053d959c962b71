#include "shared.h"

#include <algorithm>

__attribute__((noinline)) static long twin(long value)
{
	return geometry::scale(value, value) % 1021;
}

int main(int count, char **)
{
	std::vector<geometry::box<long>> boxes;
	for (long i = 0; i < count; i++)
		boxes.push_back({twin(i), i * i});
	std::sort(boxes.begin(), boxes.end(), [](auto &a, auto &b) { return a.width() < b.width(); });
	return total(boxes) + second_unit(count) == 1;
}
