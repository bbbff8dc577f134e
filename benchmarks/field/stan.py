"""posteriordb's Stan programs, unchanged, through the CmdStan installation at $CMDSTAN."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.field.processes import run_limited
from benchmarks.field.sources import data_json, stan_program

BUILD_SECONDS = 600


class Program:
    """One program and its data, copied to `work / name` and built there on first need."""

    def __init__(self, name: str, work: Path) -> None:
        self.folder = work.resolve() / name
        self.executable, self.data = self.folder / "program", self.folder / "data.json"
        source, cmdstan = self.executable.with_suffix(".stan"), Path(os.environ["CMDSTAN"])
        if not self.executable.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(stan_program(name), source)
            self.data.write_bytes(data_json(name))
            log = self.folder / "build.log"
            if run_limited(["make", "PRECOMPILED_HEADERS=true", self.executable], log, BUILD_SECONDS, cwd=cmdstan).code:
                raise RuntimeError(f"CmdStan could not build {name}: see {log}.")
        info = json.loads(subprocess.check_output([cmdstan / "bin/stanc", "--info", source]))
        self.parameters = list(info["parameters"])
        self.version = subprocess.check_output([cmdstan / "bin/stanc", "--version"], text=True).split()[1]

    def run(self, arguments: str, stem: str, seconds: int, digits: int = 8) -> tuple[dict[str, np.ndarray], float]:
        """Run one method, whose output is left in `stem`.csv. Returns the rows written in time, and its CPU seconds."""
        output, log = self.folder / f"{stem}.csv", self.folder / f"{stem}.log"
        files = ["data", f"file={self.data}", "output", f"file={output}", f"sig_figs={digits}"]
        ended = run_limited([self.executable, *arguments.split(), *files], log, seconds, cwd=self.folder)
        if ended.code not in (0, -signal.SIGXCPU):
            raise RuntimeError(f"CmdStan failed: see {log}.")
        return self._read(output), ended.seconds

    def _read(self, path: Path) -> dict[str, np.ndarray]:
        """The parameters and the sampler's own columns, each as `(row, *shape)`."""
        with path.open() as file:
            lines = (line for line in file if line.endswith("\n") and not line.startswith("#"))
            header = next(lines, "").strip().split(",")
            columns: dict[str, list[int]] = {}
            for position, label in enumerate(header):
                if (name := label.split(".")[0]) in self.parameters or name.endswith("__"):
                    columns.setdefault(name, []).append(position)
            width = sum(map(len, columns.values()))  # these columns come first
            rows = np.array([np.array(line.split(",", width)[:width], dtype=float) for line in lines])
        result = {}
        for name, positions in columns.items():
            shape = [int(size) for size in header[positions[-1]].split(".")[1:]]
            result[name] = rows.reshape(len(rows), width)[:, positions].reshape((len(rows), *shape), order="F")
        return result
