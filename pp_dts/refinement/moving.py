"""Refined draws that go on learning, for an agent.

Each observation reweights them. Once half of them count, they are resampled, and moved by the
reference's kernels, which leave the true posterior unchanged. They stay in the independent runs
that refinement gave, so the runs' agreement still shows whether they can be trusted.
"""

import numpy as np

from pp_dts.inference.evidence import Rows
from pp_dts.inference.online.centre import WeightedCentre, effective_share
from pp_dts.inference.online.drawn import DrawnBelief
from pp_dts.inference.recursion import Evidence
from pp_dts.inference.rewards import ep
from pp_dts.model.history import Observations, join
from pp_dts.model.tracing import float64
from pp_dts.progress import ticker
from pp_dts.reference.anneal import Stage, TemperedSmc
from pp_dts.reference.choose import stand_ins
from pp_dts.reference.collapse import Collapsed, Completion, collapse
from pp_dts.reference.moves import State
from pp_dts.reference.tuning import Kernel
from pp_dts.refinement.refine import RUNS, SWARMS, Refined

PARTICLES = 128  # in each run, at most
WORN = 1 / 2  # the effective share at which the draws are moved
LOST = 1 / 16  # and the share from which moves could not spread them out again
MOVES = 4  # after resampling, and as many long ones at most
LEAST_ESS = 50  # of the centre's typical coordinate, by the runs' agreement


class Runs:
    """The particles of a refined posterior, and how many `moves` they have had since."""

    def __init__(self, refined: Refined, rng: np.random.Generator) -> None:
        step = max(1, len(refined._draws._runs.last[0].centre) // RUNS // PARTICLES)
        states = [state.take(slice(None, None, step)) for state in refined._draws._runs.last]
        noise, own, psi = (np.concatenate([each[i] for each in states], axis=1) for i in range(3))
        self.state = State(noise, own, psi, np.vstack([each.centre for each in states]), None)
        self.rng = rng
        self._mover = Kernel(rng)
        self.moves = 0
        self.precise = refined.precise

    def swarm(self, problem: Collapsed, powers: np.ndarray, own: np.ndarray) -> TemperedSmc:
        """The particles under another density, with these u."""
        stage = Stage(problem, np.arange(problem.own_size))
        say = ticker()
        report = lambda state: say(f"Moving the agent's draws: {state}")  # noqa: E731
        swarm = TemperedSmc((stage, powers), self.state.noise, own, self.rng, report, SWARMS * RUNS)
        # its step is kept, and its frame refitted
        swarm.kernel = self._mover
        self._mover.moves = 0
        return swarm

    def finish(self, swarm: TemperedSmc) -> None:
        """Resample a swarm, move it, and keep its particles."""
        swarm.reweight(swarm.stage, swarm.powers, equalise=True)
        swarm.move(MOVES)
        swarm.decorrelate(MOVES)
        self.state = swarm.state
        self.moves = self.moves + 1

    def agree(self) -> bool:
        """Whether the runs' means of the centre are close enough for choices to rest on them."""
        centres = self.state.centre.reshape(SWARMS * RUNS, -1, self.state.centre.shape[1])
        variance = centres.var((0, 1))
        between = centres.mean(1).var(0, ddof=1) / len(centres)
        varies = variance > 1e-24 * (centres**2).max((0, 1))
        return not varies.any() or bool(
            np.median(between[varies] / variance[varies]) < 1 / LEAST_ESS
        )


class MovingCentre(WeightedCentre):
    """Under Gaussian rewards the ledger is exact, so only the centre needs draws."""

    def __init__(self, refined: Refined, runs: Runs) -> None:
        super().__init__(refined._solution, runs.state.centre, np.zeros(len(runs.state.centre)))
        self._chain = refined.model.prior
        self._runs = runs
        self._moved_under = self._evidence

    def _follow(self, evidence: Evidence) -> None:
        super()._follow(evidence)
        if effective_share(self.log_weights) < WORN:
            self._move(evidence)

    @float64
    def _move(self, evidence: Evidence) -> None:
        """Temper from the evidence of the last move to the new, however sharp that is."""
        both = join(self._moved_under, evidence)
        dim = self._chain.dim

        def powers(time: float) -> np.ndarray:
            return np.repeat([1 - time, time, 0.0], [dim, dim, 2])

        problem = Collapsed(self._chain, *both, None, np.float64(0))
        swarm = self._runs.swarm(problem, powers(0), self._runs.state.own)
        swarm.temper(powers, effort=1)
        self._runs.finish(swarm)
        self.centres = swarm.state.centre
        self._moved_under = evidence
        self.worn = False
        self.log_weights = np.zeros(len(self.centres))
        self._weighed = evidence.log_likelihood(self.centres)


class MovingBelief(DrawnBelief):
    """Under other rewards, each draw holds the θ of every tried action too."""

    def __init__(self, refined: Refined, runs: Runs) -> None:
        self._model = refined.model
        self._data = refined._data
        self._sites = refined._sites
        self._runs = runs
        self._start = refined._solution.centre_prior
        theta = self._completed(refined._draws._completion)
        super().__init__(refined.model, runs.state.centre, theta, runs.rng)

    def learn(self, context: np.ndarray, action: int, reward: float, weight: float) -> None:
        """Reweight the draws by one observation, and move them if they are worn."""
        self._data = join(self._data, Observations([context], [action], [reward], [weight]))
        super().learn(context, action, reward, weight)

    def _worn_to(self, share: float) -> None:
        self.stale |= not share >= LOST
        if LOST <= share < WORN:
            self._move()

    @float64
    def _move(self) -> None:
        """EP's sites choose the coordinates, as they did for refinement."""
        model = self._model
        data = self._data
        centres = self._runs.state.centre
        problem = model.reward, data, Rows.none(model.prior.dim), self._root, self._start
        self._sites = sites = ep.refit(*problem, ep.WARM_SWEEPS, self._sites)[0]
        collapsed, to = collapse(model, data, stand_ins(model, data, lambda: sites[:2]))
        own = self._runs.rng.standard_normal((collapsed.own_size, len(centres)))
        own[: to.seen.sum()] = to.own(
            np.array([self.theta[action] for action in to.tried]), centres
        )
        swarm = self._runs.swarm(collapsed, np.ones(model.prior.dim + 2), own)
        swarm.log_weights = self.log_weights.reshape(swarm.log_weights.shape)
        self._runs.finish(swarm)
        self.centres = self._runs.state.centre
        self.theta = self._completed(to)
        self.log_weights = np.zeros(len(centres))

    def _completed(self, to: Completion) -> dict[int, np.ndarray]:
        """Each tried action's θ, drawn for the particles as they now are."""
        _, own, _, centres, _ = self._runs.state
        noise = self._runs.rng.standard_normal((len(to.tried), *centres.shape))
        theta = to.theta(np.arange(len(to.tried)), centres, own.T, noise)
        return dict(zip(to.tried, theta, strict=True))
