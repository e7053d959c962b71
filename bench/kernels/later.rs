// These kernels were written after the rules, and are scored apart. See kernels.h.
mod repeat;
use repeat::{main_of, random_numbers, repeat};
use std::hint::black_box;
use std::sync::Arc;

// KERNEL(shared_counts, "atomics")
fn shared_counts(fixed: bool) {
    let shared = Arc::new(7u64);
    repeat(1, || match fixed {
        false => *black_box(Arc::clone(&shared)),
        true => **black_box(&shared),
    });
}

// KERNEL(lookups, "memory")
fn lookups(fixed: bool) {
    let (values, keys) = (vec![1u64; 1 << 22], random_numbers(1 << 19));
    let mask = if fixed { 1023 } else { values.len() - 1 };
    repeat(1 << 19, || black_box(&keys).iter().map(|&k| values[k as usize & mask]).sum::<u64>());
}

// KERNEL(smoothing, "dependency")
fn smoothing(fixed: bool) {
    let v = vec![1f64; 4096];
    repeat(4096, || match fixed {
        false => black_box(&v).iter().fold(0.0, |s, x| s * 0.9 + x),
        true => black_box(&v).chunks_exact(2).fold(0.0, |s, c| s * 0.81 + (c[0] * 0.9 + c[1])),
    });
}

fn main() {
    main_of(&[("shared_counts", shared_counts), ("lookups", lookups), ("smoothing", smoothing)]);
}
