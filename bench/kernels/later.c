/* These kernels were written after the rules, and are scored apart. */
#include "kernels.h"

enum { N = 4096, LARGE = 1 << 23 };
static float x[N], y[N];
static double d[N], e[N];
static int16_t sound[N], louder[N];
static uint32_t table[256], keys[1 << 18], u[N];
static uint8_t text[1 << 19];

APART uint32_t crc(const uint8_t *v, long n) { uint32_t c = 1; for (long i = 0; i < n; i++) c = table[(c ^ v[i]) & 255] ^ c >> 8; return c; }
APART uint32_t crc_of_halves(const uint8_t *v, long n) { uint32_t c = 1, k = 1; for (long i = 0; i < n / 2; i++) c = table[(c ^ v[i]) & 255] ^ c >> 8, k = table[(k ^ v[i + n / 2]) & 255] ^ k >> 8; return c ^ k; }
KERNEL(checksum, "dependency") { for (int i = 0; i < 256; i++) table[i] = random_number(); REPEAT(N, sink = (fixed ? crc_of_halves : crc)(text, size)); }

APART double horner(const double *c, int n, double at) { double p = 0; for (int i = 0; i < n; i++) p = p * at + c[i]; return p; }
APART double horner_by_two(const double *c, int n, double at) { double p = 0, q = 0; for (int i = 0; i < n; i += 2) p = p * (at * at) + c[i], q = q * (at * at) + c[i + 1]; return p * at + q; }
KERNEL(polynomial, "dependency") { for (int i = 0; i < N; i++) d[i] = 1; REPEAT(N, sink = (fixed ? horner_by_two : horner)(d, size, size / 9000.)); }

APART void normalize(double *to, const double *v, int n, double by) { SCALAR for (int i = 0; i < n; i++) to[i] = v[i] / by; }
APART void by_reciprocal(double *to, const double *v, int n, double by) { by = 1 / by; SCALAR for (int i = 0; i < n; i++) to[i] = v[i] * by; }
KERNEL(normalizing, "divide") { for (int i = 0; i < N; i++) d[i] = i + 0.7; REPEAT(N, (fixed ? by_reciprocal : normalize)(e, d, size, size + 3)); }

APART void tally(uint32_t *counts, const uint32_t *v, long n, uint32_t mask) { for (long i = 0; i < n; i++) counts[v[i] * 2654435761u & mask]++; }
KERNEL(histogram, "memory") { uint32_t *counts = filled(LARGE * 8); for (int i = 0; i < 1 << 18; i++) keys[i] = random_number(); REPEAT(1 << 18, tally(counts, keys, size << 6, fixed ? 1023 : 2 * LARGE - 1)); }

APART void transpose(float *to, const float *from, long n) { for (long i = 0; i < n; i++) for (long k = 0; k < n; k++) to[k * n + i] = from[i * n + k]; }
APART void by_tiles(float *to, const float *from, long n) { for (long a = 0; a < n; a += 8) for (long b = 0; b < n; b += 8) for (long k = b; k < b + 8; k++) for (long i = a; i < a + 8; i++) to[k * n + i] = from[i * n + k]; }
KERNEL(transposing, "memory") { float *to = filled(16 << 20), *from = filled(16 << 20); REPEAT(1 << 22, (fixed ? by_tiles : transpose)(to, from, size / 2)); }

APART void amplify(int16_t *to, const int16_t *v, int n) { SCALAR for (int i = 0; i < n; i++) to[i] = v[i] * 3 >> 1; }
VECTORS void amplify_vectors(int16_t *to, const int16_t *v, int n) { for (int i = 0; i < n; i++) to[i] = v[i] * 3 >> 1; }
KERNEL(samples, "not-vectorized") { REPEAT(N, (fixed ? amplify_vectors : amplify)(louder, sound, size)); }

APART void merge(uint32_t *to, const uint32_t *a, const uint32_t *b, long n) { for (long i = 0, k = 0; i < n && k < n;) if (a[i] < b[k]) { *to++ = a[i++]; BARRIER(); } else *to++ = b[k++]; }
KERNEL(merging, "branches")
{
	uint32_t *to = filled(1 << 20), *other = keys + (1 << 17);
	for (int i = 1; i < 1 << 17; i++) keys[i] = keys[i - 1] + (fixed ? 2 : random_number() % 99), other[i] = other[i - 1] + (fixed ? 2 : random_number() % 99);
	REPEAT(1 << 18, merge(to, keys, other, size << 5));
}

APART long count_words(const uint8_t *v, long n) { long k = 0; for (long i = 0; i < n; i++) if (v[i] == ' ') u[k++ % N] = i; return k + u[n % 7]; }
KERNEL(tokens, "branches") { for (int i = 0; i < 1 << 19; i++) text[i] = (fixed ? i : random_number()) % 4 ? 'a' : ' '; REPEAT(1 << 19, sink = count_words(text, size << 7)); }

APART void waves(float *to, const float *v, int n) { for (int i = 0; i < n; i++) to[i] = powf(v[i], 1.5f); }
APART void by_root(float *to, const float *v, int n) { for (int i = 0; i < n; i++) to[i] = v[i] * sqrtf(v[i]); }
KERNEL(powers, "library-calls") { for (int i = 0; i < N; i++) y[i] = i + 2; REPEAT(N, (fixed ? by_root : waves)(x, y, size)); }

KERNEL(file_status, "system-calls") { struct stat status; REPEAT(64, for (int i = 0; i < 64; i++) if (!fixed || !i) sink = stat("/usr/bin", &status)); }

static long references;
APART void retain(int n) { for (int i = 0; i < n; i++) { long old = references; while (!__atomic_compare_exchange_n(&references, &old, old + 1, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)); } }
KERNEL(exchange, "atomics") { REPEAT(N, retain(fixed ? 1 : size)); }

VECTORS void brighten(uint8_t *v, int n) { for (int i = 0; i < n; i++) v[i] = (v[i] >> 1) + 9; }
KERNEL(tight_bytes, "none") { REPEAT(N, brighten(text, size)); }
