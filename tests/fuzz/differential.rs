//! Prints generated and mutated inputs that the proxy accepts, one per line, for Java to read.
//!
//! Usage: `fuzz batches|avro|patterns SEED ORIGINALS`. The last line has the total number of inputs
//! tried. `pattern_cases` describes the lines of `patterns`.

use std::env;
use std::io::{self, BufWriter, Write};

use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use schemagate::schema::{SchemaFormat, ValidationOptions};

use crate::pattern_cases::write_pattern_case;
use crate::support::kafka::Record;
use crate::support::schema::mutate_bytes;
use crate::targets::batches::{encode_batch_variants, fix_length_and_crc, read_records};
use crate::targets::samples::{build_handwritten_samples, generate_avro_sample};

const MUTANTS_PER_INPUT: usize = 40;

pub(crate) fn main() -> io::Result<()> {
    let build_usage_error = || io::Error::other("usage: fuzz batches|avro|patterns SEED ORIGINALS");
    let [_, kind, seed, original_count] = &env::args().collect::<Vec<_>>()[..] else {
        return Err(build_usage_error());
    };
    let mut writer = DifferentialCaseWriter {
        output: BufWriter::new(io::stdout().lock()),
        rng: StdRng::seed_from_u64(seed.parse().map_err(|_| build_usage_error())?),
        tried_count: 0,
    };
    for _ in 0..original_count
        .parse::<u64>()
        .map_err(|_| build_usage_error())?
    {
        match kind.as_str() {
            "batches" => writer.write_batch_cases()?,
            "avro" => writer.write_avro_cases()?,
            "patterns" => {
                writer.tried_count += write_pattern_case(&mut writer.rng, &mut writer.output)?
            }
            _ => return Err(build_usage_error()),
        }
    }
    writeln!(writer.output, "tried\t{}", writer.tried_count)?;
    writer.output.flush()
}

struct DifferentialCaseWriter<W> {
    output: W,
    rng: StdRng,
    tried_count: usize,
}

impl<W: Write> DifferentialCaseWriter<W> {
    /// Each line has a batch, then the records that the proxy read from it.
    fn write_batch_cases(&mut self) -> io::Result<()> {
        let count = self.rng.random_range(1..5);
        let records: Vec<_> = (0..count).map(|_| self.generate_record()).collect();
        for batch in encode_batch_variants(&records) {
            self.write_with_mutants(&batch, |batch| {
                let batch = fix_length_and_crc(batch);
                let records = read_records(&batch)?;
                let records: Vec<_> = records.iter().map(format_record).collect();
                Some(format!("{}\t{}", hex::encode(batch), records.join(";")))
            })?;
        }
        Ok(())
    }

    /// Each line has a schema, then a payload.
    fn write_avro_cases(&mut self) -> io::Result<()> {
        let sample = if self.rng.random_ratio(1, 5) {
            let mut samples = build_handwritten_samples(SchemaFormat::Avro);
            samples.swap_remove(self.rng.random_range(0..samples.len()))
        } else {
            let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &self.rng.random::<[u8; 32]>());
            generate_avro_sample(&mut TestRunner::new_with_rng(Default::default(), rng))
        };
        let schema = sample.compile();
        self.write_with_mutants(&sample.payload, |payload| {
            schema
                .validate(payload, &ValidationOptions::default())
                .ok()?;
            Some(format!("{}\t{}", sample.text, hex::encode(payload)))
        })
    }

    /// Prints the line that `format_if_valid` returns for `original` and for each of its mutants.
    fn write_with_mutants(
        &mut self,
        original: &[u8],
        format_if_valid: impl Fn(&[u8]) -> Option<String>,
    ) -> io::Result<()> {
        let line = format_if_valid(original).expect("a generated input is valid");
        writeln!(self.output, "generated\t{line}")?;
        for _ in 0..MUTANTS_PER_INPUT {
            let mutant = self.generate_mutant(original);
            if let Some(line) = format_if_valid(&mutant).filter(|mutant_line| *mutant_line != line)
            {
                writeln!(self.output, "mutated\t{line}")?;
            }
        }
        self.tried_count += 1 + MUTANTS_PER_INPUT;
        Ok(())
    }

    fn generate_mutant(&mut self, original: &[u8]) -> Vec<u8> {
        let mut bytes = original.to_vec();
        loop {
            if self.rng.random() && !bytes.is_empty() {
                let index = self.rng.random_range(0..bytes.len());
                bytes[index] ^= 1 << self.rng.random_range(0..8);
            } else {
                mutate_bytes(&mut self.rng, &mut bytes, &[0, 1, 2, 0x7f, 0x80, 0xff]);
            }
            if self.rng.random_ratio(2, 3) {
                return bytes;
            }
        }
    }

    fn generate_record(&mut self) -> Record {
        let headers = 0..self.rng.random_range(0..3);
        Record {
            headers: headers
                .map(|_| (self.generate_text(), self.generate_nullable_bytes()))
                .collect(),
            key: self.generate_nullable_bytes(),
            value: self.generate_nullable_bytes(),
        }
    }

    fn generate_nullable_bytes(&mut self) -> Option<Vec<u8>> {
        self.rng.random_ratio(4, 5).then(|| self.generate_text())
    }

    /// Words repeat, so that the codecs have matches to encode.
    fn generate_text(&mut self) -> Vec<u8> {
        const WORDS: [&str; 6] = ["a", "é", "order ", "0000000000", "🎉", "schema_id"];
        let max_word_count = *[2, 8, 60].choose(&mut self.rng).unwrap();
        let words = 0..self.rng.random_range(0..max_word_count);
        words
            .flat_map(|_| WORDS.choose(&mut self.rng).unwrap().bytes())
            .collect()
    }
}

/// Formats the key, the value and each header's key and value as `ReadBatches.java` does.
fn format_record(record: &Record) -> String {
    let headers = record.headers.iter();
    let headers = headers.flat_map(|(key, value)| [Some(key), value.as_ref()]);
    let parts = [record.key.as_ref(), record.value.as_ref()]
        .into_iter()
        .chain(headers);
    let parts = parts.map(|part| part.map_or("null".into(), hex::encode));
    parts.collect::<Vec<_>>().join(",")
}
