"""Registry changes and outages neither lose a valid record nor disable validation."""

from base64 import b64encode
from contextlib import closing

import pytest

from clients import ProducerRecord
from clients.behaviour import INVALID_RECORD
from harness import orders
from harness.apicurio import API_PATH
from harness.client import SyncProducer
from harness.ports import HOST
from harness.wait import wait_until
from support import schemas
from support.relay import TcpRelay
from support.traffic import assert_schema_enforced, try_send_record


@pytest.fixture
def registry_relay(registry):
    """The relay between the proxy and the registry."""
    with closing(TcpRelay([registry.port])) as relay:
        yield relay


@pytest.fixture
def start_relayed_proxy(start_proxy, registry_relay):
    def start_relayed_proxy(policy=None, **settings):
        registry_settings = {"url": f"http://{HOST}:{registry_relay.port}{API_PATH}", **settings}
        return start_proxy(
            registry=registry_settings, policy=[{"topics": ["orders.*"], **(policy or {})}]
        )

    return start_relayed_proxy


def wait_for_registry_retries(registry_relay: TcpRelay) -> None:
    initial_count = registry_relay.dropped_connection_count
    wait_until(
        lambda: registry_relay.dropped_connection_count >= initial_count + 3,
        "the proxy to retry the registry",
    )


@pytest.mark.parametrize("client", ["java", "librdkafka"])
def test_an_outage_shorter_than_hold_loses_nothing(
    request, client, kafka, registry_relay, start_relayed_proxy, create_route
):
    route = create_route(start_relayed_proxy().bootstrap, partition_count=2)
    # Without retries, an error or a closed connection would show as a failed record.
    options = route.build_options(linger_ms=0, settings={"retries": 0})
    with request.getfixturevalue(f"{client}_driver").open_producer(options) as producer:
        with registry_relay.drop_connections():
            for _ in range(20):
                producer.send([route.build_valid_record(partition=0)])
            producer.send([route.build_invalid_record(partition=1)])
            wait_for_registry_retries(registry_relay)
            assert kafka.read_values(route.topic) == []
        *valid_outcomes, invalid_outcome = outcomes = producer.flush()

    assert [outcome.error for outcome in valid_outcomes] == [None] * 20
    assert invalid_outcome.error.code == INVALID_RECORD
    assert route.find_discrepancies(outcomes) == []
    assert kafka.read_values(route.topic) == [outcome.record.value for outcome in valid_outcomes]


def test_records_sent_with_acks_0_outlive_their_client_in_an_outage(
    java_driver, kafka, registry_relay, start_relayed_proxy, create_route
):
    route = create_route(start_relayed_proxy().bootstrap)
    valid_records = [route.build_valid_record(), route.build_valid_record()]
    with registry_relay.drop_connections():
        with java_driver.open_producer(route.build_options(acks=0)) as producer:
            producer.send([valid_records[0], route.build_invalid_record(), valid_records[1]])
        wait_for_registry_retries(registry_relay)

    route.wait_until_stored(valid_records[-1])
    assert kafka.read_values(route.topic) == [record.value for record in valid_records]


def test_after_hold_expires_the_connection_closes_and_nothing_is_written(
    java_driver, kafka, registry_relay, start_relayed_proxy, create_route
):
    route = create_route(start_relayed_proxy(hold="1s").bootstrap)
    with (
        registry_relay.drop_connections(),
        java_driver.open_producer(route.build_options(settings={"retries": 0})) as producer,
    ):
        producer.send([route.build_valid_record()])
        [outcome] = producer.flush()
    assert outcome.error.name == "NetworkException"

    # If the proxy had kept the dropped request, this would report its record as "never sent".
    assert_schema_enforced(java_driver, route)


def test_when_down_allow_forwards_unchecked_and_counts_it(
    kafka, registry_relay, start_relayed_proxy, topic, schema_id
):
    proxy = start_relayed_proxy(when_down="allow")
    value = orders.encode_invalid_enum_order(schema_id, 1)
    with registry_relay.drop_connections():
        assert try_send_record(proxy, topic, value) is None
        assert try_send_record(proxy, topic, orders.encode_plain_json_order(2)) == "no_schema_id"

    assert proxy.fetch_metric("schemagate_batches_unchecked_total", topic=topic) == 1
    assert kafka.read_values(topic) == [value]


def test_audit_mode_does_not_wait_and_validates_afterwards(
    kafka, registry_relay, start_relayed_proxy, topic, schema_id
):
    proxy = start_relayed_proxy(policy={"mode": "audit"})
    value = orders.encode_invalid_enum_order(schema_id, 1)
    with registry_relay.drop_connections():
        assert (
            SyncProducer(proxy.bootstrap, {"message.timeout.ms": 10_000}).send(topic, value) is None
        )

    proxy.wait_for_log("Order.status: enum index 7")
    assert proxy.fetch_metric("schemagate_batches_unchecked_total") == 0
    assert kafka.read_values(topic) == [value]


def test_cached_schemas_validate_during_an_outage_and_after_a_restart(
    kafka, registry_relay, start_relayed_proxy, topic, schema_id
):
    proxy = start_relayed_proxy()
    valid_values = [orders.encode_valid_order(schema_id, number) for number in range(3)]
    assert try_send_record(proxy, topic, valid_values[0]) is None

    with registry_relay.drop_connections():
        assert try_send_record(proxy, topic, valid_values[1]) is None
        proxy.restart()
        assert (
            try_send_record(proxy, topic, orders.encode_invalid_enum_order(schema_id, 9))
            == "bad_payload"
        )
        assert try_send_record(proxy, topic, valid_values[2]) is None
    assert kafka.read_values(topic) == valid_values


def test_lookups_fail_over_to_a_second_url(
    kafka, registry, registry_relay, start_proxy, topic, schema_id
):
    proxy = start_proxy(
        registry={"url": [f"http://{HOST}:{registry_relay.port}{API_PATH}", registry.url]}
    )
    valid_value = orders.encode_valid_order(schema_id, 1)
    with registry_relay.drop_connections():
        assert try_send_record(proxy, topic, valid_value) is None
        assert (
            try_send_record(proxy, topic, orders.encode_invalid_enum_order(schema_id, 2))
            == "bad_payload"
        )
    assert kafka.read_values(topic) == [valid_value]


@pytest.mark.parametrize(
    ("auth", "credentials"),
    [
        ({"username": "proxy", "password": "b71e04d2"}, b"Basic " + b64encode(b"proxy:b71e04d2")),
        ({"token": "b71e04d2"}, b"Bearer b71e04d2"),
    ],
    ids=["basic", "bearer"],
)
def test_every_lookup_carries_the_credentials(
    kafka, registry_relay, start_relayed_proxy, topic, schema_id, auth, credentials
):
    proxy = start_relayed_proxy(auth=auth)
    valid_value = orders.encode_valid_order(schema_id, 1)

    assert try_send_record(proxy, topic, valid_value) is None

    lookup_bytes = b"".join(connection.request_bytes for connection in registry_relay.connections)
    assert lookup_bytes.count(credentials) == lookup_bytes.count(b"GET /") > 0
    assert "b71e04d2" not in proxy.log
    assert kafka.read_values(topic) == [valid_value]


def test_a_schema_passes_as_soon_as_it_is_registered(
    java_driver, kafka, registry, proxy, create_route
):
    route = create_route(proxy.bootstrap)
    with java_driver.open_producer(route.build_options()) as producer:
        for _ in range(5):
            schema = schemas.UniqueSchema()
            value = schema.encode_value(
                registry.register_schema(f"{route.topic}-value", schema.text)
            )
            producer.send([ProducerRecord(route.topic, value)])
            outcomes = producer.flush()

    assert [outcome.error for outcome in outcomes] == [None] * 5
    assert kafka.read_values(route.topic) == [outcome.record.value for outcome in outcomes]


def test_a_cached_rejection_ends_when_the_schema_is_registered(kafka, registry, proxy, topic):
    first_schema, second_schema = schemas.UniqueSchema(), schemas.UniqueSchema()
    other_subject_value = first_schema.encode_value(
        registry.register_schema(f"elsewhere-{topic}", first_schema.text)
    )
    # Apicurio numbers schemas consecutively, so this is the id that `second_schema` will get.
    unregistered_value = second_schema.encode_value(orders.parse_schema_id(other_subject_value) + 1)
    assert try_send_record(proxy, topic, other_subject_value) == "wrong_subject"
    assert try_send_record(proxy, topic, unregistered_value) == "unknown_schema"

    for schema, value in ((first_schema, other_subject_value), (second_schema, unregistered_value)):
        assert registry.register_schema(f"{topic}-value", schema.text) == orders.parse_schema_id(
            value
        )
        assert try_send_record(proxy, topic, value) is None
    assert kafka.read_values(topic) == [other_subject_value, unregistered_value]
