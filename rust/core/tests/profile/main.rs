//! The fuzz target's checks, on seeded mutations of a real profile.

mod checks;

#[test]
fn mutated_profiles() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/traces/tf2.xplane.pb");
    let seed = std::fs::read(path).unwrap();
    for round in 1..600_usize {
        let mut bytes = seed.clone();
        for flip in 0..round % 3 {
            bytes[(round * 7919 + flip * 104_729) % seed.len()] ^= 1 << (round % 8);
        }
        checks::profile(&bytes);
    }
}
