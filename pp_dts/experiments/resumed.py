"""An agent as a policy: every run starts from what it has learned."""

from jax import Array

from pp_dts.errors import InputError
from pp_dts.experiments.thompson import Thompson
from pp_dts.inference.online.cache import advance, start
from pp_dts.inference.online.learner import Belief
from pp_dts.inference.online.record import Record
from pp_dts.model.actions import Actions
from pp_dts.model.model import Model
from pp_dts.model.tracing import float64


class Resumed(Thompson):
    """Thompson sampling from a given belief."""

    belief: Belief

    def init(self, key: Array, rounds: int) -> Belief:
        """The same in each run."""
        return self.belief


@float64
def resume(record: Record, actions: Actions, rounds: int) -> Resumed:
    """For `rounds` more rounds among an environment's `actions`, which are matched by label."""
    own = record.model
    if set(own.actions) == set(actions):
        record = record.renumbered(Model(own.prior, own.reward, actions))
    elif actions != Actions(len(own.actions)):  # a count names none, and goes by position
        raise InputError(
            f"The agent has the actions {own.actions!r}, but the environment has {actions!r}. "
            "Use add_actions and remove_actions, or Environment(agent.model)."
        )
    belief = advance(start(record, rounds), record)[0].belief
    return Resumed(record.learner, None, len(actions), "agent", belief)
