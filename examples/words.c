/* Counts the different words of a made-up text. docs/walkthrough.md makes it faster. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 65536, VOCABULARY = 20000, TEXT_LENGTH = 1000000 };

struct word {
	struct word *next;
	long count;
	char text[12];
};

static struct word *table[BUCKETS];

static unsigned hash(const char *text)
{
	unsigned sum = 0;
	while (*text)
		sum = sum + *text++;
	return sum;
}

long count_word(const char *text)
{
	struct word **bucket = &table[hash(text) % BUCKETS], *word = *bucket;
	while (word && memcmp(word->text, text, sizeof word->text) != 0)
		word = word->next;
	if (!word) {
		word = calloc(1, sizeof *word);
		if (!word)
			abort();
		memcpy(word->text, text, sizeof word->text);
		word->next = *bucket;
		*bucket = word;
	}
	return ++word->count;
}

void spell(unsigned number, char *text)
{
	for (number *= 2654435761u; number; number /= 26)
		*text++ = 'a' + number % 26;
}

int main(void)
{
	long different = 0;
	for (long i = 0; i < TEXT_LENGTH; i++) {
		char text[12] = "";
		spell(rand() % VOCABULARY, text);
		different += count_word(text) == 1;
	}
	printf("%ld different words\n", different);
}
