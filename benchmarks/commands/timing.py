"""Runs a command as users do, start-up included, and prints its row of the table."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.processes import resident_bytes

HEADING = "| command | rows | seconds | rows a second | peak MB |\n|---|---:|---:|---:|---:|"


def report(label: str, rows: int, seconds: float, peak_bytes: int = 0) -> None:
    rate, peak = f"{rows / seconds:,.0f}" if rows else "", f"{peak_bytes / 1e6:,.0f}" if peak_bytes else ""
    print(f"| {label} | {rows:,} | {seconds:.2f} | {rate} | {peak} |", flush=True)


def timed(label: str, rows: int, *arguments: object, out: Path | None = None) -> None:
    with tempfile.TemporaryFile() as errors, out.open("wb") if out else tempfile.TemporaryFile() as results:
        began, peak = time.monotonic(), 0
        command = [sys.executable, "-m", "churnwatch", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=results, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                peak = max(peak, resident_bytes(process.pid))
                process.wait(0.1)
        seconds = time.monotonic() - began
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{label} failed: {errors.read().decode()[-2000:]}")
    report(label, rows, seconds, peak)
