//! Tests that the documentation's examples load, its links resolve, and its reference pages are
//! complete.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use schemagate::config::Config;
use schemagate::config::policy_set::PolicySet;

use crate::support::harness::{TestHarness, build_invalid_batch};
use crate::support::process::{build_schemagate_command, send_http_request};

pub(crate) fn get_project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn read_project_file(name: &str) -> String {
    fs::read_to_string(get_project_root().join(name)).unwrap()
}

fn read_doc_pages() -> impl Iterator<Item = (PathBuf, String)> {
    let docs = fs::read_dir(get_project_root().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = docs
        .chain([get_project_root().join("README.md")])
        .filter(|path| path.extension().unwrap() == "md");
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

/// Returns each substring of `text` between a `start` and the next `end`.
pub(crate) fn find_delimited_substrings<'a>(
    text: &'a str,
    start: &'a str,
    end: &'a str,
) -> impl Iterator<Item = &'a str> {
    text.split(start)
        .skip(1)
        .filter_map(move |suffix| Some(suffix.split_once(end)?.0))
}

#[test]
fn every_example_of_proxy_toml_loads() {
    let mut loaded_count = 0;
    for (path, text) in read_doc_pages() {
        // Examples that contain `[subjects` are for ids.toml.
        for example in find_delimited_substrings(&text, "```toml\n", "```")
            .filter(|example| !example.contains("[subjects"))
        {
            let lacks_table = |table| !example.contains(table);
            let policy = (lacks_table("[[policy]]") && example.contains("[policy."))
                .then_some("[[policy]]\ntopics = 't'\n");
            let kafka = lacks_table("[kafka]").then_some("[kafka]\nbootstrap = 'kafka:9092'");
            let config_text = [policy.unwrap_or(""), example, kafka.unwrap_or("")].concat();
            let result = Config::parse(&config_text, get_project_root())
                .and_then(|config| PolicySet::new(&config));
            assert_eq!(
                result.err().map(|error| error.to_string()),
                None,
                "{}:\n{example}",
                path.display()
            );
            loaded_count += 1;
        }
    }
    assert!(loaded_count > 10);
}

#[test]
fn every_link_resolves_to_page_and_heading() {
    for (path, text) in read_doc_pages() {
        for link in find_delimited_substrings(&text, "](", ")").filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let to_slug = |line: &str| {
                let title = line
                    .strip_prefix('#')?
                    .trim_start_matches('#')
                    .trim()
                    .to_lowercase();
                Some(
                    title
                        .replace(' ', "-")
                        .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""),
                )
            };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| to_slug(line).as_deref() == Some(anchor))
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading()),
                "{}: {link}",
                path.display()
            );
        }
    }
}

#[test]
fn every_setting_is_in_the_reference() {
    let reference = read_project_file("docs/configuration.md");
    let tables = [
        "",
        "[kafka]",
        "[listen]",
        "[admin]",
        "[registry]",
        "[registry]\nurl = 'http://r'",
        "[limits]",
        "[[policy]]",
        "[[policy]]\n[policy.value]",
        "[[policy]]\n[[policy.exempt]]",
    ];
    for table in tables {
        let kafka = if table == "[kafka]" {
            ""
        } else {
            "[kafka]\nbootstrap = 'k:1'"
        };
        // The error for an unknown key lists the known ones.
        let error = Config::parse(
            &format!("{table}\nunheard_of = 1\n{kafka}"),
            get_project_root(),
        )
        .unwrap_err()
        .to_string();
        let (_, known_keys) = error
            .split_once("unheard_of`, expected")
            .unwrap_or_else(|| panic!("{error}"));
        for key in known_keys.split('`').skip(1).step_by(2) {
            let spellings = [format!("| `{key}` |"), format!("[{key}]")];
            assert!(
                spellings
                    .iter()
                    .any(|spelling| reference.contains(spelling)),
                "{table} {key}"
            );
        }
    }
}

#[test]
fn every_command_and_flag_is_in_the_reference() {
    let reference = read_project_file("docs/commands.md");
    let get_help = |command: &[&str]| {
        String::from_utf8(
            build_schemagate_command(get_project_root())
                .args(command)
                .arg("-h")
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    let top_level_help = get_help(&[]);
    let command_lines =
        find_delimited_substrings(&top_level_help, "Commands:\n", "\n\n").flat_map(str::lines);
    let commands: Vec<_> = command_lines
        .filter_map(|line| line.split_whitespace().next())
        .filter(|&command| command != "help")
        .collect();
    assert!(commands.contains(&"replay"));
    for command in commands {
        assert!(reference.contains(command), "{command}");
        let help = get_help(&[command]);
        for flag in help
            .split_whitespace()
            .filter(|word| word.starts_with("--") && *word != "--help")
        {
            assert!(
                reference.contains(flag.trim_end_matches([',', '.', ';'])),
                "{command} {flag}"
            );
        }
    }
}

#[test]
fn every_metric_is_in_the_reference() {
    let (reference, harness) = (read_project_file("docs/metrics.md"), TestHarness::new());
    harness
        .connect_client()
        .produce_batch("orders", &build_invalid_batch())
        .unwrap_err();
    let (_, text) = send_http_request(harness.proxy.admin, "GET /metrics", "").unwrap();
    let names: Vec<_> = find_delimited_substrings(&text, "# TYPE schemagate_", " ").collect();
    assert!(names.contains(&"batches_rejected_total"));
    let defined = list_defined_metrics();
    for name in names {
        assert!(defined.contains(name), "{name}");
    }
    let documented =
        find_delimited_substrings(&reference, "\n| `schemagate_", "` |").map(str::to_owned);
    assert_eq!(documented.collect::<BTreeSet<_>>(), defined);
}

/// Reads the metric names from the source, where each is followed by its help text, because a
/// scrape omits the series that have no value yet.
fn list_defined_metrics() -> BTreeSet<String> {
    let source = read_project_file("src/telemetry/metrics.rs")
        + &read_project_file("src/telemetry/topic_metrics.rs");
    let strings: Vec<_> = source.split('"').skip(1).step_by(2).collect();
    let name_help_pairs = strings.windows(2).filter(|pair| pair[1].ends_with('.'));
    name_help_pairs.map(|pair| pair[0].to_owned()).collect()
}

#[test]
fn every_metric_that_a_page_names_exists() {
    let defined = list_defined_metrics();
    for (path, text) in read_doc_pages() {
        for suffix in text.split("`schemagate_").skip(1) {
            let exists = defined.iter().any(|name| suffix.starts_with(name));
            assert!(exists, "{}: {suffix:.40}", path.display());
        }
    }
}

#[test]
fn every_reason_is_explained_to_producers() {
    let (source, page) = (
        read_project_file("src/validation/result.rs"),
        read_project_file("docs/producers.md"),
    );
    let (_, names) = source.split_once("impl ViolationReason {").unwrap();
    let defined: Vec<_> = find_delimited_substrings(names, "=> \"", "\",").collect();
    assert!(defined.contains(&"bad_payload"));
    for reason in defined {
        assert!(page.contains(&format!("| `{reason}` |")), "{reason}");
    }
}

#[test]
fn every_allowed_value_of_a_setting_is_documented() {
    let value_prefix = "[[policy]]\ntopics = 't'\nvalue";
    let settings = [
        ("configuration", "listen.routing = '?'".to_owned()),
        ("configuration", "admin.status = '?'".into()),
        ("configuration", "registry.kind = '?'".into()),
        (
            "configuration",
            "registry = { url = 'http://r', when_down = '?' }".into(),
        ),
        ("configuration", "[[policy]]\nmode = '?'".into()),
        ("configuration", format!("{value_prefix}.check = '?'")),
        ("configuration", format!("{value_prefix}.strategy = '?'")),
        ("configuration", format!("{value_prefix}.framing = '?'")),
        ("formats", format!("{value_prefix}.allow = ['?']")),
        ("schema-directory", "registry.compatibility = '?'".into()),
    ];
    for (page, setting) in settings {
        let text = format!("kafka.bootstrap = 'k:1'\n{setting}");
        let error = Config::parse(&text, get_project_root())
            .unwrap_err()
            .to_string();
        let (_, choices) = error.split_once("`?`, expected").expect(&error);
        let page = read_project_file(&format!("docs/{page}.md"));
        for choice in choices.split('`').skip(1).step_by(2) {
            assert!(page.contains(&format!("`{choice}`")), "{setting}: {choice}");
        }
    }
}

#[test]
fn every_example_of_a_command_has_known_flags() {
    let mut example_count = 0;
    for (path, text) in read_doc_pages() {
        let examples = text
            .lines()
            .filter_map(|line| line.trim_start_matches("$ ").strip_prefix("schemagate "));
        let is_in_code_block = |line: &&str| {
            text.split("```")
                .skip(1)
                .step_by(2)
                .any(|block| block.contains(line))
        };
        for example in examples.filter(is_in_code_block) {
            let args = example
                .split(['>', '|', '#', '\\'])
                .next()
                .unwrap()
                .split_whitespace();
            // Arguments are parsed in order, so `--help` succeeds only if all earlier arguments are
            // valid.
            let output = build_schemagate_command(get_project_root())
                .args(args)
                .arg("--help")
                .output()
                .unwrap();
            assert!(output.status.success(), "{}: {example}", path.display());
            example_count += 1;
        }
    }
    assert!(example_count > 5);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read_project_file("README.md");
    for (path, _) in read_doc_pages().filter(|(path, _)| !path.ends_with("README.md")) {
        let name = path.strip_prefix(get_project_root()).unwrap().display();
        assert!(readme.contains(&format!("]({name})")), "{name}");
    }
}
