#[inline(never)]
fn sum_of_squares(values: &[u64]) -> u64 {
    values.iter().filter(|v| *v % 3 != 0).map(|v| v * v).sum()
}

fn main() {
    let values: Vec<u64> = (0..std::env::args().count() as u64).collect();
    println!("{}", sum_of_squares(&values));
}
