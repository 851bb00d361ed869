//! Compares schemagate's Avro validator with common libraries, on the same records in the same run.
//!
//! apache-avro decodes each record with a reader that was resolved once, which is how it is used
//! to validate. serde_avro_fast only skips: it builds nothing and does not check UTF-8.

#![allow(clippy::print_stdout, reason = "the table is this program's result")]

pub mod datasets;
pub mod timing;

use apache_avro::reader::datum::GenericDatumReader;
use criterion::Criterion;
use datasets::{BulkInput, Dataset};
use schemagate::schema::SchemaFormat;
use serde::de::IgnoredAny;
use timing::{measure_fastest_pass, measure_nanos_per_record, measure_schemagate_validator};

/// Nanoseconds per record.
struct TimingRow {
    dataset: &'static str,
    /// Validated in bulk, as the records of a batch are, and then individually.
    schemagate_ns: [f64; 2],
    apache_ns: f64,
    serde_avro_fast_ns: f64,
}

fn main() {
    let mut criterion = timing::build_criterion();
    let datasets = datasets::build_standard_datasets();
    let rows: Vec<_> = datasets
        .iter()
        .filter_map(|dataset| compare_validators(&mut criterion, dataset))
        .collect();
    criterion.final_summary();
    // A command-line filter skips some datasets, so the mean would not be comparable.
    if rows.len() == datasets.len() {
        print_table(&rows);
    }
}

fn compare_validators(criterion: &mut Criterion, dataset: &Dataset) -> Option<TimingRow> {
    let schema = datasets::compile_schema(SchemaFormat::Avro, &dataset.schema);
    let individual_ns =
        measure_schemagate_validator(criterion, dataset, "schemagate, alone", &schema);
    let bulk_input = BulkInput::new(dataset);
    let bulk_ns = measure_fastest_pass(criterion, dataset, "schemagate", || {
        bulk_input.are_all_valid(&schema)
    });

    let schema = apache_avro::Schema::parse_str(&dataset.schema).expect("apache-avro parses it");
    let reader = GenericDatumReader::builder(&schema)
        .build()
        .expect("apache-avro resolves it");
    let apache_ns = measure_nanos_per_record(criterion, dataset, "apache-avro", |mut record| {
        reader.read_value(&mut record).is_ok() && record.is_empty()
    });

    let schema: serde_avro_fast::Schema =
        dataset.schema.parse().expect("serde_avro_fast parses it");
    let serde_avro_fast_ns =
        measure_nanos_per_record(criterion, dataset, "serde_avro_fast", |record| {
            serde_avro_fast::from_datum_slice::<IgnoredAny>(record, &schema).is_ok()
        });

    Some(TimingRow {
        dataset: dataset.name,
        schemagate_ns: [bulk_ns?, individual_ns?],
        apache_ns: apache_ns?,
        serde_avro_fast_ns: serde_avro_fast_ns?,
    })
}

fn print_table(rows: &[TimingRow]) {
    println!("\nAvro: nanoseconds per record in the fastest pass, and as a multiple of ours");
    for (mode_index, name) in ["in runs", "alone"].into_iter().enumerate() {
        println!("\n{name:<8}  schemagate  apache-avro  serde_avro_fast, skipping");
        let compute_ratios = |row: &TimingRow| {
            [row.apache_ns, row.serde_avro_fast_ns]
                .map(|time_ns| time_ns / row.schemagate_ns[mode_index])
        };
        for row in rows {
            let (dataset, schemagate_ns, [apache_ratio, serde_avro_fast_ratio]) = (
                row.dataset,
                row.schemagate_ns[mode_index],
                compute_ratios(row),
            );
            println!(
                "{dataset:<8}{schemagate_ns:>12.1}{apache_ratio:>12.1}x{serde_avro_fast_ratio:>26.1}x"
            );
        }
        let [apache_ratio, serde_avro_fast_ratio] = [0, 1].map(|index| {
            datasets::compute_geometric_mean(rows.iter().map(|row| compute_ratios(row)[index]))
        });
        println!("geometric mean{apache_ratio:>18.1}x{serde_avro_fast_ratio:>26.1}x");
    }
}
