"""Curves that only rise or only fall: a Gaussian over the splines' coefficients, cut to those that are in order.

Coefficients are ``root⁻ᵀ (solved + z)``, so that without the constraint z is standard normal. With it, z moves by
Hamiltonian dynamics, which are solved exactly and bounce off the walls (Pakman and Paninski 2014).
"""

import math

import numpy as np

from credtime.arrays import Array
from credtime.numerics.simd import kernel

_MOST_BOUNCES = 3_000


@kernel
def fill_curve(root: Array, solved: Array, z: Array, curve: Array) -> None:
    for j in range(len(z) - 1, -1, -1):
        value = solved[j] + z[j]
        for k in range(j + 1, len(z)):
            value -= root[k, j] * curve[k]
        curve[j] = value / root[j, j]


@kernel
def fill_whitened(root: Array, solved: Array, curve: Array, z: Array) -> None:
    """The inverse of `fill_curve`."""
    for j in range(len(z)):
        z[j] = -solved[j]
        for k in range(j, len(z)):
            z[j] += root[k, j] * curve[k]


@kernel
def is_monotone(root: Array, solved: Array, z: Array) -> bool:
    curve, rises, falls = np.empty(len(z)), 0, 0
    fill_curve(root, solved, z, curve)
    for j in range(1, len(z)):
        rises += curve[j] >= curve[j - 1]
        falls += curve[j] <= curve[j - 1]
    return max(rises, falls) == len(z) - 1


@kernel
def turn_over(root: Array, solved: Array, z: Array, level: float) -> None:
    """A Metropolis step between rising and falling, which reflects the curve about its mean."""
    curve, offered = np.empty(len(z)), np.empty(len(z))
    fill_curve(root, solved, z, curve)
    middle, gain = curve.sum() / len(z), 0.0
    for j in range(len(z)):
        curve[j] = 2 * middle - curve[j]
    fill_whitened(root, solved, curve, offered)
    for j in range(len(z)):
        gain += (z[j] ** 2 - offered[j] ** 2) / 2
    if math.log(level) < gain:
        for j in range(len(z)):
            z[j] = offered[j]


@kernel
def bounce(root: Array, solved: Array, z: Array, velocity: Array) -> None:
    """Move z for a quarter turn, in place. It stays where it is if the path has too many bounces."""
    size = len(z)
    walls, room = _walls(root, solved, z)
    position, speed, left = z.copy(), velocity.copy(), math.pi / 2
    for _ in range(_MOST_BOUNCES):
        wall, until = -1, left
        for i in range(size - 1):  # the height above a wall is room + along · cos t + across · sin t
            along = across = 0.0
            for j in range(size):
                along, across = along + walls[i, j] * position[j], across + walls[i, j] * speed[j]
            reach = math.sqrt(along * along + across * across)
            if reach > abs(room[i]):
                falls_through = max(math.atan2(across, along) + math.acos(-room[i] / reach), 0.0)
                if falls_through < until:
                    wall, until = i, falls_through
        cos, sin = math.cos(until), math.sin(until)
        for j in range(size):
            position[j], speed[j] = cos * position[j] + sin * speed[j], cos * speed[j] - sin * position[j]
        if wall < 0:
            if is_monotone(root, solved, position):
                for j in range(size):
                    z[j] = position[j]
            return
        into, left = 0.0, left - until
        for j in range(size):
            into += walls[wall, j] * speed[j]
        for j in range(size):
            speed[j] -= 2 * into * walls[wall, j]


@kernel
def _walls(root: Array, solved: Array, z: Array) -> tuple[Array, Array]:
    """Unit normals and offsets, such that walls @ z + room ≥ 0 keeps the curve's present direction."""
    size = len(z)
    curve, walls, room = np.empty(size), np.zeros((size - 1, size)), np.zeros(size - 1)
    fill_curve(root, solved, z, curve)
    direction = 1.0 if curve[-1] >= curve[0] else -1.0
    for i in range(size - 1):
        walls[i, i], walls[i, i + 1], length = -direction, direction, 0.0
        for j in range(i, size):
            for k in range(i, j):
                walls[i, j] -= root[j, k] * walls[i, k]
            walls[i, j] /= root[j, j]
            length += walls[i, j] ** 2
        for j in range(size):
            walls[i, j] /= math.sqrt(length)
            room[i] += walls[i, j] * solved[j]
    return walls, room
