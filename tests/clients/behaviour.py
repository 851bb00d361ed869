"""How each client handles INVALID_RECORD: the table in docs/clients.md, as tests expect it."""

from dataclasses import dataclass
from enum import Enum, auto

from . import catalog
from .catalog import ClientLibrary

INVALID_RECORD = 87
UNKNOWN_SERVER_ERROR = -1


class StallScope(Enum):
    """What an idempotent producer can no longer write to after a rejection."""

    NONE = auto()
    # Unless the rejected batch was its first to that partition.
    PARTITION = auto()
    PRODUCER = auto()


@dataclass(frozen=True)
class RejectionBehaviour:
    # The error code that the application gets for an invalid record, and whether the error
    # includes the rejection reason.
    error_code: int | None = INVALID_RECORD
    shows_reason: bool = False
    # Whether one partition can have several requests in flight, without and with idempotence.
    pipelines: tuple[bool, bool] = (True, True)
    pipelines_first_batch: bool = True
    mixes_partitions: bool = True
    stall_scope: StallScope = StallScope.NONE
    # Whether valid records fail when queued behind a rejected batch, or when in the same request.
    fails_queued_records: bool = False
    fails_whole_request: bool = False
    # Whether a transaction that had a batch rejected still commits, without that batch.
    commits_after_rejection: bool = False
    # Whether the record in each of the next two transactions is committed.
    next_transactions_commit: tuple[bool, bool] = (True, True)

    def get_pipeline_depth(self, *, idempotent: bool, first_batch: bool) -> int:
        """Returns how many of five requests to one partition are sent before any response."""
        waits_for_first_response = first_batch and not self.pipelines_first_batch
        return 5 if self.pipelines[idempotent] and not waits_for_first_response else 1

    def stalls_partition(self, *, idempotent: bool, first_batch: bool) -> bool:
        if self.stall_scope is StallScope.PARTITION:
            return idempotent and not first_batch
        return idempotent and self.stall_scope is StallScope.PRODUCER


_NEVER = (False, False)
_UNLESS_IDEMPOTENT = (True, False)

BEHAVIOUR_BY_CLIENT: dict[ClientLibrary, RejectionBehaviour] = {
    catalog.JAVA: RejectionBehaviour(shows_reason=True),
    catalog.JAVA_3_9: RejectionBehaviour(shows_reason=True),
    catalog.JAVA_2_3: RejectionBehaviour(error_code=UNKNOWN_SERVER_ERROR),
    catalog.LIBRDKAFKA: RejectionBehaviour(
        mixes_partitions=False, next_transactions_commit=(False, True)
    ),
    catalog.KAFKAJS: RejectionBehaviour(
        pipelines=_UNLESS_IDEMPOTENT, fails_whole_request=True, commits_after_rejection=True
    ),
    catalog.FRANZ_GO: RejectionBehaviour(
        pipelines_first_batch=False, fails_queued_records=True, commits_after_rejection=True
    ),
    catalog.SARAMA: RejectionBehaviour(pipelines=_NEVER),
    catalog.KAFKA_GO: RejectionBehaviour(
        shows_reason=True, pipelines=_NEVER, mixes_partitions=False
    ),
    catalog.KAFKA_PYTHON: RejectionBehaviour(
        shows_reason=True,
        pipelines=_UNLESS_IDEMPOTENT,
        stall_scope=StallScope.PRODUCER,
        next_transactions_commit=_NEVER,
    ),
    catalog.KAFKA_PYTHON_2: RejectionBehaviour(error_code=UNKNOWN_SERVER_ERROR),
    catalog.AIOKAFKA: RejectionBehaviour(
        error_code=UNKNOWN_SERVER_ERROR,
        pipelines=_NEVER,
        stall_scope=StallScope.PARTITION,
        commits_after_rejection=True,
        next_transactions_commit=_NEVER,
    ),
    catalog.KCAT: RejectionBehaviour(error_code=None, mixes_partitions=False),
}
