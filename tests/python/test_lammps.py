import numpy as np

import twingrad as tg

# A tilted box that is thinner than the cutoff, so that an atom meets images of itself.
SYSTEM = """
units metal
lattice fcc 5.3
region box prism 0 2 0 2 0 1 0.5 0 0
create_box 1 box
create_atoms 1 box
mass 1 40
displace_atoms all random 0.2 0.2 0.2 1 units box
timestep 0.002
"""


def test_lammps_gets_the_forces_and_the_virial(lammps, neighbours, tmp_path):
    inputs = ["x: float64[n, 3]", "species", "edges", "shifts"]
    code = "r = norm(x[edges[1]] + shifts - x[edges[0]], dim=1); sum((cutoff - r) ** 4) / 1000"
    model = tmp_path / "model.safetensors"
    tg.save_program(model, tg.Program(inputs, code, buffers={"cutoff": np.array(6.0)}))
    (tmp_path / "system").write_text(SYSTEM)
    first, exchanged, drift = lammps(model, "--system", tmp_path / "system", "--steps", "200")

    x = first["positions"]
    (source, target), shifts = neighbours(x, first["cell"], 6)
    d = x[target] + shifts - x[source]
    r = np.linalg.norm(d, axis=1, keepdims=True)
    push = 4 * (6 - r) ** 3 / 1000 * d / r
    forces = np.zeros_like(x)
    np.add.at(forces, target, 2 * push)
    np.testing.assert_allclose(first["energy"], np.sum((6 - r) ** 4) / 1000, rtol=1e-12)
    np.testing.assert_allclose(first["forces"], forces, atol=1e-12)
    virial = (d.T @ push)[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    np.testing.assert_allclose(first["stress_volume"], virial, atol=1e-9)
    assert drift < 1e-3 * exchanged
