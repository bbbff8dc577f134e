"""What several models use."""

import numpyro.distributions as dist


def flat(*shape, support=dist.constraints.real):
    return dist.ImproperUniform(support, (), shape)


def normals(*shape):
    return dist.Normal().expand(shape)


def runge_kutta_step(rates, y, h):
    k1 = rates(y)
    k2 = rates(y + h / 2 * k1)
    k3 = rates(y + h / 2 * k2)
    return y + h / 6 * (k1 + 2 * (k2 + k3) + rates(y + h * k3))
