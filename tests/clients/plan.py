"""The producer options, records and results that all drivers share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ProducerOptions:
    """A producer's configuration. Any other setting keeps the library's default."""

    bootstrap: str
    codec: str = "none"
    acks: int = -1
    idempotent: bool = False
    transactional_id: str | None = None
    max_in_flight: int = 5
    # None keeps the records of one `send` together until a flush, commit or close.
    linger_ms: int | None = None
    # How long one step may block. It does not change the library's retry settings.
    timeout_ms: int = 30_000
    # The registry's URL, for records that have a `subject`.
    registry_url: str | None = None
    # Extra settings under the library's own names, such as SASL or TLS.
    settings: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class ProducerRecord:
    """One record to produce."""

    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int = 0
    # KafkaJS decodes `value` and re-encodes it with its own serializer, under this subject.
    subject: str | None = None


@dataclass(frozen=True)
class ClientError:
    """An error as the application sees it; `code` is Kafka's, where the library exposes one."""

    name: str
    text: str
    code: int | None = None


@dataclass(frozen=True)
class RecordOutcome:
    """The delivery result of one record. While it is pending, `offset` and `error` are None."""

    record: ProducerRecord
    # Negative when the library reports success without an offset, as with acks=0.
    offset: int | None = None
    error: ClientError | None = None

    @property
    def acknowledged(self) -> bool:
        return self.offset is not None


@dataclass(frozen=True)
class ProducerPlan:
    """One producer session: each group is sent, as one batch per partition, and flushed.

    With a transactional id the groups form one transaction, aborted if its commit fails.
    """

    options: ProducerOptions
    groups: Sequence[Sequence[ProducerRecord]]


@dataclass(frozen=True)
class PlanResult:
    """A plan's outcomes, in the order of its records."""

    outcomes: list[RecordOutcome]
    commit_error: ClientError | None = None
