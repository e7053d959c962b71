//! Formats, sorts and counts words for about a second.
use std::collections::BTreeMap;
use std::time::Instant;

fn main() {
    let (start, mut seed, mut counts) = (Instant::now(), 1u64, BTreeMap::new());
    for _ in 0..60 {
        let mut words: Vec<String> = (0..30000)
            .map(|_| {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
                format!("{:x}", seed >> 48)
            })
            .collect();
        words.sort();
        for word in words {
            *counts.entry(word).or_insert(0u32) += 1;
        }
    }
    println!("{} words in {:?}", counts.len(), start.elapsed());
}
