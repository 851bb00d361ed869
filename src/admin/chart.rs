//! Converts rates to the points of a small SVG chart, 120 units wide and 30 high.

use crate::telemetry::TrafficRate;

const WIDTH: f32 = 120.0;
const BASELINE_Y: f32 = 29.0;
const MAX_HEIGHT: f32 = 27.0;
/// The minimum height of a non-zero rate, so that one violation among a million records is visible.
const MIN_HEIGHT: f32 = 2.0;

pub(super) struct RateChart {
    pub(super) record_points: String,
    /// Empty if there were no violations.
    pub(super) violation_points: String,
    pub(super) peak_record_rate: f32,
}

impl RateChart {
    /// `rates` is ordered newest first. Both lines share a scale.
    pub(super) fn new(mut rates: Vec<TrafficRate>) -> Self {
        // A line needs at least two points.
        rates.resize(
            rates.len().max(2),
            rates.first().copied().unwrap_or_default(),
        );
        let find_max =
            |get_value: fn(&TrafficRate) -> f32| rates.iter().map(get_value).fold(0.0, f32::max);
        let (peak_record_rate, peak_violation_rate) = (
            find_max(|rate| rate.records),
            find_max(|rate| rate.violations),
        );
        let x_step = WIDTH / (rates.len() - 1) as f32;
        let format_points = |get_value: fn(&TrafficRate) -> f32| {
            let points = rates.iter().map(get_value).enumerate().map(|(age, rate)| {
                let height = match rate > 0.0 {
                    true => MIN_HEIGHT
                        .max(MAX_HEIGHT * rate / peak_record_rate.max(peak_violation_rate)),
                    false => 0.0,
                };
                format!(
                    "{:.1},{:.1}",
                    WIDTH - age as f32 * x_step,
                    BASELINE_Y - height
                )
            });
            points.collect::<Vec<_>>().join(" ")
        };
        Self {
            record_points: format_points(|rate| rate.records),
            violation_points: match peak_violation_rate > 0.0 {
                true => format_points(|rate| rate.violations),
                false => String::new(),
            },
            peak_record_rate,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newest_sample_is_rightmost_and_rare_violation_is_visible() {
        let build_rate = |records, violations| TrafficRate {
            records,
            violations,
        };
        let chart = RateChart::new(vec![
            build_rate(1e6, 1.0),
            build_rate(5e5, 0.0),
            build_rate(0.0, 0.0),
        ]);
        assert_eq!(chart.record_points, "120.0,2.0 60.0,15.5 0.0,29.0");
        assert_eq!(chart.violation_points, "120.0,27.0 60.0,29.0 0.0,29.0");
        assert_eq!(
            RateChart::new(Vec::new()).record_points,
            "120.0,29.0 0.0,29.0"
        );
    }
}
