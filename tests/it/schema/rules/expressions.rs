//! Tests of the rule language: its functions, compile errors and evaluation error messages.

use schemagate::schema::rules::Rule;

use super::RecordFixture;

#[test]
fn macros_and_the_string_and_math_libraries_work() {
    RecordFixture::from_json(r#"{"s":"Ab,c","n":[3,1,2]}"#).assert_expressions_true(
        r#"
        message.n.exists_one(n, n == 1) && message.n.filter(n, n > 1) + [0] == [3, 2, 0]
        message.n.all(n, message.n.exists(m, m >= n))
        message.s.lowerAscii().split(",").join("-") == "ab-c" && message.s.indexOf("c") == 3
        math.greatest(message.n) == 3 && math.least(4, 5, 6) == 4 && math.abs(-1) == 1
        message.s.matches(r"^\w+,[\w]$") && !matches("٣", r"\d")
        message.missing > 0 || type(message.s) == string
        (size(message.n) > 2 ? "many" : "few") == "many" && has({"a": 1}.a)
        "#,
    );
}

#[test]
fn confluent_string_methods_distinguish_valid_from_invalid() {
    for (method, valid, invalid) in [
        ("isEmail", "a.b+c@example.com", "a..b@example.com"),
        ("isHostname", "kafka-1.example.com", "-kafka.example.com"),
        ("isIpv4", "192.0.2.1", "192.0.2.256"),
        ("isIpv6", "2001:db8::1", "2001:db8:::1"),
        ("isUri", "https://example.com/a%20b", "/relative"),
        ("isUriRef", "../a?b#c", "a b"),
        (
            "isUuid",
            "123e4567-e89b-12d3-a456-426614174000",
            "1-2-3-4-5",
        ),
    ] {
        RecordFixture::from_json(&format!(r#"["{valid}","{invalid}"]"#))
            .assert_expressions_true(&format!("message[0].{method}() && !message[1].{method}()"));
    }
}

#[test]
fn static_errors_are_rejected_at_compile_time() {
    for (expr, expected_message) in [
        ("message.a >", "line 1, column"),
        ("amount > 0", "`amount` is not defined"),
        ("message.a.isEmial()", "no function `.isEmial()`"),
        ("message.a.matches('(')", "invalid pattern: unclosed group"),
        ("message.a.matches(message.b)", "must be a string literal"),
        ("optional.of(message).hasValue()", "no function"),
        ("Order{a: 1} == message", "cannot build a message"),
    ] {
        let error = Rule::compile("mine", expr).unwrap_err().to_string();
        assert!(
            error.starts_with("rule \"mine\": ") && error.contains(expected_message),
            "{error}"
        );
    }
}

#[test]
fn error_names_the_first_failing_rule_and_its_only_field() {
    let fixture = RecordFixture::from_json(r#"{"a":{"b":1},"c":2}"#);
    let rules = [
        ("fine", "true"),
        ("large", "message.a.b > 5"),
        ("never", "false"),
    ];
    let result = fixture.apply_rules(&rules.map(|(name, expr)| Rule::compile(name, expr).unwrap()));
    assert_eq!(
        result.unwrap_err().to_string(),
        "$.a.b: rule \"large\" is false"
    );
    assert_eq!(fixture.get_rule_error("message.a.b > message.c").path, "r");
}

#[test]
fn errors_name_the_cause_without_quoting_the_record() {
    let fixture = RecordFixture::from_json(r#"{"s":"SECRET","n":7777777777777,"m":{"SECRET":1}}"#);
    for (expr, expected_message) in [
        ("message.s", "gives neither true nor false"),
        ("message.m", "gives neither true nor false"),
        ("message.s > 1", "`>` does not apply to string and int"),
        ("message.s + 1 == 1", "`+` does not apply to string and int"),
        ("message[message.s] == 1", "is missing"),
        ("[1][message.n] == 1", "is missing"),
        ("message.n / 0 == 1", "division by zero"),
        ("decimal(message.n) / 0 == 1", "division by zero"),
        ("message.n * message.n == 1", "out of range"),
        ("int(message.s) == 1", "cannot take"),
        ("timestamp(message.s) == null", "cannot take"),
        ("{message.s: 1, message.s: 2} == {}", "cannot be evaluated"),
    ] {
        let error = fixture.get_rule_error(expr);
        let text = error.to_string();
        assert!(
            text.contains(expected_message) && !error.exceeds_limit,
            "{expr}: {text}"
        );
        assert!(!text.contains("SECRET") && !text.contains("777"), "{text}");
    }
}
