"""The client libraries that have a driver, and the features that each supports."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import install

# For a driver that flushes: long enough that only the flush ends a batch.
LINGER_UNTIL_FLUSH_MS = 20_000


@dataclass(frozen=True)
class ClientLibrary:
    """A library at one version. `build_command()` installs its driver if needed."""

    name: str
    build_command: Callable[[], list[str]]
    codecs: tuple[str, ...] = ("none", "gzip", "snappy", "lz4", "zstd")
    supports_idempotence: bool = True
    supports_transactions: bool = True
    # The linger that keeps the records of one `send` in one batch.
    batching_linger_ms: int = LINGER_UNTIL_FLUSH_MS

    def __str__(self) -> str:
        return self.name


JAVA = ClientLibrary("java", partial(install.install_java_driver, "4.4.0"))
JAVA_3_9 = ClientLibrary("java-3.9", partial(install.install_java_driver, "3.9.2"))
JAVA_2_3 = ClientLibrary("java-2.3", partial(install.install_java_driver, "2.3.1"))
LIBRDKAFKA = ClientLibrary(
    "librdkafka", partial(install.install_python_driver, "librdkafka_driver.py")
)
KAFKAJS = ClientLibrary("kafkajs", install.install_node_driver, codecs=("none", "gzip"))
FRANZ_GO = ClientLibrary(
    "franz-go", partial(install.install_go_driver, "franz-go"), batching_linger_ms=100
)
SARAMA = ClientLibrary(
    "sarama", partial(install.install_go_driver, "sarama"), batching_linger_ms=100
)
KAFKA_GO = ClientLibrary(
    "kafka-go",
    partial(install.install_go_driver, "kafka-go"),
    supports_idempotence=False,
    supports_transactions=False,
    batching_linger_ms=10,
)
KAFKA_PYTHON = ClientLibrary(
    "kafka-python", partial(install.install_python_driver, "kafka_python_driver.py")
)
KAFKA_PYTHON_2 = ClientLibrary(
    "kafka-python-2.0",
    # Python 3.12 removed the import hook that this release's vendored `six` depends on.
    partial(
        install.install_python_driver, "kafka_python_driver.py", "requirements-old.txt", "3.11"
    ),
    supports_idempotence=False,
    supports_transactions=False,
)
AIOKAFKA = ClientLibrary(
    "aiokafka", partial(install.install_python_driver, "aiokafka_driver.py"), batching_linger_ms=0
)
KCAT = ClientLibrary(
    "kcat", install.install_kcat_driver, supports_transactions=False, batching_linger_ms=100
)

CURRENT_CLIENTS = (JAVA, LIBRDKAFKA, KAFKAJS, FRANZ_GO, SARAMA, KAFKA_GO, KAFKA_PYTHON, AIOKAFKA)
OLD_CLIENTS = (JAVA_3_9, JAVA_2_3, KAFKA_PYTHON_2, KCAT)
