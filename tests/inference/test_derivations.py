"""The formulas that the two derivations in docs/explanation print, against the package."""

import copy

import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy import special, stats

import pp_dts as dts
from pp_dts.inference.chain import particles, shared
from pp_dts.inference.chain.linear import LinearChain, condition
from pp_dts.inference.evidence import Sites
from pp_dts.inference.recursion import Evidence, cross
from pp_dts.inference.rewards import ep, tilted
from pp_dts.model.history import Observations
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.tracing import float64

EYE = np.eye(2)
SIGMA = np.array([[[0.3, 0.1], [0.1, 0.2]], [[0.4, -0.1], [-0.1, 0.2]], [[0.5, 0.2], [0.2, 0.9]]])
W = np.array([[[1.0, 0.6], [0.0, 0.8]], [[0.8, -0.5], [0.5, 0.8]]])
PRIOR = dts.DiffusionPrior(list(W), list(SIGMA))
ON_CENTRE = Evidence(np.array([[0.9, 0.3], [0.0, 0.6]]), np.array([0.8, -0.4]))

# These lines miss the prior's links, so that the weights vary. Any twisting functions must do.
SLOPES, OFFSETS = 0.9 * W + 0.05, np.array([[0.1, -0.2], [0.2, 0.1]])
RESIDUALS = np.array([np.diag([0.1, 0.2]), np.diag([0.3, 0.1])])
ROOTS = np.linalg.cholesky([SIGMA[1] + RESIDUALS[1], SIGMA[2]])
CHAIN = LinearChain(SLOPES, OFFSETS, ROOTS, np.sqrt(RESIDUALS[0]))


def quadratic(G, B, v):
    return -np.einsum("nd,de,ne->n", v, G, v) / 2 + v @ B


def crossed(G, B, noise):
    return inv(EYE + G @ noise) @ G, inv(EYE + G @ noise) @ B


def test_each_form_of_step_3_is_the_packages():
    G, B, P = ON_CENTRE.precision, ON_CENTRE.information, inv(SIGMA[0])
    C, weakened = inv(P + G), inv(inv(G) + SIGMA[0])
    ours = cross(ON_CENTRE, np.linalg.cholesky(SIGMA[0])).evidence
    forms = (P - P @ C @ P, P @ C @ B), crossed(G, B, SIGMA[0]), (weakened, weakened @ inv(G) @ B)
    for precision, information in forms:
        assert_allclose(ours.precision, precision, atol=1e-10)
        assert_allclose(ours.information, information, atol=1e-10)


@pytest.mark.parametrize("weight", [1.0, 3.0, 0.4])
def test_a_site_is_the_matched_gaussian_over_the_cavity(weight):
    tau, nu = np.array([0.2, 0.1]), np.array([0.5, -0.7])
    mu, v, y = np.array([0.4, -1.0]), np.array([1.5, 0.6]), np.array([1.0, 0.0])
    copies, alpha = max(weight, 1.0), 0.7

    cavity_v = 1 / (1 / v - tau / copies)
    cavity_mu = cavity_v * (mu / v - nu / copies)
    s = np.linspace(-15, 15, 1501)[:, None]
    likelihood = special.expit((2 * y - 1) * s) ** (weight / copies)
    density = likelihood * stats.norm.pdf(s, cavity_mu, cavity_v**0.5)
    tilted_mu = (density * s).sum(0) / density.sum(0)
    tilted_v = (density * (s - tilted_mu) ** 2).sum(0) / density.sum(0)
    new_tau = copies * (1 / tilted_v - 1 / cavity_v)
    new_nu = copies * (tilted_mu / tilted_v - cavity_mu / cavity_v)

    old = Sites(tau**0.5, nu / tau**0.5, mu)
    data = Observations(np.ones((2, 1)), np.arange(2), y, np.full(2, weight))
    cavity = ep.Sweep(old, mu, v).tilted(data)
    assert_allclose([cavity.mean, cavity.variance], [cavity_mu, cavity_v], atol=1e-10)
    new = tilted.site(likelihood_of(dts.Bernoulli()), cavity).raised(np.full(2, copies))
    scales, targets, _ = ep._blend(old, new, alpha)
    assert_allclose(scales**2, (1 - alpha) * tau + alpha * new_tau, atol=1e-5)
    assert_allclose(scales * targets, (1 - alpha) * nu + alpha * new_nu, atol=1e-5)


def test_the_linear_chains_evidence_crosses_each_residual():
    ours = condition(CHAIN, ON_CENTRE).evidence
    G, B = ON_CENTRE.precision, ON_CENTRE.information
    for k, noise in enumerate([RESIDUALS[0], SIGMA[1] + RESIDUALS[1]]):
        G, B = crossed(G, B, noise)
        G, B = SLOPES[k].T @ G @ SLOPES[k], SLOPES[k].T @ (B - G @ OFFSETS[k])
        assert_allclose(ours.precision[k], G, atol=1e-10)
        assert_allclose(ours.information[k], B, atol=1e-10)


def test_the_incremental_weights_multiply_to_the_posterior_over_the_proposal():
    found = float64(particles.twist)(0, PRIOR, CHAIN, ON_CENTRE, 32, moves=0)
    assert np.ptp(found.log_weights) > 0.1 and len(np.unique(found.psi)) == found.psi.size

    guides = particles.guide(PRIOR, CHAIN, ON_CENTRE).evidence
    G = [ON_CENTRE.precision, *guides.precision]
    B = [ON_CENTRE.information, *guides.information]
    m, log_w, log_ratio = np.zeros((32, 2)), 0, ON_CENTRE.log_likelihood(found.centres)
    for level in (2, 1):
        psi, P = found.psi[:, level - 1], inv(SIGMA[level])
        C = inv(P + G[level])
        log_ratio += stats.multivariate_normal.logpdf(psi - m, cov=SIGMA[level])
        log_ratio -= stats.multivariate_normal.logpdf(psi - (m @ P + B[level]) @ C, cov=C)
        m = psi @ W[level - 1].T
        below = crossed(G[1], B[1], SIGMA[1]) if level == 2 else (G[0], B[0])
        log_w += quadratic(*below, m) - quadratic(G[level], B[level], psi)

    assert np.ptp(found.log_weights - log_w) < 1e-10
    assert np.ptp(found.log_weights - log_ratio) < 1e-10
    assert_allclose(found.log_mean, np.log(np.exp(log_ratio).mean()), atol=1e-10)


def test_a_shared_draw_is_weighed_by_the_likelihood_of_its_centre(monkeypatch):
    centres = np.random.default_rng(0).normal(size=(500, 2))
    monkeypatch.setattr(shared, "shared_draws", lambda _: (np.zeros((500, 2, 2)), centres))
    found = shared.weigh_shared(copy.copy(PRIOR), ON_CENTRE, enough=25.0)

    constant = -ON_CENTRE.targets @ ON_CENTRE.targets / 2  # which the square-root form keeps
    w = np.exp(quadratic(ON_CENTRE.precision, ON_CENTRE.information, centres) + constant)
    assert_allclose(found.weights @ found.centres, w @ centres / w.sum(), atol=1e-10)
    assert_allclose(found.ess(), w.sum() ** 2 / (w**2).sum(), rtol=1e-10)
    assert_allclose(found.log_mean, np.log(w.mean()), atol=1e-10)
