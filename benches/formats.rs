//! Compares schemagate's JSON Schema and Protobuf validators with common libraries, in the same
//! run.
//!
//! The records are those of the Avro benchmark, in each format. The baseline for JSON is serde_json
//! followed by jsonschema on the `Value`. For Protobuf it is decoding a prost-reflect
//! `DynamicMessage`.

#![allow(clippy::print_stdout, reason = "the table is this program's result")]

pub mod convert;
pub mod datasets;
pub mod timing;

use criterion::Criterion;
use datasets::Dataset;
use prost_reflect::DynamicMessage;
use schemagate::schema::SchemaFormat;
use serde_json::{Value, json};
use timing::measure_nanos_per_record;

const LARGE_DATASET_NAME: &str = "large";

/// Nanoseconds per record.
struct TimingRow {
    dataset: &'static str,
    mean_bytes: usize,
    schemagate_ns: f64,
    baseline_ns: f64,
}

fn main() {
    let mut criterion = timing::build_criterion();
    let mut datasets = datasets::build_standard_datasets();
    datasets.push(build_large_dataset(&datasets[1]));
    let tables = [SchemaFormat::Json, SchemaFormat::Protobuf].map(|format| {
        let rows = datasets
            .iter()
            .map(|dataset| compare_validators(&mut criterion, format, dataset));
        (format, rows.collect::<Vec<_>>())
    });
    criterion.final_summary();
    for (format, rows) in tables {
        // A command-line filter skips some datasets, so the mean would not be comparable.
        if let Some(rows) = rows.into_iter().collect::<Option<Vec<_>>>() {
            print_table(format, &rows);
        }
    }
}

/// Builds a dataset whose records each contain an array of 1,024 records of `inner`.
fn build_large_dataset(inner: &Dataset) -> Dataset {
    /// The count 1,024 as an Avro varint.
    const ENCODED_COUNT: [u8; 2] = [0x80, 0x10];
    let items: Value = serde_json::from_str(&inner.schema).expect("the shape is JSON");
    let field = json!({"name": "records", "type": {"type": "array", "items": items}});
    let records = inner.records.as_chunks::<1024>().0.iter();
    Dataset {
        name: LARGE_DATASET_NAME,
        schema: json!({"type": "record", "name": "Batch", "fields": [field]}).to_string(),
        records: records
            .map(|items| [&ENCODED_COUNT[..], &items.concat(), &[0]].concat())
            .collect(),
    }
}

fn compare_validators(
    criterion: &mut Criterion,
    format: SchemaFormat,
    avro: &Dataset,
) -> Option<TimingRow> {
    let dataset = match format {
        SchemaFormat::Json => convert::convert_to_json_dataset(avro),
        _ => convert::convert_to_protobuf_dataset(avro),
    };
    let schema = datasets::compile_schema(format, &dataset.schema);
    let format_name = |library: &str| format!("{}/{library}", format.schema_type().to_lowercase());
    let schemagate_ns = timing::measure_schemagate_validator(
        criterion,
        &dataset,
        &format_name("schemagate"),
        &schema,
    );
    let baseline_ns = if let Some(message) = convert::load_root_descriptor(&schema) {
        measure_nanos_per_record(
            criterion,
            &dataset,
            &format_name("prost-reflect"),
            |record| DynamicMessage::decode(message.clone(), record).is_ok(),
        )
    } else {
        let schema = serde_json::from_str(&dataset.schema).expect("the shape is JSON");
        let validator = jsonschema::draft7::new(&schema).expect("jsonschema compiles it");
        measure_nanos_per_record(criterion, &dataset, &format_name("jsonschema"), |record| {
            serde_json::from_slice(record).is_ok_and(|value: Value| validator.is_valid(&value))
        })
    };
    Some(TimingRow {
        dataset: dataset.name,
        mean_bytes: dataset.compute_mean_bytes(),
        schemagate_ns: schemagate_ns?,
        baseline_ns: baseline_ns?,
    })
}

fn print_table(format: SchemaFormat, rows: &[TimingRow]) {
    let baseline_name = match format {
        SchemaFormat::Json => "serde_json + jsonschema",
        _ => "prost-reflect",
    };
    println!("\n{format}: nanoseconds per record in the fastest pass, and as a multiple of ours\n");
    println!(
        "{:<8}{:>9}{:>12}{baseline_name:>28}",
        "shape", "bytes", "schemagate"
    );
    for row in rows {
        let ratio = row.baseline_ns / row.schemagate_ns;
        println!(
            "{:<8}{:>9}{:>12.1}{:>20.0}{ratio:>7.1}x",
            row.dataset, row.mean_bytes, row.schemagate_ns, row.baseline_ns
        );
    }
    let standard_rows = rows.iter().filter(|row| row.dataset != LARGE_DATASET_NAME);
    let mean = datasets::compute_geometric_mean(
        standard_rows.map(|row| row.baseline_ns / row.schemagate_ns),
    );
    println!("{:<49}{mean:>7.1}x", "geometric mean, without large");
}
