/* Tells whether a file is the one that a mapping record names by its inode. */
#pragma once

#include "base/basics.h"

enum inode_match {
	INODE_DIFFERS,
	INODE_UNKNOWN, /* none was recorded, or the file system shows others than mappings have */
	INODE_SAME_NUMBER,
	INODE_SAME_GENERATION, /* as well; generations are random, so that is no coincidence */
};

/* `inode` and `generation` are 0 if they were not recorded. */
enum inode_match mapped_inode_match(int fd, uint64_t inode, uint32_t generation);
