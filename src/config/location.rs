//! The file and line of each topic pattern, for messages about its policy.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use toml::de::DeTable;

#[derive(Clone, Debug, Default)]
pub struct ConfigLocation {
    /// `None` for a configuration that was not read from a file.
    path: Option<Arc<Path>>,
    line_number: usize,
}

impl fmt::Display for ConfigLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{}, line {}", path.display(), self.line_number),
            None => write!(f, "line {}", self.line_number),
        }
    }
}

/// Returns the locations of the patterns under `topics`, for each `[[policy]]` in `text`.
pub(super) fn locate_topic_patterns(text: &str, path: Option<&Path>) -> Vec<Vec<ConfigLocation>> {
    let path = path.map(Arc::from);
    let newline_offsets: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let (document, _) = DeTable::parse_recoverable(text);
    let policies = document.get_ref().get("policy");
    let policies = policies.and_then(|policies| policies.get_ref().as_array());
    (policies.into_iter().flatten())
        .filter_map(|policy| policy.get_ref().get("topics"))
        .map(|topics| {
            let patterns = match topics.get_ref().as_array() {
                Some(patterns) => &patterns[..],
                None => std::slice::from_ref(topics),
            };
            (patterns.iter())
                .map(|pattern| ConfigLocation {
                    path: path.clone(),
                    line_number: 1 + newline_offsets
                        .partition_point(|&offset| offset < pattern.span().start),
                })
                .collect()
        })
        .collect()
}
