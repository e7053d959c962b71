/* Records from their parsed forms: the reverse of records.c and sample.c. */
#include "perfdata/writer.h"

void encode_u16(struct encoder *encoder, uint16_t value)
{
	value = load_u16(&value, encoder->swap);
	strbuf_add(&encoder->bytes, &value, sizeof value);
}

void encode_u32(struct encoder *encoder, uint32_t value)
{
	value = load_u32(&value, encoder->swap);
	strbuf_add(&encoder->bytes, &value, sizeof value);
}

void encode_u64(struct encoder *encoder, uint64_t value)
{
	value = load_u64(&value, encoder->swap);
	strbuf_add(&encoder->bytes, &value, sizeof value);
}

static void encode_padded(struct encoder *encoder, struct bytes bytes, size_t size)
{
	strbuf_add(&encoder->bytes, bytes.data, bytes.size);
	strbuf_repeat(&encoder->bytes, 0, size - bytes.size);
}

static void encode_string(struct encoder *encoder, const char *text)
{
	strbuf_add(&encoder->bytes, text, strlen(text) + 1);
}

void encode_feature_string(struct encoder *encoder, const char *text)
{
	size_t length = strlen(text), size = align_up(length + 1, 64);
	encode_u32(encoder, size);
	encode_padded(encoder, (struct bytes){(const uint8_t *)text, length}, size);
}

size_t encode_record_begin(struct encoder *encoder, uint32_t type, uint16_t misc)
{
	size_t begin = encoder->bytes.size;
	encode_u32(encoder, type);
	encode_u16(encoder, misc);
	encode_u16(encoder, 0);
	return begin;
}

static void pad_record(struct encoder *encoder, size_t begin)
{
	strbuf_repeat(&encoder->bytes, 0, (begin - encoder->bytes.size) % 8);
}

void encode_record_end(struct encoder *encoder, size_t begin)
{
	pad_record(encoder, begin);
	uint16_t size = encoder->bytes.size - begin;
	size = load_u16(&size, encoder->swap);
	memcpy(encoder->bytes.data + begin + 6, &size, sizeof size);
}

static void encode_word_if(struct encoder *encoder, bool present, uint64_t value)
{
	if (present)
		encode_u64(encoder, value);
}

static void encode_halves_if(struct encoder *encoder, bool present, uint32_t first, uint32_t second)
{
	if (present) {
		encode_u32(encoder, first);
		encode_u32(encoder, second);
	}
}

void encode_trailer(struct encoder *encoder, size_t begin, const struct event_attr *attr,
                    const struct record_trailer *trailer)
{
	uint64_t type = attr_has(attr, ATTR_SAMPLE_ID_ALL) ? attr->sample_type : 0;
	pad_record(encoder, begin);
	encode_halves_if(encoder, type & SAMPLE_TID, trailer->pid, trailer->tid);
	encode_word_if(encoder, type & SAMPLE_TIME, trailer->time);
	encode_word_if(encoder, type & SAMPLE_ID, trailer->id);
	encode_word_if(encoder, type & SAMPLE_STREAM_ID, trailer->stream_id);
	encode_halves_if(encoder, type & SAMPLE_CPU, trailer->cpu, 0);
	encode_word_if(encoder, type & SAMPLE_IDENTIFIER, trailer->id);
}

static void encode_mmap(struct encoder *encoder, uint32_t type, uint16_t misc,
                        const struct mmap_record *mmap)
{
	encode_halves_if(encoder, true, mmap->pid, mmap->tid);
	encode_u64(encoder, mmap->start);
	encode_u64(encoder, mmap->size);
	encode_u64(encoder, mmap->page_offset);
	if (type == RECORD_MMAP2 && misc & MISC_MMAP_BUILD_ID) {
		encode_padded(encoder, (struct bytes){&mmap->build_id.size, 1}, 4);
		strbuf_add(&encoder->bytes, mmap->build_id.bytes, BUILD_ID_MAX);
	} else if (type == RECORD_MMAP2) {
		encode_halves_if(encoder, true, mmap->major, mmap->minor);
		encode_u64(encoder, mmap->inode);
		encode_u64(encoder, mmap->inode_generation);
	}
	encode_halves_if(encoder, type == RECORD_MMAP2, mmap->prot, mmap->flags);
	encode_string(encoder, mmap->path);
}

void encode_record(struct encoder *encoder, const struct event_attr *attr, uint32_t type,
                   uint16_t misc, const struct decoded_record *record)
{
	size_t begin = encode_record_begin(encoder, type, misc);
	switch (type) {
	case RECORD_MMAP:
	case RECORD_MMAP2:
		encode_mmap(encoder, type, misc, &record->mmap);
		break;
	case RECORD_COMM:
		encode_halves_if(encoder, true, record->comm.pid, record->comm.tid);
		encode_string(encoder, record->comm.name);
		break;
	case RECORD_FORK:
	case RECORD_EXIT:
		encode_halves_if(encoder, true, record->task.pid, record->task.parent_pid);
		encode_halves_if(encoder, true, record->task.tid, record->task.parent_tid);
		encode_u64(encoder, record->task.time);
		break;
	case RECORD_KSYMBOL:
		encode_u64(encoder, record->ksymbol.address);
		encode_u32(encoder, record->ksymbol.size);
		encode_u16(encoder, record->ksymbol.type);
		encode_u16(encoder, record->ksymbol.flags);
		encode_string(encoder, record->ksymbol.name);
		break;
	case RECORD_CGROUP:
		encode_u64(encoder, record->cgroup.id);
		encode_string(encoder, record->cgroup.path);
		break;
	}
	encode_trailer(encoder, begin, attr, &record->trailer);
	encode_record_end(encoder, begin);
}

void encode_words(struct encoder *encoder, const unaligned_u64 *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		encode_u64(encoder, words ? words[i] : 0);
}

static void encode_counters(struct encoder *encoder, uint64_t format, const struct sample *sample)
{
	encode_u64(encoder, format & READ_GROUP ? sample->counter_count : sample->counters[0].value);
	encode_word_if(encoder, format & READ_TIME_ENABLED, sample->time_enabled);
	encode_word_if(encoder, format & READ_TIME_RUNNING, sample->time_running);
	for (size_t i = 0; i < sample->counter_count; i++) {
		encode_word_if(encoder, format & READ_GROUP, sample->counters[i].value);
		encode_word_if(encoder, format & READ_ID, sample->counters[i].id);
		encode_word_if(encoder, format & READ_LOST, sample->counters[i].lost);
	}
}

static void encode_branches(struct encoder *encoder, uint64_t kinds, const struct sample *sample)
{
	encode_u64(encoder, sample->branch_count);
	encode_word_if(encoder, kinds & BRANCH_SAMPLE_HW_INDEX, sample->branch_hw_index);
	for (size_t i = 0; i < sample->branch_count; i++) {
		struct branch_entry entry = sample->branches[i];
		bool big_endian = encoder->swap != HOST_IS_BIG_ENDIAN;
		encode_u64(encoder, entry.from);
		encode_u64(encoder, entry.to);
		encode_u64(encoder, big_endian ? branch_flags_mirror(entry.flags, false) : entry.flags);
	}
	if (kinds & BRANCH_SAMPLE_COUNTERS)
		encode_words(encoder, sample->branch_counters, sample->branch_count);
}

static void encode_registers(struct encoder *encoder, uint64_t mask,
                             const struct sample_registers *registers)
{
	encode_u64(encoder, registers->abi);
	if (registers->abi != REGISTERS_NONE)
		encode_words(encoder, registers->values, __builtin_popcountll(mask));
}

static void encode_later_fields(struct encoder *encoder, const struct event_attr *attr,
                                const struct sample *sample)
{
	uint64_t type = attr->sample_type;
	if (type & SAMPLE_RAW) {
		size_t size = align_up(sample->raw.size + 4, 8) - 4;
		encode_u32(encoder, size);
		encode_padded(encoder, sample->raw, size);
	}
	if (type & SAMPLE_BRANCH_STACK)
		encode_branches(encoder, attr->branch_sample_type, sample);
	if (type & SAMPLE_REGS_USER)
		encode_registers(encoder, attr->sample_regs_user, &sample->user_registers);
	if (type & SAMPLE_STACK_USER) {
		size_t space = align_up(MAX(sample->user_stack_space, sample->user_stack.size), 8);
		encode_u64(encoder, space);
		encode_padded(encoder, sample->user_stack, space);
		encode_word_if(encoder, space, sample->user_stack.size);
	}
	encode_word_if(encoder, type & (SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT),
	               sample->weight | (uint64_t)sample->weight2 << 32 |
	                   (uint64_t)sample->weight3 << 48);
	encode_word_if(encoder, type & SAMPLE_DATA_SRC, sample->data_source);
	encode_word_if(encoder, type & SAMPLE_TRANSACTION, sample->transaction);
	if (type & SAMPLE_REGS_INTR)
		encode_registers(encoder, attr->sample_regs_intr, &sample->interrupt_registers);
	encode_word_if(encoder, type & SAMPLE_PHYS_ADDR, sample->physical_address);
	encode_word_if(encoder, type & SAMPLE_CGROUP, sample->cgroup);
	encode_word_if(encoder, type & SAMPLE_DATA_PAGE_SIZE, sample->data_page_size);
	encode_word_if(encoder, type & SAMPLE_CODE_PAGE_SIZE, sample->code_page_size);
	if (type & SAMPLE_AUX) {
		encode_u64(encoder, align_up(sample->aux.size, 8));
		encode_padded(encoder, sample->aux, align_up(sample->aux.size, 8));
	}
}

void encode_sample(struct encoder *encoder, const struct event_attr *attr,
                   const struct sample *sample)
{
	uint64_t type = attr->sample_type;
	size_t begin = encode_record_begin(encoder, RECORD_SAMPLE, sample->misc | sample->mode);
	encode_word_if(encoder, type & SAMPLE_IDENTIFIER, sample->id);
	encode_word_if(encoder, type & SAMPLE_IP, sample->ip);
	encode_halves_if(encoder, type & SAMPLE_TID, sample->pid, sample->tid);
	encode_word_if(encoder, type & SAMPLE_TIME, sample->time);
	encode_word_if(encoder, type & SAMPLE_ADDR, sample->addr);
	encode_word_if(encoder, type & SAMPLE_ID, sample->id);
	encode_word_if(encoder, type & SAMPLE_STREAM_ID, sample->stream_id);
	encode_halves_if(encoder, type & SAMPLE_CPU, sample->cpu, 0);
	encode_word_if(encoder, type & SAMPLE_PERIOD, sample->period);
	if (type & SAMPLE_READ)
		encode_counters(encoder, attr->read_format, sample);
	if (type & SAMPLE_CALLCHAIN) {
		encode_u64(encoder, sample->chain_count);
		encode_words(encoder, sample->chain, sample->chain_count);
	}
	encode_later_fields(encoder, attr, sample);
	encode_record_end(encoder, begin);
}
