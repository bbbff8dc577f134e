"""Stan programs, built and run through the CmdStan installation at $CMDSTAN."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.field.processes import run_limited
from benchmarks.field.sources import data_json, stan_program

BUILD_SECONDS = 600


def build(folder: Path, source: str, data: bytes, flags: str = "") -> None:
    """Leave the executable, its data and the CPU seconds of its build in `folder`, unless they are there."""
    executable, program, log = folder.resolve() / "program", folder / "program.stan", folder / "build.log"
    if executable.exists() and program.read_text() == source:
        return
    folder.mkdir(parents=True, exist_ok=True)
    executable.unlink(missing_ok=True)
    program.write_text(source)
    (folder / "data.json").write_bytes(data)
    command = ["make", "PRECOMPILED_HEADERS=true", f"STANCFLAGS={flags}", executable]
    ended = run_limited(command, log, BUILD_SECONDS, cwd=os.environ["CMDSTAN"])
    if ended.code:
        raise RuntimeError(f"CmdStan could not build {program}: see {log}.")
    (folder / "build.seconds").write_text(f"{ended.seconds:.2f}")


def unchanged(name: str, work: Path) -> "Program":
    """posteriordb's program, built in `work / name` on first need."""
    build(work / name, stan_program(name).read_text(), data_json(name))
    return Program(work / name)


class Program:
    """What `build` has left in a folder. Its runs return the parameters and, if asked, the transformed ones."""

    def __init__(self, folder: Path, transformed: bool = False) -> None:
        self.folder = folder.resolve()
        self.executable, self.data = self.folder / "program", self.folder / "data.json"
        stanc = Path(os.environ["CMDSTAN"], "bin/stanc")
        info = json.loads(subprocess.check_output([stanc, "--info", self.folder / "program.stan"]))
        self.parameters = [*info["parameters"], *(info["transformed parameters"] if transformed else [])]
        self.version = subprocess.check_output([stanc, "--version"], text=True).split()[1]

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
