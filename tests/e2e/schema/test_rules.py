"""CEL conditions from the policy and from the registry, on the output of real serializers."""

import pytest

from harness import orders
from support.confluent_serdes import ConfluentSerdes
from support.formats import ADDRESS, AVRO, FORMATS, encode_avro, get_format_test_id
from support.topic_fixture import Message

pytestmark = pytest.mark.fake_registry


@pytest.mark.parametrize("format_", FORMATS, ids=get_format_test_id)
@pytest.mark.smoke
def test_a_rule_of_the_policy_rejects_a_well_formed_record(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic, format_
):
    rules = [{"name": "in-leeds", "expr": "message.grams > 0 && message.to.city == 'Leeds'"}]
    parcel = ConfluentSerdes(registry.url, topic).serialize_parcel(format_)

    with make_topic_fixture(start_proxy(policy=build_value_policy(rules=rules))) as topic_fixture:
        topic_fixture.assert_accepted(parcel)
        topic_fixture.assert_rejected(
            parcel.replace_bytes(b"Leeds", b"Derby"), "rule_failed", "in-leeds"
        )


def test_conditions_in_the_registry_apply_only_where_the_policy_opts_in(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic
):
    def build_condition(name: str, expr: str, **settings) -> dict:
        defaults = {"kind": "CONDITION", "mode": "WRITE", "type": "CEL"}
        return {"name": name, "expr": expr, **defaults, **settings}

    conditions = [
        build_condition("for-readers", "false", mode="READ"),
        build_condition("switched-off", "false", disabled=True),
        build_condition("guarded", "message.city == 'York' ; false"),
        build_condition("in-leeds", "message.city == 'Leeds'"),
    ]
    document = AVRO.build_registration("address") | {"ruleSet": {"domainRules": conditions}}
    schema_id = registry.add_version(f"{topic}-value", document).id
    valid_message = Message(
        orders.add_confluent_prefix(schema_id, encode_avro(AVRO.read_schema("address"), ADDRESS))
    )
    invalid_message = valid_message.replace_bytes(b"Leeds", b"Derby")

    with make_topic_fixture(
        start_proxy(policy=build_value_policy(registry_rules=True))
    ) as topic_fixture:
        topic_fixture.assert_accepted(valid_message)
        topic_fixture.assert_rejected(invalid_message, "rule_failed", "in-leeds")
        # Confluent's clients skip the rule that this header names, but producers choose headers.
        topic_fixture.assert_rejected(
            invalid_message._replace(headers=(("__rule.name", b"in-leeds"),)), "rule_failed"
        )
    with make_topic_fixture(start_proxy()) as topic_fixture:
        topic_fixture.assert_accepted(invalid_message)
