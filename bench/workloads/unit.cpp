// What compile.sh compiles: templates alone, or with some of the standard library.
template <int N> struct Power {
	static long of(long x)
	{
		return x * Power<N - 1>::of(x + N);
	}
};

template <> struct Power<0> {
	static long of(long)
	{
		return 1;
	}
};

long power(long x)
{
	return Power<20>::of(x);
}

#ifdef WITH_LIBRARY
#include <algorithm>
#include <map>
#include <vector>

long most_common(std::vector<long> values)
{
	std::map<long, int> counts;
	std::sort(values.begin(), values.end());
	for (long value : values)
		counts[value]++;
	return std::max_element(counts.begin(), counts.end())->first;
}
#endif
