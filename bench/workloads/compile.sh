#!/bin/sh
# usage: compile.sh SECONDS
# Runs g++ and clang++ side by side on small files, which makes thousands of short processes.
here=$(dirname "$0")
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
end=$(($(date +%s) + $1))

compile_until_end() {
	while [ "$(date +%s)" -lt "$end" ]; do
		"$1" -O2 -DWITH_LIBRARY -c "$here/unit.cpp" -o "$out/$1.o"
		for level in 0 1 2 3 s 0 1 2 3 s; do
			"$1" "-O$level" -g -c "$here/unit.cpp" -o "$out/$1.o"
			for phase in -MM -E -fsyntax-only; do
				"$1" $phase "$here/unit.cpp" -o "$out/$1.new"
				touch "$out/$1.new"
				mv "$out/$1.new" "$out/$1.done"
			done
		done
	done
}

compile_until_end g++ &
compile_until_end clang++
wait
