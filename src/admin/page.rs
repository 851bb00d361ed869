//! Renders the status page. The HTML is complete without the script, which only refreshes it.

use askama::Template;
use jiff::Timestamp;

use super::chart::RateChart;
use super::format::{format_count, format_duration, format_number, format_rate, format_utc};
use super::search::{StatusQuery, TopicFilter};
use super::status::{
    EXPIRY_WARNING_DAYS, ExemptionStatus, ProxyStatus, TopicStatus, ViolationStatus,
};
use crate::config::PolicyMode;
use crate::telemetry::{SAMPLE_INTERVAL, sanitize_text};

const VIOLATIONS_PER_PAGE: usize = 10;
const TOPICS_PER_PAGE: usize = 50;
const EXEMPTIONS_PER_PAGE: usize = 20;

#[derive(Template)]
#[template(path = "page.html", config = "src/admin/askama.toml")]
struct StatusPage<'a> {
    status: &'a ProxyStatus,
    search: &'a StatusQuery,
    violations: TablePage<'a, ViolationStatus>,
    topics: TablePage<'a, TopicStatus>,
    exemptions: TablePage<'a, ExemptionStatus>,
}

/// The rows of a table that are on this page.
struct TablePage<'a, T> {
    rows: &'a [T],
    start_index: usize,
    total_rows: usize,
    previous_link: Option<String>,
    next_link: Option<String>,
}

/// A link that filters the page by one `TopicFilter`.
struct FilterTab {
    label: &'static str,
    count: usize,
    link: String,
    is_current: bool,
}

pub(super) fn render_status_page(
    status: &ProxyStatus,
    search: &StatusQuery,
) -> askama::Result<String> {
    let page = StatusPage {
        status,
        search,
        violations: TablePage::from_rows(
            &status.violations,
            VIOLATIONS_PER_PAGE,
            search,
            |query| &mut query.offset,
        ),
        topics: TablePage::from_rows(&status.topics, TOPICS_PER_PAGE, search, |query| {
            &mut query.topics_offset
        }),
        exemptions: TablePage::from_rows(
            &status.exemptions,
            EXEMPTIONS_PER_PAGE,
            search,
            |query| &mut query.exemptions_offset,
        ),
    };
    page.render()
}

impl<'a, T> TablePage<'a, T> {
    fn from_rows(
        all_rows: &'a [T],
        page_size: usize,
        search: &StatusQuery,
        offset_field: fn(&mut StatusQuery) -> &mut usize,
    ) -> Self {
        let mut search = search.clone();
        let start_index = (*offset_field(&mut search)).min(all_rows.len().saturating_sub(1))
            / page_size
            * page_size;
        let end_index = all_rows.len().min(start_index + page_size);
        let mut build_link = |offset: usize| {
            *offset_field(&mut search) = offset;
            search.to_link()
        };
        Self {
            rows: &all_rows[start_index..end_index],
            start_index,
            total_rows: all_rows.len(),
            previous_link: start_index.checked_sub(page_size).map(&mut build_link),
            next_link: (end_index < all_rows.len()).then(|| build_link(end_index)),
        }
    }

    fn format_range(&self) -> String {
        let (first_row, last_row) = (self.start_index + 1, self.start_index + self.rows.len());
        format!(
            "{}–{} of {}",
            format_number(first_row),
            format_number(last_row),
            format_number(self.total_rows)
        )
    }
}

impl StatusPage<'_> {
    /// Omits filters that match no topic, except the current one and `All`.
    fn build_tabs(&self) -> Vec<FilterTab> {
        let build_tab = |&(show, count): &(TopicFilter, usize)| {
            let search = StatusQuery {
                q: self.search.q.clone(),
                topic: self.search.topic.clone(),
                show,
                ..StatusQuery::default()
            };
            let is_current = show == self.search.show;
            (count > 0 || is_current || show == TopicFilter::All).then(|| FilterTab {
                label: show.get_label(),
                count,
                link: search.to_link(),
                is_current,
            })
        };
        self.status
            .filter_counts
            .iter()
            .filter_map(build_tab)
            .collect()
    }

    fn build_topic_link(&self, name: &str) -> String {
        let search = StatusQuery {
            topic: Some(name.into()),
            ..StatusQuery::default()
        };
        search.to_link()
    }

    fn format_elapsed(&self, timestamp: &Timestamp) -> String {
        format_duration(self.status.now.duration_since(*timestamp).as_secs())
    }

    fn get_config_load_time(&self) -> Timestamp {
        (self.status.config.reloads.last_success).unwrap_or(self.status.started)
    }

    fn format_chart_duration(&self) -> String {
        format_duration(self.status.sample_count as i64 * SAMPLE_INTERVAL.as_secs() as i64)
    }

    fn build_topic_chart(&self, topic: &TopicStatus) -> RateChart {
        RateChart::new(
            topic
                .history
                .iter_latest(self.status.sample_count)
                .collect(),
        )
    }

    fn build_total_chart(&self) -> RateChart {
        RateChart::new(self.status.totals.history.clone())
    }
}
