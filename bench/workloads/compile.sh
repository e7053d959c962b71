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
			"$1" -MM "$here/unit.cpp" -o "$out/$1.d"
			mv "$out/$1.o" "$out/$1.done"
			mv "$out/$1.d" "$out/$1.done"
		done
	done
}

compile_until_end g++ &
compile_until_end clang++
wait
