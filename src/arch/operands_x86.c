/* The operands of x86-64 instructions come from Zydis, which is loaded at run time. */
#include "arch/operands.h"

#if __has_include(<Zydis/Disassembler.h>) /* Zydis 4 */

#include "base/library.h"
#include "base/text.h"

#include <Zydis/Zydis.h>

struct zydis {
	__typeof__(ZydisDecoderInit) *ZydisDecoderInit;
	__typeof__(ZydisDecoderDecodeFull) *ZydisDecoderDecodeFull;
	__typeof__(ZydisRegisterGetLargestEnclosing) *ZydisRegisterGetLargestEnclosing;
	__typeof__(ZydisMnemonicGetString) *ZydisMnemonicGetString;
};

/* What a call may change: all but rbx, rbp, rsp and r12 to r15. */
#define CALLER_SAVED (~UINT64_C(0x7ffff0c8))

static uint8_t number_of(const struct zydis *zydis, ZydisRegister name)
{
	static const uint8_t general[] = {0, 2, 1, 3, STACK_REGISTER, 6, 4, 5};
	ZydisRegister whole = zydis->ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
		return whole < ZYDIS_REGISTER_R8 ? general[whole - ZYDIS_REGISTER_RAX]
		                                 : whole - ZYDIS_REGISTER_RAX;
	if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM31)
		return FIRST_VECTOR_REGISTER + whole - ZYDIS_REGISTER_ZMM0;
	if (name >= ZYDIS_REGISTER_K1 && name <= ZYDIS_REGISTER_K7)
		return 20 + name - ZYDIS_REGISTER_K0; /* numbers that no general register has */
	return name == ZYDIS_REGISTER_RFLAGS ? FLAGS_REGISTER : NO_REGISTER;
}

/* By the start of the mnemonic, without the v of AVX. The first that fits counts. */
static const struct {
	const char *start;
	uint8_t general, vector; /* enum operation */
} operations[] = {
    {"mov", OP_MOVE, OP_MOVE},
    {"div", OP_DIVIDE, OP_FLOAT_DIVIDE},
    {"idiv", OP_DIVIDE, OP_DIVIDE},
    {"fdiv", OP_FLOAT_DIVIDE, OP_FLOAT_DIVIDE},
    {"sqrt", OP_ROOT, OP_ROOT},
    {"fsqrt", OP_ROOT, OP_ROOT},
    {"mul", OP_MULTIPLY, OP_FLOAT_MULTIPLY},
    {"imul", OP_MULTIPLY, OP_MULTIPLY},
    {"pmul", OP_MULTIPLY, OP_MULTIPLY},
    {"pmadd", OP_MULTIPLY, OP_MULTIPLY},
    {"pclmul", OP_MULTIPLY, OP_MULTIPLY},
    {"crc32", OP_MULTIPLY, OP_MULTIPLY},
    {"aes", OP_MULTIPLY, OP_MULTIPLY},
    {"sha", OP_MULTIPLY, OP_MULTIPLY},
    {"add", OP_SIMPLE, OP_FLOAT_ADD},
    {"sub", OP_SIMPLE, OP_FLOAT_ADD},
    {"min", OP_SIMPLE, OP_FLOAT_ADD},
    {"max", OP_SIMPLE, OP_FLOAT_ADD},
    {"hadd", OP_SIMPLE, OP_FLOAT_ADD},
    {"f", OP_COMPLEX, OP_FLOAT_MULTIPLY},
    {"cvt", OP_CONVERT, OP_CONVERT},
    {"round", OP_CONVERT, OP_CONVERT},
    {"mfence", OP_ATOMIC, OP_ATOMIC},
    {"pause", OP_ATOMIC, OP_ATOMIC},
    {"endbr", OP_NOTHING, OP_NOTHING},
    {"rd", OP_COMPLEX, OP_COMPLEX},
    {"cpuid", OP_COMPLEX, OP_COMPLEX},
    {"gather", OP_COMPLEX, OP_COMPLEX},
    {"pgather", OP_COMPLEX, OP_COMPLEX},
};

static uint8_t operation_of(const ZydisDecodedInstruction *instruction, const char *name,
                            const struct operands *result)
{
	if (instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK ||
	    (instruction->mnemonic == ZYDIS_MNEMONIC_XCHG && result->stores))
		return OP_ATOMIC;
	switch (instruction->meta.category) {
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_SYSCALL:
		return OP_CALL;
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_UNCOND_BR:
	case ZYDIS_CATEGORY_RET:
		return OP_BRANCH;
	case ZYDIS_CATEGORY_STRINGOP:
		return OP_COMPLEX;
	default:
		break;
	}
	bool is_vector = (result->reads | result->writes) >> FIRST_VECTOR_REGISTER;
	for (size_t i = 0; i < ARRAY_COUNT(operations); i++)
		if (text_starts_with(name, operations[i].start))
			return is_vector ? operations[i].vector : operations[i].general;
	return OP_SIMPLE;
}

static struct linear_sum address_of(const struct zydis *zydis, const ZydisDecodedOperand *operand)
{
	return (struct linear_sum){number_of(zydis, operand->mem.base),
	                           number_of(zydis, operand->mem.index), operand->mem.scale,
	                           operand->mem.disp.value};
}

static void add_operand(const struct zydis *zydis, const ZydisDecodedOperand *operand,
                        struct operands *result)
{
	bool reads = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
	bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		uint64_t bit = operand_bit(number_of(zydis, operand->reg.value));
		bool keeps =
		    operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE && bit != BIT(FLAGS_REGISTER);
		result->reads |= reads || keeps ? bit : 0;
		result->writes |= writes ? bit : 0;
	} else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		struct linear_sum address = address_of(zydis, operand);
		if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
			result->reads |= sum_registers(&address);
		} else if (!result->loads && !result->stores) {
			result->loads = reads;
			result->stores = writes;
			result->access_size = MIN(operand->size / 8, UINT8_MAX);
			result->address = address;
			result->is_address_hidden = operand->mem.base == ZYDIS_REGISTER_RIP ||
			                            operand->mem.segment == ZYDIS_REGISTER_FS ||
			                            operand->mem.segment == ZYDIS_REGISTER_GS;
		}
	}
}

static uint8_t general_register(const struct zydis *zydis, const ZydisDecodedOperand *operand)
{
	uint8_t number = operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= 32
	                     ? number_of(zydis, operand->reg.value)
	                     : NO_REGISTER;
	return number < 16 ? number : NO_REGISTER;
}

/* Returns whether the instruction works out a linear sum. */
static bool find_sum(const struct zydis *zydis, ZydisMnemonic mnemonic,
                     const ZydisDecodedOperand *all, struct linear_sum *sum)
{
	uint8_t first = general_register(zydis, &all[0]), second = general_register(zydis, &all[1]);
	bool has_constant = all[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	int64_t constant = has_constant ? (int32_t)all[1].imm.value.s : 0;
	int sign = mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_INC ? 1 : -1;
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_CMP:
		*sum = (struct linear_sum){first, second, sign, sign * constant};
		return has_constant || (second != NO_REGISTER && (sign > 0 || second != first));
	case ZYDIS_MNEMONIC_INC:
	case ZYDIS_MNEMONIC_DEC:
		*sum = (struct linear_sum){first, NO_REGISTER, 0, sign};
		return true;
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_CDQE:
		*sum = (struct linear_sum){second, NO_REGISTER, 0, 0};
		return second != NO_REGISTER;
	case ZYDIS_MNEMONIC_LEA:
		*sum = address_of(zydis, &all[1]);
		return all[1].mem.base != ZYDIS_REGISTER_RIP;
	case ZYDIS_MNEMONIC_SHL:
		*sum = (struct linear_sum){NO_REGISTER, first, INT64_C(1) << (constant & 31), 0};
		return has_constant && constant < 32;
	case ZYDIS_MNEMONIC_IMUL:
		*sum = (struct linear_sum){NO_REGISTER, second, all[2].imm.value.s, 0};
		return second != NO_REGISTER && all[2].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	default:
		return false;
	}
}

/* Zydis counts the lanes of a whole register where a scalar instruction only copies them. */
static uint8_t vector_size_of(const ZydisDecodedInstruction *instruction, const char *name,
                              const ZydisDecodedOperand *all, const struct operands *result)
{
	if (!((result->reads | result->writes) >> FIRST_VECTOR_REGISTER) ||
	    (name[0] != 'p' && (text_ends_with(name, "ss") || text_ends_with(name, "sd"))))
		return 0;
	unsigned bits = 0;
	for (unsigned i = 0; i < instruction->operand_count_visible; i++)
		bits = MAX(bits, all[i].size);
	return bits >= 128 ? MIN(bits, 512) / 8 : 0;
}

static struct operands read_one(const struct zydis *zydis, const ZydisDecoder *decoder,
                                struct bytes code)
{
	struct operands result = NO_OPERANDS;
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand all[ZYDIS_MAX_OPERAND_COUNT] = {0};
	if (!code.size || ZYAN_FAILED(zydis->ZydisDecoderDecodeFull(decoder, code.data, code.size,
	                                                            &instruction, all))) {
		result.writes = UINT64_MAX;
		return result;
	}
	ZydisInstructionCategory category = instruction.meta.category;
	if (category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP) {
		result.operation = OP_NOTHING;
		return result;
	}
	const char *name = zydis->ZydisMnemonicGetString(instruction.mnemonic);
	result.could_be_wider = name[0] == 'v';
	name += result.could_be_wider;
	for (unsigned i = 0; i < instruction.operand_count; i++)
		add_operand(zydis, &all[i], &result);
	result.operation = operation_of(&instruction, name, &result);
	result.vector_size = vector_size_of(&instruction, name, all, &result);
	if (result.operation == OP_CALL)
		result.writes |= CALLER_SAVED;

	unsigned count = instruction.operand_count_visible;
	const ZydisDecodedOperand *last = &all[count ? count - 1 : 0];
	bool ends_in_register = last->type == ZYDIS_OPERAND_TYPE_REGISTER;
	if (ends_in_register && (result.operation == OP_DIVIDE || result.operation == OP_FLOAT_DIVIDE))
		result.divisor = number_of(zydis, last->reg.value);
	/* A register that is cleared by itself waits for nothing. */
	if (count >= 2 && ends_in_register && last[-1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    last[-1].reg.value == last->reg.value && (strstr(name, "xor") || text_equal(name, "sub")))
		result.reads = 0;

	uint8_t first = general_register(zydis, &all[0]);
	if (first != NO_REGISTER && find_sum(zydis, instruction.mnemonic, all, &result.sum)) {
		result.target = result.writes & BIT(first) ? first : NO_REGISTER;
		result.compares = result.writes & BIT(FLAGS_REGISTER);
	}
	return result;
}

struct error *x86_64_read_operands(const struct bytes *code, size_t count,
                                   struct operands *operands)
{
	static const struct library_function functions[] = {
	    LIBRARY_FUNCTION(struct zydis, ZydisDecoderInit),
	    LIBRARY_FUNCTION(struct zydis, ZydisDecoderDecodeFull),
	    LIBRARY_FUNCTION(struct zydis, ZydisRegisterGetLargestEnclosing),
	    LIBRARY_FUNCTION(struct zydis, ZydisMnemonicGetString),
	};
	/* Its structures change with each minor version. */
	const char *name = ZYDIS_VERSION_MINOR(ZYDIS_VERSION) ? "libZydis.so.4.1" : "libZydis.so.4.0";
	struct zydis zydis;
	TRY(library_load((const char *[]){name, NULL}, "libzydis-dev", functions,
	                 ARRAY_COUNT(functions), &zydis, NULL));
	ZydisDecoder decoder;
	zydis.ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t i = 0; i < count; i++)
		operands[i] = read_one(&zydis, &decoder, code[i]);
	return NULL;
}

#else

struct error *x86_64_read_operands(const struct bytes *code, size_t count,
                                   struct operands *operands)
{
	(void)code, (void)count, (void)operands;
	return error_new("this hotlens was built without Zydis 4 (libzydis-dev)");
}

#endif
