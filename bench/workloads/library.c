/* A small shared library, such as a plug-in or an extension module. */
long run_plugin(long value);

__attribute__((noinline)) static long mix(long value)
{
	return value * value >> 7;
}

__attribute__((noinline)) static long parse(long value)
{
	return mix(value) * 3 + mix(~value);
}

__attribute__((noinline)) static long convert(long value)
{
	return parse(value) * 5 + parse(value + 1);
}

long run_plugin(long value)
{
	return convert(value) ^ convert(-value);
}
