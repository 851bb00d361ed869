"""The soak test's slow, throttled, audited and costly producers."""

from dataclasses import replace

from clients import ClientDriver, ProducerRecord
from clients.topic_route import TopicRoute
from harness import orders
from support import wire

from .workload import IdempotentWorkload

SLOW_CLIENT_ID = "slow-link"
SLOW_LINK_BYTES_PER_S = 50_000
_QUOTA_BYTES_PER_S = 8_000
_NUMBERS = list(range(12))
_COSTLY_RULE = f"{_NUMBERS}.all(a, {_NUMBERS}.all(b, size(message.id) + a + b > 0))"


class SlowWorkload(IdempotentWorkload):
    """Has the client id whose requests the load balancer slows down."""

    _PRODUCER_TYPE = "slow"
    _PADDING_WEIGHTS = (700, 290, 10)

    def __init__(self, driver: ClientDriver, route: TopicRoute, seed: int, **options):
        super().__init__(driver, route, seed, settings={"client.id": SLOW_CLIENT_ID}, **options)


class ThrottledWorkload(IdempotentWorkload):
    """Sends more than its quota on each broker allows."""

    _PRODUCER_TYPE = "throttled"
    _PADDING_WEIGHTS = (0, 1, 0)

    def __init__(self, driver: ClientDriver, route: TopicRoute, seed: int, **options):
        with wire.KafkaConnection(route.kafka.brokers[1].ports["PLAINTEXT"]) as connection:
            assert connection.send_request(
                wire.build_produce_quota_request([route.topic], _QUOTA_BYTES_PER_S)
            )
        super().__init__(driver, route, seed, settings={"client.id": route.topic}, **options)


class AuditedWorkload(IdempotentWorkload):
    """Sends a new unknown schema id in each round. Every record must be stored, valid or not."""

    POLICY_SETTINGS = (("mode", "audit"),)
    _PRODUCER_TYPE = "audited"

    def find_guarantee_violations(self) -> list[str]:
        route_without_invalid_values = replace(self.route, invalid_values=set())
        return route_without_invalid_values.find_discrepancies(self.outcomes) + [
            f"record {number} was not acknowledged: {outcome.error}"
            for number, outcome in enumerate(self.outcomes)
            if not outcome.acknowledged
        ]

    def _generate_records(self) -> list[ProducerRecord]:
        record = self.route.build_valid_record(self._random.choice(self._partitions))
        number = next(self._invalid_order_numbers)
        value = orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID + number, number)
        self.route.invalid_values.add(value)
        return [*super()._generate_records(), replace(record, value=value)]

    def _send_records(self, records: list[ProducerRecord]) -> None:
        self._producer.send(records)


class CostlyWorkload(IdempotentWorkload):
    """Writes to a topic whose rule takes many steps for each record."""

    POLICY_SETTINGS = (("value", {"rules": [{"name": "costly", "expr": _COSTLY_RULE}]}),)
    _PRODUCER_TYPE = "costly"
    _ROUND_INTERVAL_S = 0.2
