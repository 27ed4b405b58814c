"""Liquid argon in OpenMM, with the forces of field.bfm. From the repository's root:

forge build examples/lennard_jones/field.bfm --lib --dim A=125 -o libfield.so
PYTHONPATH=python python3 examples/lennard_jones/argon.py libfield.so
"""

import sys

import numpy as np
import openmm
from openmm.unit import kilojoule_per_mole

import forge_openmm

MASS, SPACING, KELVIN, PICOSECONDS = 39.948, 0.365, 120.0, 0.002


def lattice(per_side: int) -> tuple[openmm.System, forge_openmm.Array]:
    """A periodic cube of atoms, with no force yet."""
    system = openmm.System()
    system.setDefaultPeriodicBoxVectors(*(per_side * SPACING * np.eye(3)))
    for _ in range(per_side**3):
        system.addParticle(MASS)
    return system, SPACING * np.array(list(np.ndindex(per_side, per_side, per_side)))


def total_energy(context: openmm.Context) -> float:
    state = context.getState(getEnergy=True)
    total = state.getPotentialEnergy() + state.getKineticEnergy()
    return float(total.value_in_unit(kilojoule_per_mole))


def main(library: str) -> None:
    system, positions = lattice(5)
    system.addForce(forge_openmm.force(forge_openmm.Function(library)))
    integrator = openmm.VerletIntegrator(PICOSECONDS)
    context = openmm.Context(system, integrator)
    context.setPositions(positions)
    context.setVelocitiesToTemperature(KELVIN, 1)
    for step in range(0, 1000, 200):
        print(f"step {step:4}: {total_energy(context):.3f} kJ/mol")
        integrator.step(200)


if __name__ == "__main__":
    main(*sys.argv[1:])
