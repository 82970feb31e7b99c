"""How much memory this process may use: the machine's, or less in a container or under ulimit."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def total_memory() -> int:
    """The most bytes that this process could ever hold."""
    return min(limit for limit, _ in _limits())


def free_memory() -> int:
    """The bytes that this process can still allocate."""
    return max(min(limit - used for limit, used in _limits()), 0)


def _limits() -> Iterator[tuple[int, int]]:
    """Each limit in bytes, with how much of it is in use."""
    import psutil

    machine = psutil.virtual_memory()
    yield machine.total, machine.total - machine.available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield limit, process.memory_info().vms
    yield from _container_limits()


def _container_limits() -> Iterator[tuple[int, int]]:
    """Those of Linux's control groups, in both versions. A group's ancestors bind it too."""
    if not _OWN_GROUPS.exists():
        return
    for line in _OWN_GROUPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            root, limit, held = _GROUPS, "memory.max", "anon"
        elif "memory" in controllers.split(","):
            root, limit, held = _GROUPS / "memory", "memory.limit_in_bytes", "total_rss"
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (root / each for each in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # Not mounted, or "max".
                # Cached files are not counted, since they make way.
                usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / limit).read_text()), int(usage.get(held, 0))
