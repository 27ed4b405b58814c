"""The Lennard-Jones example against OpenMM's own force. Takes the forge binary's path."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import openmm
from argon import KELVIN, PICOSECONDS, lattice, total_energy

from forge_openmm import Array, Function, force

FORGE = sys.argv.pop(1)
FIELD = Path(__file__).parents[2] / "examples/lennard_jones/field.bfm"
SCRATCH = tempfile.TemporaryDirectory()
SUBSET = [int(index) for index in np.random.default_rng(1).permutation(125)[:40]]
SHIFTED = "4 * 0.996 * ((0.3405/r)^12 - (0.3405/r)^6 - (0.3405/0.85)^12 + (0.3405/0.85)^6)"


def build(model: Path, atoms: int) -> Function:
    library = Path(SCRATCH.name) / f"lib{model.stem}{atoms}.so"
    subprocess.run([FORGE, "build", model, "--lib", f"--dim=A={atoms}", "-o", library], check=True)
    return Function(library)


def native(particles: list[int] | None = None) -> openmm.Force:
    made = openmm.CustomNonbondedForce(SHIFTED)
    made.setNonbondedMethod(openmm.CustomNonbondedForce.CutoffPeriodic)
    made.setCutoffDistance(0.85)
    for _ in range(125):
        made.addParticle([])
    if particles:
        made.addInteractionGroup(particles, particles)
    return made


def start(*forces: openmm.Force, groups: int = -1) -> openmm.Context:
    """A shaken lattice, in a box that is no cube, and with some atoms outside it."""
    (system, positions), rng = lattice(5), np.random.default_rng(2)
    sides = np.array([1.85, 1.95, 2.05])
    for one in forces:
        system.addForce(one)
    integrator = openmm.VerletIntegrator(PICOSECONDS)
    integrator.setIntegrationForceGroups(groups)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))
    context.setPeriodicBoxVectors(*np.diag(sides))
    shaken = positions + rng.normal(0, 0.015, positions.shape)
    context.setPositions(shaken + sides * rng.integers(-2, 3, positions.shape))
    context.setVelocitiesToTemperature(KELVIN, 3)
    return context


def measure(context: openmm.Context) -> tuple[float, Array]:
    state = context.getState(getEnergy=True, getForces=True)
    units = openmm.unit.md_unit_system
    return (
        state.getPotentialEnergy().value_in_unit_system(units),
        state.getForces(asNumpy=True).value_in_unit_system(units),
    )


class LennardJones(unittest.TestCase):
    whole, part = build(FIELD, 125), build(FIELD, len(SUBSET))

    def assert_agree(self, ours: openmm.Context, theirs: openmm.Context) -> None:
        (energy, forces), (expected_energy, expected_forces) = measure(ours), measure(theirs)
        self.assertGreater(np.abs(expected_forces).max(), 10)
        self.assertAlmostEqual(energy, expected_energy, delta=1e-8)
        np.testing.assert_allclose(forces, expected_forces, rtol=0, atol=1e-8)

    def test_energy_and_forces_match_in_a_box(self) -> None:
        self.assert_agree(start(force(self.whole)), start(native()))

    def test_energy_and_forces_match_in_a_triclinic_box(self) -> None:
        contexts = start(force(self.whole)), start(native())
        for context in contexts:
            context.setPositions(lattice(5)[1])
            context.setPeriodicBoxVectors((1.85, 0, 0), (0.5, 1.95, 0), (-0.7, 0.6, 2.05))
        self.assert_agree(*contexts)

    def test_a_rebuilt_library_gives_its_new_values(self) -> None:
        model = Path(SCRATCH.name) / "rebuilt.bfm"
        for stiffness in (2, 200):
            model.write_text(f"export fn energy(x: real[A, 3]) {{ {stiffness} * sum(x^2) }}")
            self.assertEqual(build(model, 1).value([[1, 0, 0]]), stiffness)

    def test_energy_and_forces_match_on_a_subset(self) -> None:
        self.assert_agree(start(force(self.part, particles=SUBSET)), start(native(SUBSET)))

    def test_energy_is_conserved_over_1000_steps(self) -> None:
        ours, theirs = start(force(self.whole)), start(native())
        first, potential, drifts = total_energy(ours), measure(ours)[0], []
        for _ in range(20):
            ours.getIntegrator().step(50)
            drifts.append(abs(total_energy(ours) - first))
        self.assertGreater(abs(measure(ours)[0] - potential), 10)
        self.assertLess(max(drifts), 1e-3 * abs(first))
        theirs.getIntegrator().step(1000)
        self.assertAlmostEqual(total_energy(ours), total_energy(theirs), delta=1e-5)

    def test_force_groups_let_steps_ask_for_the_gradient_alone(self) -> None:
        energy = force(self.whole, compute="energy")
        energy.setForceGroup(1)
        ours, theirs = start(force(self.whole, compute="forces"), energy, groups=1), start(native())
        with mock.patch.object(Function, "_call", autospec=True, side_effect=Function._call) as spy:
            ours.getIntegrator().step(5)
        self.assertEqual({call.args[1] for call in spy.call_args_list}, {"gradient"})
        theirs.getIntegrator().step(5)
        self.assert_agree(ours, theirs)

    def test_a_force_survives_serialisation(self) -> None:
        xml = openmm.XmlSerializer.serialize(force(self.part, particles=SUBSET))
        self.assert_agree(start(openmm.XmlSerializer.deserialize(xml)), start(native(SUBSET)))

    def test_a_scalar_is_a_parameter_of_the_context(self) -> None:
        model = Path(SCRATCH.name) / "spring.bfm"
        model.write_text("export fn energy(x: real[A, 3], k: real(lower = 0)) { k * sum(x^2) }")
        context = start(force(build(model, 125), parameters={"k": 1.0}))
        before = measure(context)[0]
        context.setParameter("k", 3.0)
        self.assertAlmostEqual(measure(context)[0] / before, 3.0, places=12)
        context.setParameter("k", -1.0)
        self.assertRaisesRegex(Exception, "outside its bounds", measure, context)

    def test_what_does_not_fit_is_refused(self) -> None:
        self.assertRaisesRegex(
            Exception, r"was given \[\(125, 3\)", lambda: start(force(self.part))
        )
        wrong: list[dict[str, Any]] = [
            {"particles": SUBSET[1:]},
            {"particles": [0] * len(SUBSET)},
            {"parameters": {"k": 1.0}},
        ]
        for arguments in wrong:
            self.assertRaises(ValueError, force, self.part, **arguments)
        self.assertRaisesRegex(ValueError, "no `export fn f`", Function, self.part.path, "f")


if __name__ == "__main__":
    unittest.main()
