"""The posterior that a fast method or "auto" returns for several groups."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.recursion import Conditional, Evidence
from pp_dts.model.axes import Float
from pp_dts.model.by_group import UNTRIED, ByGroup
from pp_dts.model.draws import chosen
from pp_dts.model.inputs import whole_number
from pp_dts.model.model import Model

if TYPE_CHECKING:
    import xarray as xr

CHAINS = "exact", "identity", "draws", "particles", "moments"  # each stands in for the one before


class GroupedPosterior(ByGroup, Posterior):
    """A `Posterior` of several groups.

    Its `diagnostics` are the worst of any group, and its `method` is that of the group which had to
    go furthest.
    """

    def __init__(self, model: Model, parts: dict[int, Posterior]) -> None:
        super().__init__(model, parts)
        methods = (part.method for part in parts.values())
        self.method = max(methods, key=lambda own: (own.refine, CHAINS.index(own.chain)))
        self._doubts = {words: words for words in self._named(lambda part: part.doubts)}

    def sample(self, draws: int = 1000, seed: int = 0, actions: Any = None) -> "xr.Dataset":
        """As for one group, but `centre` and `psi` have an axis for the groups of the `actions`."""
        draws = whole_number(draws, "draws")
        positions = chosen(self.model, actions)
        return self._joined(
            (1, draws), seed, positions, lambda part, at, own: part.sample(draws, own, at)
        )

    @functools.cached_property
    def log_evidence(self) -> float | None:
        """The sum of the groups'."""
        terms = [part.log_evidence for part in self._parts.values()]
        return None if None in terms else float(sum(terms) - self._parts[UNTRIED].log_evidence)

    def evidence(self, level: int) -> Evidence:
        raise InputError("Each group has its own chain. Use posterior.group(label).evidence.")

    def conditional(self, level: int) -> Conditional:
        raise InputError("Each group has its own chain. Use posterior.group(label).conditional.")

    def action_evidence(self, action: Any) -> Evidence:
        return self._ask(Posterior.action_evidence, action)

    def action_conditional(self, action: Any) -> Conditional:
        return self._ask(Posterior.action_conditional, action)

    def covariance_terms(self, action: Any) -> Float[np.ndarray, "L+1 d d"]:
        return self._ask(Posterior.covariance_terms, action)

    def _ask(self, question: Any, action: Any) -> Any:
        ((part, _, (place,)),) = self._split(chosen(self.model, [action]))
        return question(part, place)

    def _is_close(self, other: Posterior) -> bool:
        theirs = other._parts if isinstance(other, GroupedPosterior) else {}
        return (
            (self.model.actions, self.model.groups) == (other.model.actions, other.model.groups)
            and self._parts.keys() == theirs.keys()
            and all(part._is_close(theirs[group]) for group, part in self._parts.items())
        )
