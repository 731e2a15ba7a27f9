"""What this machine's processor can do, as far as Linux tells."""

import functools
import os
import platform
from pathlib import Path

_INFO = Path("/proc/cpuinfo")


@functools.cache
def _fields() -> dict[str, str]:
    lines = _INFO.read_text().splitlines() if _INFO.exists() else []
    return {name.strip(): value.strip() for name, _, value in (x.partition(":") for x in lines)}


def _has(*flags: str) -> bool:
    return not set(flags).isdisjoint(_fields().get("flags", "").split())


def has_bfloat16() -> bool:
    """Whether bfloat16 arithmetic is native. Emulated, it is five to ten times slower."""
    return _has("avx512_bf16", "amx_bf16")


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe() -> str:
    """The processor's name and the extensions that decide its speed."""
    found = {
        "AVX2": _has("avx2"),
        "AVX-512": _has("avx512f"),
        "VNNI": _has("avx512_vnni", "avx_vnni"),
        "bfloat16": has_bfloat16(),
    }
    name = _fields().get("model name", platform.machine())
    return ", ".join([name, *(extension for extension, present in found.items() if present)])
