"""The seeded soak test: eight producers, two proxies and three brokers under fault injection.

`scripts/soak` runs it for longer, and shows its output.
"""

import os
import time
from contextlib import ExitStack, closing, nullcontext
from statistics import median

import pytest

from clients import ClientDriver, catalog
from harness.wait import wait_until
from support.relay import LoadBalancer
from support.resource_usage import ResourceUsage

from .disruptive_workloads import (
    SLOW_CLIENT_ID,
    SLOW_LINK_BYTES_PER_S,
    AuditedWorkload,
    CostlyWorkload,
    SlowWorkload,
    ThrottledWorkload,
)
from .fault_injector import FaultInjector
from .workload import IdempotentWorkload, TransactionalWorkload

pytestmark = pytest.mark.fake_registry

DURATION_S = 60 * float(os.environ.get("SOAK_MINUTES", "0.2"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
PRODUCERS = (
    (IdempotentWorkload, catalog.JAVA, "lz4"),
    (IdempotentWorkload, catalog.LIBRDKAFKA, "none"),
    (TransactionalWorkload, catalog.JAVA, "zstd"),
    (TransactionalWorkload, catalog.LIBRDKAFKA, "gzip"),
    (SlowWorkload, catalog.LIBRDKAFKA, "none"),
    (ThrottledWorkload, catalog.LIBRDKAFKA, "none"),
    (AuditedWorkload, catalog.LIBRDKAFKA, "lz4"),
    (CostlyWorkload, catalog.LIBRDKAFKA, "zstd"),
)
# Each registry outage adds eight schemas, which a proxy is expected to cache.
MAX_GROWTH_MIB = 16


@pytest.fixture
def kafka(three_broker_cluster):
    return three_broker_cluster


@pytest.fixture
def load_balancer():
    with closing(LoadBalancer(record_traffic=False)) as load_balancer:
        for relay in load_balancer.relays:
            relay.upload_rates[SLOW_CLIENT_ID.encode()] = SLOW_LINK_BYTES_PER_S
        yield load_balancer


@pytest.fixture
def print_progress(capsys):
    """Returns a print function, which bypasses output capture under `scripts/soak`."""

    def print_progress(line: str) -> None:
        with capsys.disabled() if "SOAK_MINUTES" in os.environ else nullcontext():
            print(line, flush=True)

    return print_progress


@pytest.mark.timeout(600 + 2 * DURATION_S)
def test_every_acknowledged_record_is_stored_once_in_order_and_no_invalid_one(
    kafka, registry, load_balancer, create_proxy, create_route, print_progress
):
    routes = [create_route(load_balancer.bootstrap, partition_count=3) for _ in PRODUCERS]
    topic_policies = [
        {"topics": [route.topic], **dict(workload_class.POLICY_SETTINGS)}
        for (workload_class, _, _), route in zip(PRODUCERS, routes, strict=True)
        if workload_class.POLICY_SETTINGS
    ]
    proxies = [
        load_balancer.start_proxy(create_proxy(policy=[{"topics": ["orders.*"]}, *topic_policies]))
        for _ in range(2)
    ]
    long_lived_proxy = proxies[-1]
    injector = FaultInjector(kafka, registry, load_balancer, proxies, routes, SEED)
    idle_usage = ResourceUsage.measure(long_lived_proxy)
    samples, interruption = [], None

    with ExitStack() as exit_stack:
        drivers = [exit_stack.enter_context(ClientDriver(client)) for _, client, _ in PRODUCERS]
        workloads = [
            exit_stack.enter_context(workload_class(driver, route, SEED, codec=codec))
            for (workload_class, _, codec), driver, route in zip(
                PRODUCERS, drivers, routes, strict=True
            )
        ]
        print_progress(
            f"\nseed {SEED}\nseconds  faults  resident MiB  descriptors  (of the long-lived proxy)"
        )
        start_time = time.monotonic()
        try:
            for _ in injector.run_rounds(DURATION_S):
                for workload in workloads:
                    workload.assert_running()
                samples.append(usage := ResourceUsage.measure(long_lived_proxy))
                elapsed_s = time.monotonic() - start_time
                print_progress(
                    f"{elapsed_s:7.0f} {injector.injected_counts.total():7}"
                    f" {usage.resident_mib:13.1f} {usage.descriptor_count:12}"
                )
            for workload in workloads:
                workload.wait_for_progress()
        except Exception as error:
            # Verify the log even if the run was interrupted.
            interruption = error

    print_progress(
        ", ".join(
            f"{fault_name}: {count}"
            for fault_name, count in sorted(injector.injected_counts.items())
        )
    )
    for workload in workloads:
        print_progress(f"{workload.name}: {workload.format_summary()}")
    violations = [
        f"{workload.name}: {violation}"
        for workload in workloads
        for violation in workload.find_guarantee_violations()[:20]
    ]
    assert not violations, "\n".join(violations)
    print_progress("the log matches the producers' outcomes")
    if interruption:
        raise interruption

    window_size = max(1, len(samples) // 3)
    early_mib, late_mib = (
        median(sample.resident_mib for sample in window)
        for window in (samples[:window_size], samples[-window_size:])
    )
    assert late_mib - early_mib < MAX_GROWTH_MIB
    # The proxy may keep its own metadata connection and pooled connections to the registry.
    wait_until(
        lambda: (
            ResourceUsage.measure(long_lived_proxy).descriptor_count
            <= idle_usage.descriptor_count + 10
        ),
        "sockets to close",
    )
    final_count = ResourceUsage.measure(long_lived_proxy).descriptor_count
    print_progress(f"descriptors: {idle_usage.descriptor_count} before, {final_count} after")
