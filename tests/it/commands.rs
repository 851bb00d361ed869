//! Tests the commands that need no broker (`check`, `explain` and `validate`), and behavior common
//! to all commands.

use std::process::{Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::ORDER_SCHEMA;
use crate::support::kafka::add_confluent_prefix;
use crate::support::process::{build_schemagate_command, find_free_port_range, write_file};
use crate::support::registry::FakeRegistry;

struct CommandFixture(TempDir);

impl CommandFixture {
    /// The directory has two versions of `orders-value` and one of `orders-key`.
    fn new(policy: &str) -> Self {
        let fixture = Self::with_registry("dir = 'schemas'", policy);
        let second_version = ORDER_SCHEMA.replace(r#""PAID""#, r#""PAID", "SENT""#);
        for (file, text) in [
            ("orders-value/1.avsc", ORDER_SCHEMA),
            ("orders-value/2.avsc", &second_version),
            ("orders-key/1.avsc", r#""int""#),
        ] {
            write_file(fixture.0.path(), &format!("schemas/{file}"), text);
        }
        fixture
    }

    fn with_registry(registry: &str, policy: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let config = format!(
            "[kafka]\nbootstrap = ['{}']\n[registry]\n{registry}\n\
             [[policy]]\ntopics = ['ord*']\n{policy}",
            find_free_port_range()
        );
        write_file(dir.path(), "proxy.toml", &config);
        Self(dir)
    }

    fn get_schema_id(&self, subject: &str, version: i32) -> u32 {
        let (_, report) = self.run_json_command("check");
        let mut schemas = report["schemas"].as_array().unwrap().iter();
        let schema =
            schemas.find(|schema| schema["subject"] == subject && schema["version"] == version);
        schema.unwrap()["id"].as_u64().unwrap() as u32
    }

    fn write_file(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn run_command(&self, command_line: &str) -> Output {
        build_schemagate_command(self.0.path())
            .args(command_line.split(' '))
            .output()
            .unwrap()
    }

    fn run_text_command(&self, command_line: &str) -> (i32, String) {
        let output = self.run_command(command_line);
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    }

    fn run_json_command(&self, command_line: &str) -> (i32, Value) {
        let output = self.run_command(&format!("{command_line} --json"));
        (
            output.status.code().unwrap(),
            serde_json::from_slice(&output.stdout).unwrap(),
        )
    }
}

#[test]
fn check_fails_on_an_expired_exemption_only() {
    let format_exemption = |until| format!("[[policy.exempt]]\nclient_id = 'old'\nuntil = {until}");
    assert_eq!(
        CommandFixture::new(&format_exemption("2999-01-01"))
            .run_text_command("check")
            .0,
        0
    );

    let fixture = CommandFixture::new(&format_exemption("2020-01-31"));
    let (code, text) = fixture.run_text_command("check");
    assert_eq!(code, 1);
    assert!(
        text.contains("client id old expired after 2020-01-31; remove it"),
        "{text}"
    );
    let (code, report) = fixture.run_json_command("check");
    assert_eq!((code, &report["ok"]), (1, &json!(false)));
    assert_eq!(
        report["expired_exemptions"][0]["exemption"]["client_id"],
        "old"
    );
}

#[test]
fn explain_and_validate_agree_on_each_version() {
    let fixture = CommandFixture::new("dead_letter = '{topic}.dlq'\nvalue.versions = 'latest'");
    fixture.write_file(
        "v1",
        &add_confluent_prefix(fixture.get_schema_id("orders-value", 1), &[2]),
    );
    fixture.write_file(
        "v2",
        &add_confluent_prefix(fixture.get_schema_id("orders-value", 2), &[4]),
    );

    let (explain_code, explain_report) = fixture.run_json_command("explain orders");
    let (validate_code, validate_report) =
        fixture.run_json_command("validate --topic orders v1 v2");

    assert_eq!((explain_code, validate_code), (0, 1));
    assert_eq!(explain_report["policy"]["dead_letter"], "orders.dlq");
    let versions = &explain_report["policy"]["value"]["subjects"][0]["versions"];
    assert!(versions[0]["refusal"].as_str().unwrap().ends_with("use v2"));
    assert_eq!(
        versions[0]["refusal"],
        validate_report["files"][0]["cause"]["message"]
    );
    assert_eq!(
        (&versions[1]["version"], &versions[1]["refusal"]),
        (&json!(2), &Value::Null)
    );
    assert_eq!(validate_report["files"][1]["verdict"], "valid");
}

#[test]
fn explain_reports_why_no_version_is_listed() {
    let topic_record_fixture = CommandFixture::new("value.strategy = 'topic-record'");
    for (fixture, topic, expected_code, expected_text) in [
        (
            &CommandFixture::new(""),
            "ordinals",
            1,
            "ordinals-value: not in the registry; register",
        ),
        (
            &CommandFixture::new(""),
            "other",
            0,
            "no policy applies to other",
        ),
        (
            &topic_record_fixture,
            "orders",
            0,
            "orders-{namespace}.{name}: any subject",
        ),
    ] {
        let (code, text) = fixture.run_text_command(&format!("explain {topic}"));
        assert!(
            code == expected_code && text.contains(expected_text),
            "{code}: {text}"
        );
    }
}

#[test]
fn explain_says_which_setting_excludes_a_topic_or_does_not_apply() {
    let null_keys = "key = { check = 'off', null = false }";
    for (policy, topic, expected_text) in [
        ("", "orders-store-changelog", "set include_internal = true"),
        (
            "except = ['*.raw']",
            "orders.raw",
            "has \"*.raw\" under except",
        ),
        (null_keys, "orders", "key: check = off, null = false\n"),
        ("mode = 'off'", "orders", "do not apply in off mode"),
        (
            "mode = 'audit'\ndead_letter = 'd'",
            "orders",
            "only in enforce mode",
        ),
    ] {
        let (code, text) =
            CommandFixture::new(policy).run_text_command(&format!("explain {topic}"));
        assert!(code == 0 && text.contains(expected_text), "{code}: {text}");
    }
}

#[test]
fn validating_keys_requires_key_flag_and_key_policy() {
    let fixture = CommandFixture::new("key = {}\nvalue.null = false");
    fixture.write_file(
        "key",
        &add_confluent_prefix(fixture.get_schema_id("orders-key", 1), &[2]),
    );
    assert_eq!(
        fixture.run_text_command("validate --topic orders --key key"),
        (0, "key: valid\n".into())
    );
    let (code, text) = fixture.run_text_command("validate --topic orders key");
    assert!(code == 1 && text.contains("wrong_subject"), "{text}");

    let (code, text) =
        CommandFixture::new("").run_text_command("validate --topic orders --key key");
    assert!(code == 1 && text.contains("[policy.key]"), "{text}");
}

#[test]
fn validate_takes_the_schema_id_from_a_header() {
    let fixture = CommandFixture::new("value.framing = 'header'");
    fixture.write_file("body", &[2]);
    let id = fixture.get_schema_id("orders-value", 1);
    let command_line =
        format!("validate --topic orders --header-hex __value_schema_id={id:010x} body");
    assert_eq!(fixture.run_text_command(&command_line).0, 0);
    let (code, report) = fixture.run_json_command("validate --topic orders body");
    assert_eq!(
        (code, &report["files"][0]["cause"]["reason"]),
        (1, &json!("no_schema_id"))
    );
}

#[test]
fn registry_failure_leaves_record_unchecked_even_for_previously_fetched_schema() {
    let registry = FakeRegistry::start();
    registry.register_schema(1, ORDER_SCHEMA, &["orders-value"]);
    let fixture = CommandFixture::with_registry(&format!("url = '{}'", registry.url), "");
    fixture.write_file("valid", &add_confluent_prefix(1, &[2]));
    assert_eq!(
        fixture.run_text_command("validate --topic orders valid").0,
        0
    );

    registry.start_outage();

    let (code, report) = fixture.run_json_command("validate --topic orders valid");
    assert_eq!(
        (code, &report["files"][0]["verdict"]),
        (1, &json!("unchecked"))
    );
    let (code, text) = fixture.run_text_command("explain orders");
    assert!(code == 1 && text.contains("the registry failed"), "{text}");
    assert!(!text.contains("not in the registry"), "{text}");
    assert!(!text.contains("WARN"), "the error is also logged: {text}");
}

#[test]
fn control_characters_in_output_are_escaped() {
    let (_, text) =
        CommandFixture::new(r#"owner = "a\u001b[2J\nb\u202e""#).run_text_command("explain orders");
    assert!(text.contains(r"owner: a\u{1b}[2J\nb\u{202e}"), "{text}");
}

#[test]
fn closed_pipe_does_not_change_exit_code() {
    let fixture = CommandFixture::new("");
    for (command_line, expected_code) in [
        ("check", 0),
        ("completions bash", 0),
        ("check --config none", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = build_schemagate_command(fixture.0.path());
        command.args(command_line.split(' ')).stdin(Stdio::null());
        let status = command
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .status();
        assert_eq!(
            status.unwrap().code(),
            Some(expected_code),
            "{command_line}"
        );
    }
}

#[test]
fn every_command_has_examples_and_completion() {
    let fixture = CommandFixture::new("");
    let (_, script) = fixture.run_text_command("completions bash");
    for command in [
        "run", "check", "doctor", "explain", "validate", "scan", "replay",
    ] {
        let (code, help) = fixture.run_text_command(&format!("{command} --help"));
        assert!(
            code == 0 && help.contains(&format!("Examples:\n  schemagate {command}")),
            "{help}"
        );
        assert!(
            script.contains(&format!("schemagate,{command})")),
            "{command}"
        );
    }
}

#[test]
fn usage_error_exits_with_2_and_invalid_configuration_with_1() {
    let fixture = CommandFixture::new("unknown_key = 1");
    for command_line in [
        "scan --all --sample 5",
        "scan --sample 0",
        "replay a/b",
        "validate x",
    ] {
        assert_eq!(
            fixture.run_text_command(command_line).0,
            2,
            "{command_line}"
        );
    }
    for command_line in [
        "check",
        "doctor",
        "explain t",
        "validate --topic t x",
        "scan",
        "replay t",
    ] {
        let (code, report) = fixture.run_json_command(command_line);
        assert!(
            code == 1 && report["error"].as_str().unwrap().contains("unknown_key"),
            "{command_line}"
        );
    }
}

#[test]
fn log_format_json_writes_json_log() {
    let output = CommandFixture::new("unknown_key = 1").run_command("run --log-format json");
    let log_entry: Value = serde_json::from_slice(&output.stderr).unwrap();
    assert_eq!(log_entry["level"], "ERROR");
    assert!(
        log_entry["message"]
            .as_str()
            .unwrap()
            .contains("unknown_key")
    );
}
