//! The query string of the status page and its API: filters, pagination, and links that change
//! them.

use serde::Deserialize;

/// Bounds the cost of a search, since every term is matched against every row.
const MAX_SEARCH_TERMS: usize = 8;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct StatusQuery {
    pub(super) q: String,
    /// One topic's exact name.
    pub(super) topic: Option<String>,
    pub(super) show: TopicFilter,
    /// The index of the first topic on the page.
    pub(super) topics_offset: usize,
    /// The index of the first exemption on the page.
    pub(super) exemptions_offset: usize,
    /// The index of the first violation group.
    pub(super) offset: usize,
    pub(super) limit: Option<usize>,
}

/// Selects topics by state or mode. It is the value of the `show` parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum TopicFilter {
    #[default]
    All,
    Violating,
    Clean,
    Unchecked,
    Undelivered,
    Enforce,
    Audit,
    Off,
}

/// A row matches if it contains every term, ignoring case.
pub(super) struct SearchTerms(Vec<String>);

impl StatusQuery {
    pub(super) fn parse_terms(&self) -> SearchTerms {
        let terms = self.q.split_whitespace().take(MAX_SEARCH_TERMS);
        SearchTerms(terms.map(str::to_lowercase).collect())
    }

    pub(super) fn is_filtered(&self) -> bool {
        !self.q.trim().is_empty() || self.topic.is_some() || self.show != TopicFilter::All
    }

    /// Returns a relative URL, so that the page also works under a reverse proxy's path prefix.
    pub(super) fn to_link(&self) -> String {
        let format_offset = |offset: usize| (offset > 0).then(|| offset.to_string());
        let parameters = [
            ("q", Some(self.q.clone()).filter(|q| !q.is_empty())),
            ("topic", self.topic.clone()),
            (
                "show",
                (self.show != TopicFilter::All).then(|| self.show.as_str().into()),
            ),
            ("offset", format_offset(self.offset)),
            ("topics_offset", format_offset(self.topics_offset)),
            ("exemptions_offset", format_offset(self.exemptions_offset)),
        ];
        let parameters: Vec<_> = (parameters.into_iter())
            .filter_map(|(name, value)| {
                let Ok(value) = askama::filters::urlencode_strict(value?);
                Some(format!("{name}={value}"))
            })
            .collect();
        format!("?{}", parameters.join("&"))
    }
}

impl TopicFilter {
    pub(super) const ALL: [Self; 8] = [
        Self::All,
        Self::Violating,
        Self::Clean,
        Self::Unchecked,
        Self::Undelivered,
        Self::Enforce,
        Self::Audit,
        Self::Off,
    ];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Violating => "violating",
            Self::Clean => "clean",
            Self::Unchecked => "unchecked",
            Self::Undelivered => "undelivered",
            Self::Enforce => "enforce",
            Self::Audit => "audit",
            Self::Off => "off",
        }
    }

    pub(super) fn get_label(self) -> &'static str {
        match self {
            Self::All => "All",
            Self::Violating => "With violations",
            Self::Clean => "Clean in audit",
            Self::Unchecked => "With unchecked batches",
            Self::Undelivered => "Dead letters lost",
            Self::Enforce => "Enforced",
            Self::Audit => "Audited",
            Self::Off => "Off",
        }
    }
}

impl SearchTerms {
    pub(super) fn matches_texts<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let texts: Vec<_> = texts.into_iter().map(str::to_lowercase).collect();
        (self.0.iter()).all(|term| texts.iter().any(|text| text.contains(term)))
    }
}
