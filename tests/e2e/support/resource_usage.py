"""The memory, file descriptors and CPU time of a proxy process, as Linux reports them."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.proxy import Proxy
from harness.wait import wait_until

MIB = 1 << 20
OVERHEAD_MIB = 96
"""The memory that docs/guarantees.md allows a proxy beyond `limits.memory`."""


@dataclass(frozen=True)
class ResourceUsage:
    resident_mib: float
    peak_mib: float
    descriptor_count: int
    cpu_seconds: float

    @classmethod
    def measure(cls, proxy: Proxy) -> Self:
        proc_directory = Path(f"/proc/{proxy.process.pid}")
        status = dict(
            line.split(":", 1) for line in (proc_directory / "status").read_text().splitlines()
        )
        resident_mib, peak_mib = (
            int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM")
        )
        # The id that clock_getcpuclockid(3) returns; this clock is more precise than /proc.
        cpu_seconds = time.clock_gettime(~proxy.process.pid << 3 | 2)
        return cls(
            resident_mib, peak_mib, len(list((proc_directory / "fd").iterdir())), cpu_seconds
        )


def wait_until_idle(proxy: Proxy) -> None:
    """Waits until the proxy uses less than 10 ms of CPU time in 300 ms."""

    def is_idle() -> bool:
        initial_cpu_seconds = ResourceUsage.measure(proxy).cpu_seconds
        time.sleep(0.3)
        return ResourceUsage.measure(proxy).cpu_seconds - initial_cpu_seconds < 0.01

    wait_until(is_idle, "the proxy to become idle")
