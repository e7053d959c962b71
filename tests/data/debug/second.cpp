#include "shared.h"

__attribute__((noinline)) static long twin(long value)
{
	return value % 509;
}

long second_unit(int count)
{
	std::vector<geometry::box<long>> boxes(count);
	for (auto &box : boxes)
		box.high = twin(count--);
	return total(boxes);
}
