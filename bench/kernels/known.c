/* The rules were tuned on these kernels. */
#include "kernels.h"

enum { N = 4096, LARGE = 1 << 24 };
static float a[N], b[N], c[N];
static double d[N];
static uint32_t u[N], w[N];
static uint8_t bytes[1 << 20], out[1 << 20];

APART double sum(const double *v, int n) { double s = 0; for (int i = 0; i < n; i++) s += v[i]; return s; }
APART double sum_by_four(const double *v, int n) { double s[4] = {0}; for (int i = 0; i < n; i += 4) s[0] += v[i], s[1] += v[i + 1], s[2] += v[i + 2], s[3] += v[i + 3]; return s[0] + s[1] + s[2] + s[3]; }
KERNEL(float_sum, "dependency") { REPEAT(N, sink = (fixed ? sum_by_four : sum)(d, size)); }

APART uint64_t fnv(const uint8_t *v, long n) { uint64_t h = 1; for (long i = 0; i < n; i++) h = (h ^ v[i]) * 1099511628211; return h; }
APART uint64_t fnv_by_two(const uint8_t *v, long n) { uint64_t h = 1, g = 2; for (long i = 0; i < n; i += 2) h = (h ^ v[i]) * 1099511628211, g = (g ^ v[i + 1]) * 1099511628211; return h ^ g; }
KERNEL(hash, "dependency") { REPEAT(1 << 20, sink = (fixed ? fnv_by_two : fnv)(bytes, size << 8)); }

APART void add_into(float *total, const float *v, int n) { for (int i = 0; i < n; i++) { *total += v[i]; BARRIER(); } }
APART void add_locally(float *total, const float *v, int n) { float s = 0, t = 0; for (int i = 0; i < n; i += 2) s += v[i], t += v[i + 1]; *total += s + t; }
KERNEL(through_memory, "dependency") { REPEAT(N, (fixed ? add_locally : add_into)(b, a, size)); }

APART uint32_t remainders(const uint32_t *v, int n, uint32_t m) { uint32_t s = 0; for (int i = 0; i < n; i++) s += v[i] % m; return s; }
APART uint32_t by_constant(const uint32_t *v, int n, uint32_t m) { uint32_t s = 0; for (int i = 0; i < n; i++) s += v[i] % 4097; return s; }
KERNEL(modulo, "divide") { for (int i = 0; i < N; i++) u[i] = random_number(); REPEAT(N, sink = (fixed ? by_constant : remainders)(u, size, size + 1)); }

APART int within(const double *v, int n, double r) { int k = 0; for (int i = 0; i < n; i++) k += sqrt(v[i]) < r; return k; }
APART int within_squared(const double *v, int n, double r) { int k = 0; for (int i = 0; i < n; i++) k += v[i] < r * r; return k; }
KERNEL(roots, "divide") { for (int i = 0; i < N; i++) d[i] = i + 0.3; REPEAT(N, sink = (fixed ? within_squared : within)(d, size, size / 99)); }

APART uint32_t follow(const uint32_t *next, long n) { static uint32_t start; uint32_t at = start; while (n--) at = next[at]; return start = at; }
KERNEL(chase, "memory")
{
	uint32_t *next = filled(LARGE * 4);
	for (uint32_t i = 0; i < LARGE; i += 16) next[i] = (fixed ? i + 16 : i * 1664525 + 16 * 12345) % LARGE;
	REPEAT(1 << 18, sink = follow(next, size << 6));
}

APART long by_columns(const int *m, long n) { long s = 0; for (long x = 0; x < n; x++) SCALAR for (long y = 0; y < n; y++) s += m[y * n + x]; return s; }
APART long by_rows(const int *m, long n) { long s = 0; for (long y = 0; y < n; y++) for (long x = 0; x < n; x++) s += m[y * n + x]; return s; }
KERNEL(columns, "memory") { int *m = filled(LARGE * 4); REPEAT(LARGE, sink = (fixed ? by_rows : by_columns)(m, size)); }

APART long gather(const long *v, const uint32_t *at, long n) { long s = 0; for (long i = 0; i < n; i++) s += v[at[i]]; return s; }
KERNEL(scatter, "memory")
{
	long *v = filled(LARGE * 8);
	uint32_t *at = filled(4 << 20);
	for (int i = 0; i < 1 << 20; i++) at[i] = fixed ? i : random_number() % LARGE;
	REPEAT(1 << 20, sink = gather(v, at, size << 8));
}

APART void scale(float *to, const float *v, int n) { SCALAR for (int i = 0; i < n; i++) to[i] = v[i] * 3 + 1; }
VECTORS void scale_vectors(float *to, const float *v, int n) { for (int i = 0; i < n; i++) to[i] = v[i] * 3 + 1; }
KERNEL(scalar_floats, "not-vectorized") { REPEAT(N, (fixed ? scale_vectors : scale)(a, b, size)); }

APART int count(const uint8_t *v, int n) { int k = 0; SCALAR for (int i = 0; i < n; i++) k += v[i] == '\n'; return k; }
VECTORS int count_vectors(const uint8_t *v, int n) { int k = 0; for (int i = 0; i < n; i++) k += v[i] == '\n'; return k; }
KERNEL(scalar_bytes, "not-vectorized") { REPEAT(N, sink = (fixed ? count_vectors : count)(bytes, size)); }

APART long keep(const uint8_t *v, long n, uint8_t *to) { long k = 0; for (long i = 0; i < n; i++) if (v[i] & 16) to[k++] = v[i]; return k; }
KERNEL(filter, "branches") { for (int i = 0; i < 1 << 20; i++) bytes[i] = fixed ? i >> 12 : random_number() >> 9; REPEAT(1 << 20, sink = keep(bytes, size << 8, out)); }

APART long two_ways(const uint8_t *v, long n) { long s = 0, t = 0; for (long i = 0; i < n; i++) if (v[i] > 127) { s += v[i]; BARRIER(); } else t ^= i; return s + t; }
KERNEL(two_sides, "branches") { for (int i = 0; i < 1 << 20; i++) bytes[i] = fixed ? i >> 12 : random_number() >> 9; REPEAT(1 << 20, sink = two_ways(bytes, size << 8)); }

static long total;
APART void add_atomically(int n) { for (int i = 0; i < n; i++) __atomic_fetch_add(&total, u[i], __ATOMIC_RELAXED); }
APART void add_once(int n) { long s = 0; for (int i = 0; i < n; i++) s += u[i]; __atomic_fetch_add(&total, s, __ATOMIC_RELAXED); }
KERNEL(atomic_sum, "atomics") { REPEAT(N, (fixed ? add_once : add_atomically)(size)); }

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
APART void add_locked(int n, int step) { for (int i = 0; i < n; i += step) { pthread_mutex_lock(&lock); for (int k = 0; k < step; k++) total += u[i + k]; pthread_mutex_unlock(&lock); } }
KERNEL(locks, "atomics") { REPEAT(N, add_locked(size, fixed ? N : 1)); }

static void *volatile held;
KERNEL(churn, "allocation") { REPEAT(1, held = fixed ? out : malloc(size); if (!fixed) free(held)); }

APART long spaces(const char *text, int once) { long k = 0; for (size_t i = 0, n = strlen(text); i < (once ? n : strlen(text)); i++) { k += text[i] == ' '; BARRIER(); } return k; }
KERNEL(string_length, "library-calls") { memset(bytes, 'a', 8192); REPEAT(8192, sink = spaces((char *)bytes, fixed)); }

KERNEL(small_reads, "system-calls") { int in = open("/dev/zero", O_RDONLY), step = fixed ? N : 16; REPEAT(N * 16, for (int i = 0; i < N * 16; i += step) sink = read(in, out, step)); }

APART void touch(char *memory, long n) { for (long i = 0; i < n; i += 4096) memory[i] = 1; }
KERNEL(fresh_pages, "page-faults") { char *memory = mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); REPEAT(1 << 20, touch(memory, 1 << 20); if (!fixed) madvise(memory, 1 << 20, MADV_DONTNEED)); }

UNOPTIMIZED uint32_t mix_plainly(const uint32_t *v, int n) { uint32_t s = 0; for (int i = 0; i < n; i++) { uint32_t x = v[i], y = x >> 3; s += x ^ y; } return s; }
APART uint32_t mix(const uint32_t *v, int n) { uint32_t s = 0; for (int i = 0; i < n; i++) { uint32_t x = v[i], y = x >> 3; s += x ^ y; } return s; }
KERNEL(debug_build, "unoptimized") { REPEAT(N, sink = (fixed ? mix : mix_plainly)(u, size)); }

KERNEL(tight_floats, "none") { REPEAT(N, scale_vectors(a, c, size)); }

VECTORS void combine(uint32_t *to, const uint32_t *v, int n) { for (int i = 0; i < n; i++) to[i] = (to[i] ^ v[i]) + (v[i] >> 3); }
KERNEL(tight_integers, "none") { REPEAT(N, combine(u, w, size)); }
