// The rules were tuned on these kernels. See kernels.h.
mod repeat;
use repeat::{main_of, random_numbers, repeat};
use std::hint::black_box;

// KERNEL(iterator_sum, "dependency")
fn iterator_sum(fixed: bool) {
    let v = vec![1f32; 4096];
    repeat(4096, || match fixed {
        false => black_box(&v).iter().sum::<f32>(),
        true => black_box(&v).chunks_exact(4).map(|c| (c[0] + c[1]) + (c[2] + c[3])).sum(),
    });
}

// KERNEL(buckets, "divide")
fn buckets(fixed: bool) {
    let (v, n) = (random_numbers(4096), black_box(1024));
    repeat(4096, || match fixed {
        false => black_box(&v).iter().map(|x| x % n).sum::<u64>(),
        true => black_box(&v).iter().map(|x| x & (n - 1)).sum(),
    });
}

// KERNEL(boxes, "allocation")
fn boxes(fixed: bool) {
    repeat(1, || match fixed {
        false => black_box(Box::new([1u64; 4]))[0],
        true => black_box([1u64; 4])[0],
    });
}

fn main() {
    main_of(&[("iterator_sum", iterator_sum), ("buckets", buckets), ("boxes", boxes)]);
}
