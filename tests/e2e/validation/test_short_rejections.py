"""Real clients get `INVALID_RECORD` when memory is too short for a rejection's full text."""

import pytest

from clients import ProducerPlan
from clients.behaviour import INVALID_RECORD

pytestmark = pytest.mark.fake_registry

# The record errors of this many need more than the 512 KiB that `limits.memory` leaves for them.
RECORD_COUNT = 8000


@pytest.mark.parametrize("driver_name", ["java_driver", "librdkafka_driver"])
def test_every_record_of_a_shortened_rejection_fails(
    request, start_proxy, create_route, driver_name
):
    proxy = start_proxy(limits={"memory": "16MiB"})
    route = create_route(proxy.bootstrap)
    records = [route.build_invalid_record() for _ in range(RECORD_COUNT)]
    options = route.build_options(settings={"batch.size": 900_000})

    outcomes = (
        request.getfixturevalue(driver_name).run_plan(ProducerPlan(options, [records])).outcomes
    )

    assert [outcome.error.code for outcome in outcomes] == [INVALID_RECORD] * RECORD_COUNT
    if driver_name == "java_driver":
        # The last record has the message of the batch's first.
        assert "record 0: " in outcomes[-1].error.text
    assert proxy.fetch_metric("schemagate_connection_errors_total") == 0
    assert route.kafka.read_values(route.topic) == []
