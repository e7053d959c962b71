#include "image/jit/runtimes.h"

#include "base/text.h"

enum jit_runtime jit_runtime_of_binary(const char *path)
{
	static const struct {
		const char *prefix;
		enum jit_runtime runtime;
	} binaries[] = {
	    {"libjvm.so", JIT_RUNTIME_JVM},    {"node", JIT_RUNTIME_NODE},
	    {"libnode.so", JIT_RUNTIME_NODE},  {"python", JIT_RUNTIME_PYTHON},
	    {"libpython", JIT_RUNTIME_PYTHON}, {"libcoreclr.so", JIT_RUNTIME_DOTNET},
	};
	const char *name = path_base_name(path);
	for (size_t i = 0; i < ARRAY_COUNT(binaries); i++)
		if (text_starts_with(name, binaries[i].prefix))
			return binaries[i].runtime;
	return JIT_RUNTIME_UNKNOWN;
}

const char *jit_runtime_advice(enum jit_runtime runtime)
{
	static const char *const advice[] = {
	    [JIT_RUNTIME_UNKNOWN] = "Have the program write a perf map or a jitdump",
	    [JIT_RUNTIME_JVM] = "Record with --jit, or start java with -XX:+PreserveFramePointer and "
	                        "run 'jcmd PID Compiler.perfmap' before it ends",
	    [JIT_RUNTIME_NODE] = "Record with --jit, or start node with --perf-prof or "
	                         "--perf-basic-prof",
	    [JIT_RUNTIME_PYTHON] = "Record with --jit, or start python with -X perf_jit or -X perf",
	    [JIT_RUNTIME_DOTNET] = "Record with --jit, or set DOTNET_PerfMapEnabled=1",
	};
	return advice[runtime];
}

/* The user's own options come last, and so win. */
static void prepend_options(const char *variable, const char *options)
{
	const char *own = getenv(variable) ?: "";
	AUTO_FREE char *all = xasprintf("%s%s%s", options, *own ? " " : "", own);
	setenv(variable, all, true);
}

void jit_runtimes_prepare_environment(void)
{
	/* Python 3.12 knows only the first. Later ones prefer the second, which gives unwind rules. */
	setenv("PYTHONPERFSUPPORT", "1", false);
	setenv("PYTHON_PERF_JIT_SUPPORT", "1", false);
	setenv("DOTNET_PerfMapEnabled", "1", false);
	/* With whole blocks of stubs, .NET 10 gives up its jitdump at the first. */
	setenv("DOTNET_PerfMapStubGranularity", "2", false);
	prepend_options("NODE_OPTIONS", "--perf-prof --interpreted-frames-native-stack");
	/* Before JDK 17 there is no perf map, and an unknown option would stop the JVM. */
	prepend_options("JAVA_TOOL_OPTIONS",
	                "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions "
	                "-XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer");
}
