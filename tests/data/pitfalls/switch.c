#include <stdio.h>
#include <stdlib.h>
#include <time.h>
__attribute__((cold, noinline)) void note(long x)
{
	if (x == -1)
		puts("x");
}
__attribute__((noinline)) long interp(unsigned char *p, long n)
{
	long a = 1;
	for (long i = 0; i < n; i++)
		switch (p[i]) {
		case 0:
			a += 3;
			break;
		case 1:
			a *= 7;
			break;
		case 2:
			a ^= a >> 3;
			break;
		case 3:
			a /= (i | 1);
			break;
		case 4:
			a -= i;
			break;
		case 5:
			a <<= 1;
			break;
		default:
			a++;
		}
	return a;
}
__attribute__((noinline)) long split(long n)
{
	long s = 0;
	for (long i = 0; i < n; i++) {
		s += i ^ (s >> 2);
		if ((i & 7) == 0) {
			note(s);
			for (int k = 0; k < 8; k++)
				s = s * 31 / (k + i + 1) + i;
		}
	}
	return s;
}
int main()
{
	long n = 1 << 16, s = 0;
	unsigned char *p = malloc(n);
	for (long i = 0; i < n; i++)
		p[i] = rand() % 7;
	while (clock() < CLOCKS_PER_SEC / 16)
		s += interp(p, n);
	while (clock() < CLOCKS_PER_SEC / 8)
		s += split(200000 + (s & 1));
	printf("%ld\n", s);
}
