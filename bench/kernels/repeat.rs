// What kernels.h gives to C, for Rust.
use std::hint::black_box;

extern "C" {
    fn clock() -> i64; // microseconds of CPU time
}

#[inline(always)]
pub fn repeat<T>(iterations: u64, mut round: impl FnMut() -> T) {
    let (start, mut done) = (unsafe { clock() }, 0);
    while unsafe { clock() } - start < 150_000 {
        for _ in 0..1 + 500_000 / iterations {
            black_box(round());
            done += iterations;
        }
    }
    println!("{}", (unsafe { clock() } - start) as f64 * 1e3 / done as f64);
}

pub fn random_numbers(count: usize) -> Vec<u64> {
    let mut state = 88172645463325252u64;
    let mut next = || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state
    };
    (0..count).map(|_| next()).collect()
}

pub fn main_of(kernels: &[(&str, fn(bool))]) {
    let words: Vec<String> = std::env::args().collect();
    let (_, run) = kernels.iter().find(|(name, _)| *name == words[1]).expect("no such kernel");
    run(words.len() > 2);
}
