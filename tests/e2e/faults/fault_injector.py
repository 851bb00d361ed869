"""Injects the faults of the soak test. The seed fixes their order and details, not their timing."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from clients.topic_route import TopicRoute
from harness.kafka import KafkaCluster
from harness.proxy import Proxy
from harness.wait import wait_until
from support.fakes.confluent import REGISTRY_FAULTS, FakeConfluentRegistry
from support.partition_leaders import restore_leaders
from support.relay import Direction, LoadBalancer
from support.traffic import make_partition_growth_predicate

_BROKER_RESTART_INTERVAL_S = 40
_BATCHES_IN_FLIGHT = 5


class FaultInjector:
    """Injects faults in rounds, each with every kind of fault in shuffled order.

    Brokers restart concurrently with the other faults. The last proxy is killed only in the first
    round, because a leak shows only in a long-lived process.
    """

    def __init__(
        self,
        kafka: KafkaCluster,
        registry: FakeConfluentRegistry,
        load_balancer: LoadBalancer,
        proxies: list[Proxy],
        routes: list[TopicRoute],
        seed: int,
    ):
        self.injected_counts: Counter[str] = Counter()
        self._kafka = kafka
        self._registry = registry
        self._load_balancer = load_balancer
        self._proxies = proxies
        self._routes = routes
        self._seed = seed
        self._random = random.Random(seed)

    def run_rounds(self, duration_s: float) -> Iterator[None]:
        """Yields after each round, when every proxy is running."""
        deadline = time.monotonic() + duration_s
        stop_event = threading.Event()
        with ThreadPoolExecutor(1) as executor:
            restart_future = executor.submit(self._restart_brokers, stop_event)
            try:
                killable_proxies = self._proxies
                while time.monotonic() < deadline and not restart_future.done():
                    for inject_fault in self._shuffle_faults(killable_proxies):
                        # Let the producers refill their pipelines.
                        time.sleep(self._random.uniform(0.2, 1.2))
                        inject_fault()
                    killable_proxies = self._proxies[:-1]
                    yield
            finally:
                stop_event.set()
            restart_future.result()

    def _shuffle_faults(self, killable_proxies: list[Proxy]) -> list[Callable[[], None]]:
        faults = [
            *(partial(self._kill_and_restart_proxy, proxy) for proxy in killable_proxies),
            *(
                partial(self._cut_connection, direction)
                for direction in ("request", "response") * 2
            ),
            self._inject_registry_outage,
            self._reload_policy,
        ]
        self._random.shuffle(faults)
        return faults

    def _kill_and_restart_proxy(self, proxy: Proxy) -> None:
        proxy.kill()
        proxy.start()
        self.injected_counts["proxy killed"] += 1

    def _cut_connection(self, direction: Direction) -> None:
        relays = [self._load_balancer.relays[1 + node_id] for node_id in self._kafka.brokers]
        self._random.shuffle(relays)
        wait_until(
            lambda: any(relay.cut_mid_frame(direction, 0.3) for relay in relays), "traffic to cut"
        )
        self.injected_counts[f"{direction} cut"] += 1

    def _inject_registry_outage(self) -> None:
        """Producers switch to new schemas during the outage, so that the proxies need lookups."""
        with self._registry.inject_fault(self._random.choice(REGISTRY_FAULTS)):
            for route in self._routes:
                route.schema_id = self._registry.register_new_version(route.topic)
            time.sleep(self._random.uniform(0.5, 3))
        self.injected_counts["registry outage"] += 1

    def _reload_policy(self) -> None:
        """The new policy differs, but accepts and rejects the same records of the workload."""
        value_settings = {"null": self._random.random() < 0.5}
        for proxy in self._proxies:
            proxy.config["policy"][0] |= {
                "owner": f"team-{self.injected_counts.total()}",
                "value": value_settings,
            }
            proxy.reload_config()
        self.injected_counts["policy reload"] += 1

    def _restart_brokers(self, stop_event: threading.Event) -> None:
        broker_random = random.Random(f"{self._seed} brokers")
        while not stop_event.is_set():
            broker = self._kafka.brokers[broker_random.choice((2, 3))]
            broker.kill()
            broker.start()
            # The broker has lost the state of batches that producers may still retry (see
            # test_retry_after_broker_restart.py), so it must not lead until they have sent newer
            # ones.
            for _ in range(_BATCHES_IN_FLIGHT):
                self._wait_for_partition_growth()
            restore_leaders(self._kafka, [route.topic for route in self._routes])
            self.injected_counts["broker killed"] += 1
            stop_event.wait(_BROKER_RESTART_INTERVAL_S)

    def _wait_for_partition_growth(self) -> None:
        conditions = [
            make_partition_growth_predicate(self._kafka, route.topic) for route in self._routes
        ]
        wait_until(
            lambda: all(has_grown() for has_grown in conditions), "every partition to grow", 180
        )
