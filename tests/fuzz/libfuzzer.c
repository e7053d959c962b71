/* libFuzzer's entry. $FUZZ_TARGET names the target; the input's last byte chooses the way. */
#include "fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct fuzz_target *target;
	if (!target)
		target = fuzz_begin(getenv("FUZZ_TARGET"));
	fuzz_run(target, size ? data[size - 1] % fuzz_way_count(target) : 0,
	         (struct bytes){data, size});
	return 0;
}
