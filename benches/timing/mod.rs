//! Measures the time that a validator takes over all records of a dataset.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use schemagate::schema::{Schema, ValidationOptions};

use crate::datasets::Dataset;

pub fn build_criterion() -> Criterion {
    Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_millis(2500))
        .sample_size(10)
        .configure_from_args()
}

/// [`measure_nanos_per_record`] for schemagate's validator, after asserting that it rejects each record
/// without its last byte.
pub fn measure_schemagate_validator(
    criterion: &mut Criterion,
    dataset: &Dataset,
    name: &str,
    schema: &Schema,
) -> Option<f64> {
    let options = black_box(ValidationOptions::default());
    let is_valid = |record: &[u8]| schema.validate(record, &options).is_ok();
    let mut truncated = dataset
        .records
        .iter()
        .map(|record| &record[..record.len() - 1]);
    assert!(!truncated.any(is_valid), "a truncated record passed");
    measure_nanos_per_record(criterion, dataset, name, is_valid)
}

pub fn measure_nanos_per_record(
    criterion: &mut Criterion,
    dataset: &Dataset,
    name: &str,
    is_valid: impl Fn(&[u8]) -> bool,
) -> Option<f64> {
    measure_fastest_pass(criterion, dataset, name, || {
        (dataset.records.iter()).all(|record| is_valid(black_box(record)))
    })
}

/// Returns the nanoseconds per record of the fastest pass over all records, since other work on
/// the machine only ever adds time.
pub fn measure_fastest_pass(
    criterion: &mut Criterion,
    dataset: &Dataset,
    name: &str,
    are_all_valid: impl Fn() -> bool,
) -> Option<f64> {
    let mut min_elapsed = None;
    let mut run_pass = || {
        let start = Instant::now();
        assert!(are_all_valid(), "{name} rejected a valid record");
        let elapsed = start.elapsed();
        min_elapsed = Some(elapsed.min(min_elapsed.unwrap_or(elapsed)));
        elapsed
    };
    criterion
        .benchmark_group(dataset.name)
        .sampling_mode(SamplingMode::Flat)
        .throughput(Throughput::Elements(dataset.records.len() as u64))
        .bench_function(name, |bencher| {
            bencher.iter_custom(|pass_count| (0..pass_count).map(|_| run_pass()).sum())
        });
    min_elapsed.map(|elapsed| elapsed.as_nanos() as f64 / dataset.records.len() as f64)
}
