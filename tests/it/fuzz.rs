//! Runs the fuzz targets on their seeds, and on mutated copies of the seeds.

#[path = "../fuzz/targets/mod.rs"]
mod targets;

use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::schema::mutate_bytes;

#[test]
fn every_seed_is_accepted() {
    for target in targets::ALL_TARGETS {
        for (index, seed) in (target.build_seeds)().iter().enumerate() {
            assert!(
                (target.fuzz_input)(seed).is_some(),
                "{} {index}",
                target.name
            );
        }
    }
}

#[test]
fn mutated_seeds_are_rejected_or_satisfy_invariants() {
    let rng = &mut StdRng::seed_from_u64(1);
    for target in targets::ALL_TARGETS {
        let seeds = (target.build_seeds)();
        let results = seeds.iter().cycle().take(400).map(|seed| {
            let mut input = seed.clone();
            mutate_bytes(rng, &mut input, &[0, 1, 0x7f, 0x80, 0xff]);
            (target.fuzz_input)(&input)
        });
        let accepted_count = results.flatten().count();
        assert!(
            (1..400).contains(&accepted_count),
            "{}: {accepted_count}",
            target.name
        );
    }
}
