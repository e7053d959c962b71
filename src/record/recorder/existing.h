/* Records for what was there before the recording began, which the kernel does not tell of. */
#pragma once

#include "record/recorder/binaries.h"
#include "record/target.h"

struct existing {
	struct host *host;
	struct binary_set *binaries;
	struct encoder *out;
	const struct event_attr *attr; /* of the first event, whose trailer the records get */
	bool mappings, data_mappings, build_ids, bpf, namespaces;
};

/* The kernel and, if it `is_sampled`, its modules and BPF programs. */
void existing_add_kernel(const struct existing *existing, bool is_sampled);

/* The threads and mappings of the target's processes, or of all. */
void existing_add_tasks(const struct existing *existing, const struct target *target);

/* The path of each cgroup, by its id. */
void existing_add_cgroups(const struct existing *existing);
