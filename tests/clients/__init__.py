"""Real Kafka producers for tests, one driver per library behind one interface; see README.md."""

from .driver import ClientDriver, DriverError, DriverPool, Producer
from .plan import (
    ClientError,
    PlanResult,
    ProducerOptions,
    ProducerPlan,
    ProducerRecord,
    RecordOutcome,
)

__all__ = [
    "ClientDriver",
    "ClientError",
    "DriverError",
    "DriverPool",
    "PlanResult",
    "Producer",
    "ProducerOptions",
    "ProducerPlan",
    "ProducerRecord",
    "RecordOutcome",
]
