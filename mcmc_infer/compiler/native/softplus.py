"""Sums of log(1 + exp(z)), as in logistic regressions and mixtures, with one logarithm for a thousand terms."""

import numpy as np

from mcmc_infer.compiler.graph import Node, Tape, ancestry
from mcmc_infer.compiler.program import Program
from mcmc_infer.compiler.traced import Traced

FEWEST_TERMS = 32
MOST_FACTORS = 1000  # of at most 2, whose product cannot overflow


def multiply_softplus(program: Program, results: list[Node]) -> Program:
    """The program with such sums as logs of products. A tiny sum keeps only its absolute accuracy this way.

    So a sum is rewritten only if it enters `results` by addition alone.
    """
    nonlinear = [operand for node in ancestry(results) if not _only_adds(node) for operand in node.operands]
    needing_digits = set(ancestry(nonlinear))

    def rule(tape: Tape, node: Node, operands: list[Node]) -> Node | None:
        if node in needing_digits or not node.is_sum or node.size > 1 or not (power := _small_power(operands[0])):
            return None
        factors = 1.0 + Traced(tape, power)
        products = factors.apply("products", (-(-power.size // MOST_FACTORS),), factors)
        return np.sum(np.log(products)).reshape(node.shape).node

    return program.rewritten(rule)


def _only_adds(node: Node) -> bool:
    additive = node.function in (np.add, np.subtract, np.negative, np.where)
    return additive or node.is_sum or node.operation in ("reshape", "join", "cast")


def _is_number(node: Node, number: float) -> bool:
    return node.constant and node.size == 1 and node.value.item() == number


def _small_power(node: Node) -> Node | None:
    """The exp(z) in many values of log(1 + exp(z)), if z is plainly not above 0."""
    if node.size < FEWEST_TERMS or node.function not in (np.log, np.log1p):
        return None
    (power,) = node.operands
    if node.function is np.log:
        if power.function is not np.add or not _is_number(power.operands[0], 1):
            return None
        power = power.operands[1]
    if power.function is not np.exp:
        return None
    (z,) = power.operands
    capped = z.function in (np.fmin, np.minimum) and _is_number(z.operands[1], 0)
    return power if capped or (z.function is np.negative and z.operands[0].function is np.absolute) else None
