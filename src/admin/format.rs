//! Formats numbers, rates, durations and timestamps for the status page.

use std::borrow::Borrow;
use std::fmt::Display;

use jiff::Timestamp;

/// Adds thousands separators, as in `1,234,567`.
pub(super) fn format_number(count: impl Display) -> String {
    let mut text = count.to_string();
    for index in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(index, ',');
    }
    text
}

/// Formats `count` with its noun, as in `1 batch` or `2,000 batches`.
pub(super) fn format_count(count: impl Display, singular: &str, plural: &str) -> String {
    let count = format_number(count);
    format!("{count} {}", if count == "1" { singular } else { plural })
}

pub(super) fn format_rate(per_second: impl Borrow<f32>) -> String {
    match *per_second.borrow() {
        ..=0.0 => "0".into(),
        ..0.1 => "<0.1".into(),
        rate @ ..9.95 => format!("{rate:.1}"),
        rate => format_number(rate.round() as u64),
    }
}

pub(super) fn format_duration(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub(super) fn format_utc(timestamp: &Timestamp) -> impl Display {
    timestamp.strftime("%Y-%m-%d %H:%M:%S UTC")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_small_rates_are_not_zero() {
        let numbers = [0, 999, 1000, 123_456, 1_234_567].map(format_number);
        assert_eq!(numbers, ["0", "999", "1,000", "123,456", "1,234,567"]);
        let rates = [0.0_f32, 0.02, 2.54, 9.99, 1500.4].map(format_rate);
        assert_eq!(rates, ["0", "<0.1", "2.5", "10", "1,500"]);
    }
}
