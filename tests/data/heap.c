/* Each function has one access whose type is, or is not, certain from its code. */
struct counters {
	long hits, misses;
	char pad[48];
	long far;
};

struct shard {
	int id;
	struct counters *counters;
	long slots[8];
};

struct shard *current;
struct shard table[4];

long direct(struct counters *counters)
{
	return counters->misses;
}
long loaded(struct shard *shard)
{
	return shard->counters->far;
}
long through_global(void)
{
	return current->counters->misses;
}
long indexed(struct shard *shard, long i)
{
	return shard->slots[i];
}
long untyped(void *data)
{
	return ((long *)data)[1];
}

long either(struct shard *shard, struct counters *counters, int which)
{
	return ((volatile long *)(which ? (void *)shard : (void *)counters))[1];
}

void set_id(int id)
{
	table[3].id = id;
}
int main(void)
{
	return 0;
}
