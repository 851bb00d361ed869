//! Draws the summary chart for `docs/performance.md`.

use std::fmt::Write;

const ROW_HEIGHT: usize = 56;
const SERIES: [(&str, &str); 2] = [
    ("HAProxy, without validation", "#9aa4b2"),
    ("schemagate, validating every record", "#2563eb"),
];

pub(crate) fn write_chart(cases: &[(&str, [f64; 2])]) {
    let max_cost = cases.iter().flat_map(|case| case.1).fold(0.0, f64::max);
    let height = 64 + ROW_HEIGHT * cases.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='22' font-weight='bold'>CPU seconds per GB of record values, by batch size</text>\n"
    );
    for (series_index, (name, colour)) in SERIES.into_iter().enumerate() {
        let x = 110 + 210 * series_index;
        writeln!(svg, "<rect x='{x}' y='34' width='12' height='12' fill='{colour}'/><text x='{}' y='45'>{name}</text>", x + 18).unwrap();
    }
    for (row_index, (case, costs)) in cases.iter().enumerate() {
        let top = 62 + ROW_HEIGHT * row_index;
        writeln!(svg, "<text x='12' y='{}'>{case}</text>", top + 26).unwrap();
        for (series_index, cost) in costs.iter().enumerate() {
            let (y, width, colour) = (
                top + 22 * series_index,
                470.0 * cost / max_cost,
                SERIES[series_index].1,
            );
            writeln!(
                svg,
                "<rect x='110' y='{y}' width='{width:.0}' height='20' fill='{colour}'/>"
            )
            .unwrap();
            writeln!(
                svg,
                "<text x='{:.0}' y='{}'>{cost:.2}</text>",
                116.0 + width,
                y + 15
            )
            .unwrap();
        }
    }
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("performance.svg");
    std::fs::write(&path, svg + "</svg>\n").unwrap();
    println!("\nThe chart is in {}", path.display());
}
