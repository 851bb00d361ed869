//! Tests `proxy.toml`: error messages, routing rules and policy selection.

use std::path::Path;

use schemagate::config::policy_set::PolicySet;
use schemagate::config::{BrokerRouting, Config, INTERNAL_TOPIC_GLOBS, PolicyMode, RegistryConfig};

pub(crate) fn parse_config(settings: &str) -> Result<Config, String> {
    let text = format!("[kafka]\nbootstrap = ['kafka:9092']\n{settings}");
    let config =
        Config::parse(&text, Path::new("/etc/proxy")).map_err(|error| error.to_string())?;
    PolicySet::new(&config).map_err(|error| error.to_string())?;
    Ok(config)
}

#[test]
fn each_config_error_states_its_fix() {
    let tls = "tls = { cert = 'c', key = 'k' }";
    let cases = [
        ("[listen]\nbindd = 'x'", "line 4"),
        ("[registry]\nurl = 'http://r'\nholdd = '1s'", "line 5"),
        (
            "[[policy]]\ntopics = ['a']\n[policy.value]\nallow = ['all']",
            "trailing-bytes",
        ),
        ("[registry]\nurl = 'registry:8081'", "write an absolute URL"),
        (
            "[registry]\nurl = 'http://u:p@r'",
            "move its credentials to auth",
        ),
        ("[registry]\nurl = 'http://r'\ndir = 's'", "not both"),
        (
            "[registry]\nurl = 'http://r'\nserve = '127.0.0.1:1'",
            "unknown field `serve`",
        ),
        ("[registry]\nurl = 'http://r'\nmax_rate = 0", "from 1 to"),
        (
            "[registry]\nurl = 'http://r'\nauth = { user = 'a' }",
            "{ username, password }",
        ),
        ("[listen]\nbind = '0.0.0.0:9092'", "set advertise"),
        ("[listen]\nbind = 'proxy:9092'", "bind to an IP address"),
        ("[listen]\nadvertise = 'b{node}'", "only placeholder"),
        ("[listen]\nports = { 1 = 9, 2 = 9 }", "not free"),
        (
            "[listen]\nrouting = 'sni'\nadvertise = 'b{id}.x'",
            "set listen.tls",
        ),
        (
            &format!("[listen]\nrouting = 'sni'\n{tls}"),
            "put {id} once",
        ),
        (
            "[listen]\nrouting = 'sidecar'\nadvertise = 'x'",
            "advertised.listeners",
        ),
        (
            "tls = {}\n[listen]\nbind = '0.0.0.0:1'\nadvertise = 'g'",
            "listen.tls = false",
        ),
        (
            &format!("tls = {{ sign_clients = {{ cert = 'c', key = 'k' }} }}\n[listen]\n{tls}"),
            "client_ca",
        ),
        (tls, "the proxy's own permissions"),
        ("client = { sasl.mechanism = 'PLAIN' }", "in quotes"),
        ("[limits]\nmemory = '1MiB'", "from 16.0 MiB"),
        ("[registry]\nkind = 'glue'", "needs registry.region"),
        (
            "[registry]\nkind = 'azure'\nurl = 'https://a'\n[[policy]]\ntopics = 'a'",
            "GROUP/NAME",
        ),
        (
            "[[policy]]\ntopics = 'a'\nvalue = { framing = 'none', subject = 'a*' }",
            "without globs",
        ),
        (
            "[[policy]]\ntopics = 'a'\nvalue.subject = [':.x:a', 'b']",
            "its own ids",
        ),
        (
            "[[policy]]\ntopics = 'a'\nvalue.versions = '>3'",
            "a minimum such as",
        ),
        (
            "[[policy]]\ntopics = 'a'\ndead_letter = '{topic}'",
            "another topic",
        ),
        (
            "[[policy]]\ntopics = 'a'\n[[policy.exempt]]\nclient_id = 'c'",
            "missing field `until`",
        ),
        (
            "[[policy]]\ntopics = 'a'\n[[policy.exempt]]\nuntil = 2027-01-01",
            "principal or client_id",
        ),
        (
            "[[policy]]\ntopics = 'a'\nexempt = [{ principal = 'ann', until = 2027-01-01 }]",
            "User:ann",
        ),
        ("[[policy]]\ntopics = []", "at least one"),
        ("[[policy]]\ntopics = 'a, b'", "no topic has ','"),
        ("[[policy]]\ntopics = ['^orders.*$']", "write \"orders*\""),
        ("[[policy]]\ntopics = '{a, b}'", "no topic has ' '"),
        (
            &format!("[[policy]]\ntopics = '{}'", "a".repeat(250)),
            "at most 249",
        ),
        ("[[policy]]\ntopics = ['']", "cannot be empty"),
        (
            "[[policy]]\ntopics = ['a*']\n[[policy]]\ntopics = ['a*']",
            "listed twice",
        ),
        (
            "[[policy]]\ntopics = ['a']\nvalue = { strategy = 'record', subject = 's' }",
            "not both",
        ),
        (
            "[[policy]]\ntopics = ['a']\nvalue = { subject = '{topik}' }",
            "the placeholders are",
        ),
    ];
    for (settings, expected) in cases {
        let error = parse_config(settings).unwrap_err();
        assert!(error.contains(expected), "{settings}\ngave: {error}");
    }
}

#[test]
fn an_error_never_shows_a_secret_on_its_line() {
    let lines = [
        "client = { 'sasl.password' = 'hunter2', x = [] }",
        "[registry]\nurl = 'http://r'\nauth = { user = 'a', password = 'hunter2' }",
        "[registry]\nurl = 'http://u:hunter2@r'",
        "[registry]\nurl = 'http://r'\nauth.token = hunter2",
        "[registry]\nurl = 'http://r'\nAPI_KEY = 'hunter2'",
        "[registry]\nurl = 'http://r'\nheaders = 'Bearer hunter2'",
        "[registry]\nurl = 'http://r'\nheaders = {\n  a = 'hunter2' b\n}",
        "[registry]\nurl = 'http://r'\n  [registry.headers]\n  a = 'hunter2",
        "[registry]\nurl = 'http://r'\nauth.token = \"\"\"\nhunter2\\q\n\"\"\"",
        "client = 'sasl.password=hunter2'",
    ];
    for settings in lines {
        let error = parse_config(settings).unwrap_err();
        assert!(
            !error.contains("hunter2") && error.contains("line "),
            "{error}"
        );
    }
}

#[test]
fn error_quotes_a_non_sensitive_line_even_below_a_secret() {
    let error =
        parse_config("[registry]\nurl = 'http://r'\nauth.token = 't'\nholdd = '1s'").unwrap_err();
    assert!(error.ends_with("\n    holdd = '1s'"), "{error}");
}

#[test]
fn file_with_bom_and_crlf_is_parsed() {
    let text = "\u{feff}# ours\r\n[kafka]\r\nbootstrap = '[::1]:9092' # one\r\n";
    let config = Config::parse(text, Path::new("/etc/proxy")).unwrap();
    assert_eq!(config.kafka.bootstrap[0].to_string(), "[::1]:9092");
    assert!(
        matches!(config.registry, RegistryConfig::Directory(directory) if directory.dir == Path::new("/etc/proxy/schemas"))
    );
}

#[test]
fn broker_ports_depend_only_on_the_configuration() {
    let settings =
        "[listen]\nbind = '0.0.0.0:9000'\nadvertise = 'proxy:30000'\nports = { 70000 = 9003 }";
    let listen = parse_config(settings).unwrap().listen;
    let get_route = |node_id| {
        Some((
            listen.get_bind_port(node_id).ok()??,
            listen.get_advertised_address(node_id).ok()??.to_string(),
        ))
    };
    assert_eq!(get_route(0), Some((9001, "proxy:30001".into())));
    assert_eq!(get_route(70_000), Some((9003, "proxy:30003".into())));
    assert_eq!(
        [get_route(2), get_route(40_000), get_route(80_000)],
        [None, None, None]
    );
}

#[test]
fn server_name_maps_to_one_node_id() {
    let settings = "[listen]\nrouting = 'sni'\nadvertise = 'b{id}.Kafka.test:443'\ntls = { cert = 'c', key = 'k' }";
    let listen = parse_config(settings).unwrap().listen;
    assert_eq!(
        listen
            .get_advertised_address(50_001)
            .unwrap()
            .unwrap()
            .to_string(),
        "b50001.Kafka.test:443"
    );
    let BrokerRouting::Sni { advertise } = listen.routing else {
        panic!("not sni")
    };
    let names = [
        "B7.kafka.test",
        "b7.kafka.test.",
        "bootstrap.kafka.test",
        "b07.kafka.test",
        "b-1.kafka.test",
    ];
    assert_eq!(
        names.map(|name| advertise.parse_node_id(name)),
        [Some(7), Some(7), None, None, None]
    );
}

#[test]
fn most_specific_policy_takes_precedence() {
    let config = parse_config(
        "[[policy]]\ntopics = ['*', '*.eu']\nmode = 'audit'\n\
         [[policy]]\ntopics = ['pay*', 'or.*', 'x-changelog']\nexcept = ['*.test']\n\
         [[policy]]\ntopics = ['pay.old', 'pay.legacy.*']\nmode = 'off'",
    );
    let policies = PolicySet::new(&config.unwrap()).unwrap();
    let expected = [
        ("other", Some(PolicyMode::Audit)),
        ("pay.new", Some(PolicyMode::Enforce)),
        ("pay.old", Some(PolicyMode::Off)),
        ("pay.legacy.a", Some(PolicyMode::Off)),
        ("or.eu", Some(PolicyMode::Audit)),
        ("pay.test", Some(PolicyMode::Audit)),
        ("x-changelog", Some(PolicyMode::Enforce)),
        ("y-changelog", None),
        ("__consumer_offsets", None),
    ];
    for (topic, mode) in expected {
        assert_eq!(
            policies.find_policy(topic).map(|policy| policy.mode),
            mode,
            "{topic}"
        );
    }
}

#[test]
fn globs_skip_configured_dead_letter_topics() {
    let config = parse_config(
        "[[policy]]\ntopics = ['*']\ninclude_internal = true\ndead_letter = 'rejected'\n\
         [[policy]]\ntopics = ['pay*']\ndead_letter = 'dead.{topic}'",
    );
    let policies = PolicySet::new(&config.unwrap()).unwrap();
    let has_policy = |topic| policies.find_policy(topic).is_some();
    assert_eq!(
        ["rejected", "dead.payments", "dead.orders"].map(has_policy),
        [false, false, true]
    );
}

#[test]
fn includes_add_policies_and_missing_paths_are_errors() {
    let build_main_file =
        |include: &str| format!("include = ['{include}']\n[kafka]\nbootstrap = 'k:1'");
    let dir = crate::registry::directory::create_directory_with_files(&[
        ("teams/a.toml", "\u{feff}[[policy]]\r\ntopics = ['a']\r\n"),
        ("teams/.a.toml", "an editor's"),
        ("other/b.toml", "[kafka]"),
    ]);
    let count_policies = |include| {
        Config::parse(&build_main_file(include), dir.path())
            .map(|config| config.policies.len())
            .map_err(|error| error.to_string())
    };
    assert_eq!(
        ["teams/*.toml", "teams/*.none"].map(count_policies),
        [Ok(1), Ok(0)]
    );
    for missing_path in ["taems/*.toml", "teams/b.toml"] {
        assert!(
            count_policies(missing_path)
                .unwrap_err()
                .contains("no such file or directory")
        );
    }
    assert!(
        count_policies("other/*")
            .unwrap_err()
            .contains("b.toml: line 1: unknown field `kafka`")
    );
}

fn build_policy_set(settings: &str) -> PolicySet {
    PolicySet::new(&parse_config(settings).unwrap()).unwrap()
}

#[test]
fn globs_skip_internal_topics_unless_they_include_them() {
    let internal_topics = [
        "__consumer_offsets",
        "_schemas",
        "orders.dlq",
        "app-counts-changelog",
        "app-KSTREAM-AGGREGATE-STATE-STORE-0000000003-repartition",
        "app-KTABLE-FK-JOIN-SUBSCRIPTION-STATE-STORE-0000000010-changelog",
        "app-KTABLE-FK-JOIN-SUBSCRIPTION-REGISTRATION-0000000006-topic",
        "app-KTABLE-FK-JOIN-SUBSCRIPTION-RESPONSE-0000000014-topic",
        "app-enrich-subscription-registration-topic",
        "app-enrich-subscription-response-topic",
        "connect-configs",
        "connect-offsets",
        "connect-status",
        "connect-cluster-offsets",
        "mm2-configs.eu.internal",
        "mm2-offsets.eu.internal",
        "mm2-status.eu.internal",
        "mm2-offset-syncs.eu.internal",
        "eu.checkpoints.internal",
    ];
    let with_except = build_policy_set("[[policy]]\ntopics = '*'\nexcept = ['*.raw']");
    let with_internal =
        build_policy_set("[[policy]]\ntopics = '*'\nexcept = ['*.raw']\ninclude_internal = true");
    for topic in internal_topics {
        let by_name = build_policy_set(&format!("[[policy]]\ntopics = '{topic}'"));
        let has_policy = [&with_except, &with_internal, &by_name]
            .map(|policies| policies.find_policy(topic).is_some());
        assert_eq!(has_policy, [false, true, true], "{topic}");
    }
    assert!(with_except.find_policy("orders.raw").is_none());
    assert!(with_internal.find_policy("orders.raw").is_none());
}

#[test]
fn globs_match_application_topics_that_resemble_internal_ones() {
    let policies = build_policy_set("[[policy]]\ntopics = '*'");
    for topic in [
        "changelog",
        "product.changelog",
        "user-subscription-registration-topic",
        "user-subscription-response-topic",
        "billing-user-subscription-response",
        "orders-topic",
        "connect-events",
        "device-connect-status",
        "heartbeats",
        "devices.heartbeats",
        "orders.internal",
        "orders-internal",
        "race.checkpoints",
        "mm2-orders",
    ] {
        assert!(policies.find_policy(topic).is_some(), "{topic}");
    }
}

#[test]
fn the_reference_lists_every_internal_topic_glob() {
    let reference = include_str!("../../docs/configuration.md");
    for glob in INTERNAL_TOPIC_GLOBS {
        assert!(reference.contains(&format!("`{glob}`")), "{glob}");
    }
}

#[test]
fn a_regular_expression_is_an_error_that_shows_a_working_glob() {
    for (regex, glob, topic) in [
        (r"orders\..*", "orders.*", "orders.raw"),
        (r"^orders\..+$", "orders.*", "orders.raw"),
        (".*", "*", "orders"),
        (r".*\.events", "*.events", "shop.events"),
        ("orders-.*", "orders-*", "orders-eu"),
        ("^orders.raw$", "orders.raw", "orders.raw"),
        (r"(orders|refunds)\..*", "{orders,refunds}.*", "refunds.eu"),
        ("orders|refunds", "{orders,refunds}", "orders"),
        (r"orders\.v\d+", "orders.v[0-9]*", "orders.v12"),
        (r"orders\d", "orders[0-9]", "orders1"),
        ("shard[0-9]{2}", "shard[0-9][0-9]", "shard07"),
        ("orders(-eu)?", "orders{-eu,}", "orders"),
    ] {
        for setting in ["topics = ", "topics = '*'\nexcept = "] {
            let error = parse_config(&format!("[[policy]]\n{setting}['{regex}']")).unwrap_err();
            assert!(
                error.contains(&format!("write \"{glob}\"")),
                "{regex}: {error}"
            );
        }
        let policies = build_policy_set(&format!("[[policy]]\ntopics = '{glob}'"));
        assert!(policies.find_policy(topic).is_some(), "{glob}");
    }
    let error = parse_config("[[policy]]\ntopics = '((a{999}){999}){999}'").unwrap_err();
    assert!(error.contains("no topic has '('"), "{error}");
}

#[test]
fn globs_that_are_also_regular_expressions_keep_their_meaning() {
    for (glob, topic) in [
        ("orders.*", "orders.raw"),
        (r"orders\.*", "orders.raw"),
        ("*.orders.*", "eu.orders.raw"),
        ("orders.v[0-9]", "orders.v1"),
        ("orders.v{1,2}", "orders.v2"),
        ("db.[.]*", "db..orders"),
    ] {
        let policies = build_policy_set(&format!("[[policy]]\ntopics = '{glob}'"));
        assert!(policies.find_policy(topic).is_some(), "{glob}");
    }
}

#[test]
fn a_duplicate_pattern_is_reported_with_both_files_and_lines() {
    let dir = tempfile::tempdir().unwrap();
    let write_file = |name, text| crate::support::process::write_file(dir.path(), name, text);
    let main_path = write_file(
        "proxy.toml",
        "include = ['teams/*']\nkafka.bootstrap = 'k:1'\npolicy = [{ topics = 'main' }]",
    );
    let first_path = write_file(
        "teams/a.toml",
        "\u{feff}[[policy]]\r\ntopics = 'a'\r\n[[policy]]\r\ntopics = [\r\n'b',\r\n'shared.*']",
    );
    for (text, earlier_path, earlier_line) in [
        ("[[policy]]\ntopics = 'shared.*'", &first_path, 6),
        ("[[policy]]\ntopics = ['main']", &main_path, 3),
    ] {
        let second_path = write_file("teams/b.toml", text);
        let error = PolicySet::new(&Config::load(&main_path).unwrap()).unwrap_err();
        let expected = format!(
            "({}, line {earlier_line} and {}, line 2)",
            earlier_path.display(),
            second_path.display()
        );
        assert!(error.to_string().contains(&expected), "{error}");
    }
}

const AZURE: &str = "[registry]\nkind = 'azure'\nurl = 'https://127.0.0.1'";
const GLUE: &str = "[registry]\nkind = 'glue'\nregion = 'r'";
const HTTP_REGISTRY: &str = "[registry]\nurl = 'http://127.0.0.1'";
const POLICY: &str = "[[policy]]\ntopics = 'a'";

#[test]
fn a_setting_that_could_have_no_effect_is_an_error_that_states_its_fix() {
    let format_exemption = |producer| format!("exempt = [{{ {producer}, until = 2099-01-01 }}]");
    let cases: &[(&[&str], &str)] = &[
        (&[POLICY, "except = ['b']"], "remove except"),
        (
            &[POLICY, "include_internal = true"],
            "remove include_internal",
        ),
        (
            &["[[policy]]\ntopics = ['a*', 'ab']\nexcept = ['ab']"],
            "both topics and except",
        ),
        (
            &[POLICY, "key = { check = 'off', strategy = 'record' }"],
            "not apply strategy",
        ),
        (
            &[POLICY, "key = { check = 'off', subject = 's' }"],
            "not apply subject",
        ),
        (
            &[POLICY, "key = { check = 'off', versions = 'latest' }"],
            "not apply versions",
        ),
        (
            &[POLICY, "key = { check = 'off', framing = 'any' }"],
            "not apply framing",
        ),
        (
            &[POLICY, "key = { check = 'off', allow = ['formats'] }"],
            "not apply allow",
        ),
        (
            &[
                POLICY,
                "value = { check = 'off', rules = [{ name = 'r', expr = 'true' }] }",
            ],
            "not apply rules",
        ),
        (
            &[POLICY, "value = { check = 'off', registry_rules = true }"],
            "not apply registry_rules",
        ),
        (
            &[POLICY, "value = { check = 'id', allow = ['formats'] }"],
            "allow has no effect",
        ),
        (
            &[POLICY, "value = { check = 'id', allow = ['no-indexes'] }"],
            "allow has no effect",
        ),
        (
            &[
                POLICY,
                "value = { framing = 'none', allow = ['no-indexes'] }",
            ],
            "remove it from allow",
        ),
        (
            &[
                POLICY,
                "value = { framing = 'header', allow = ['no-indexes'] }",
            ],
            "remove it from allow",
        ),
        (
            &[GLUE, POLICY, "value.allow = ['no-indexes']"],
            "remove it from allow",
        ),
        (
            &[
                AZURE,
                POLICY,
                "value = { subject = 'g/*', allow = ['unknown-fields'] }",
            ],
            "remove it from allow",
        ),
        (
            &[
                AZURE,
                POLICY,
                "value = { subject = 'g/*', registry_rules = true }",
            ],
            "remove registry_rules",
        ),
        (
            &[GLUE, POLICY, "value.registry_rules = true"],
            "remove registry_rules",
        ),
        (
            &[POLICY, "key.registry_rules = true"],
            "(line 4): only a Confluent registry server",
        ),
        (&[POLICY, "value.subject = ''"], "cannot be empty"),
        (
            &[POLICY, &format_exemption("principal = 'User:*'")],
            "wildcard",
        ),
        (
            &[POLICY, &format_exemption("client_id = 'billing-*'")],
            "wildcard",
        ),
        (
            &[POLICY, &format_exemption("principal = 'User:ANONYMOUS'")],
            "by client_id",
        ),
        (
            &["client = { 'ssl.ca.location' = 'ca.pem' }"],
            "set kafka.tls",
        ),
        (
            &["client = { 'security.protocol' = 'SSL', 'sasl.username' = 'u' }"],
            "turns SASL off",
        ),
        (
            &["client = { 'isolation.level' = 'read_uncommitted' }"],
            "remove it from kafka.client",
        ),
        (
            &["[listen]\nports = { 1 = 9001, 01 = 9002 }"],
            "\"01\" is not a node id",
        ),
        (&[HTTP_REGISTRY, "tls.ca = 'ca.pem'"], "use https://"),
        (
            &[HTTP_REGISTRY, "tls = { cert = 'c', key = 'k' }"],
            "use https://",
        ),
        (
            &[
                HTTP_REGISTRY,
                "auth.token = 't'\nheaders.Authorization = 'a'",
            ],
            "remove it from registry.headers",
        ),
        (
            &[GLUE, "headers.authorization = 'a'"],
            "remove it from registry.headers",
        ),
        (
            &[HTTP_REGISTRY, "headers = { x-team = 'a', X-Team = 'b' }"],
            "twice",
        ),
        (
            &["[registry.compatibility]\n'orders\\..*' = 'FULL'"],
            "write \"orders.*\"",
        ),
    ];
    for (lines, expected) in cases {
        let settings = lines.join("\n");
        let error = parse_config(&settings).expect_err(&settings);
        assert!(error.contains(expected), "{settings}\ngave: {error}");
    }
    let text = "include = ['*.{toml,conf}']\nkafka.bootstrap = 'k:1'";
    let error = Config::parse(text, Path::new("/etc/proxy")).unwrap_err();
    assert!(
        error.to_string().contains("one pattern for each"),
        "{error}"
    );
}

#[test]
fn combinations_that_have_an_effect_or_belong_to_a_rollout_are_accepted() {
    let enforcement_settings = "dead_letter = 'd'\nvalue.versions = 'latest'\n\
        exempt = [{ principal = 'User:CN=*.example.com', until = 2099-01-01 }]";
    let oauth = "auth = { token_url = 'https://127.0.0.1', client_id = 'i', client_secret = 's' }";
    let cases: &[&[&str]] = &[
        &[POLICY, "mode = 'audit'", enforcement_settings],
        &[POLICY, "mode = 'off'", enforcement_settings],
        &[
            POLICY,
            "value = { check = 'id', strategy = 'record', allow = ['no-indexes'] }",
        ],
        &[HTTP_REGISTRY, POLICY, "value.registry_rules = true"],
        &[HTTP_REGISTRY, "headers.Authorization = 'a'"],
        &[HTTP_REGISTRY, oauth, "tls.ca = 'ca.pem'"],
        &["tls = {}\nclient = { 'ssl.key.location' = 'k', 'sasl.username' = 'u' }"],
        &[
            "client = { 'security.protocol' = 'SASL_SSL', 'ssl.ca.location' = 'c', 'sasl.username' = 'u' }",
        ],
    ];
    for lines in cases {
        assert_eq!(parse_config(&lines.join("\n")).err(), None, "{lines:?}");
    }
}
