import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import twingrad as tg

BARS_PER_EV_A3 = 1.6021765e6  # In LAMMPS's metal units.


@pytest.fixture
def lammps(tmp_path):
    """Runs the example on a model. Gives its first step, and its changes of energy."""
    if "TWINGRAD_LAMMPS" not in os.environ:
        pytest.skip("the example lammps_md was not built")

    def run(model, *flags):
        first = tmp_path / "first.safetensors"
        line = [os.environ["TWINGRAD_LAMMPS"], "--model", model, "--first", first, *flags]
        alone = {
            "OMPI_MCA_ess_singleton_isolated": "1",
            "OMPI_MCA_btl": "self",
            "OMPI_MCA_pml": "ob1",
        }
        out = subprocess.check_output(line, env=os.environ | alone, text=True)
        state = {}
        for name in "positions", "forces", "cell", "energy", "kinetic_energy", "pressure":
            words = ["eval", name, "--in", first, "--out", f"{name}={tmp_path / 'x.npy'}"]
            assert tg._core.run_command([os.fsencode(word) for word in words]) == 0
            state[name] = np.load(tmp_path / "x.npy")
        volume = np.linalg.det(state["cell"])
        state["stress_volume"] = state["pressure"] * volume / BARS_PER_EV_A3
        exchanged, drift = map(float, re.findall(r"largest change .*: (.*)", out))
        return state, exchanged, drift

    return run


@pytest.fixture
def neighbours():
    """All the pairs within a cutoff, both ways round, by trying each image."""

    def find(positions, cell, cutoff):
        images = np.stack(np.meshgrid(*[np.arange(-2, 3)] * 3), -1).reshape(-1, 3) @ cell
        edges, shifts = [], []
        for shift in images:
            r = np.linalg.norm(positions[None] + shift - positions[:, None], axis=-1)
            edges.append(np.argwhere((r > 0) & (r < cutoff)))
            shifts += [shift] * len(edges[-1])
        return np.concatenate(edges).T, np.array(shifts)

    return find


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Runs the Python blocks of a page of the manual, and gives their variables."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        page = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
        variables = {"__name__": "page"}
        exec("".join(re.findall(r"(?s)```python\n(.*?)```", page)), variables)
        return variables

    return run
