"""The axes of arrays, in jaxtyping's notation: `Float[Array, "n d"]` is n rows of d floats.

    d        features                   N        particles
    L        levels, level 1 first      m        draws, or other points
    K        actions, or those chosen   u        directions seen of all actions' effects
    n        observations               P        coordinates of a flattened position
    k        rows of evidence           *stack   leading axes over levels or actions, if any
    r        columns of a root of Σ_1   G        groups; `*group` is G if there are several
    q        coordinates in which actions differ, under a learned prior; `p` of what they share

Any other axis is a plain word, such as `chains`. `#m` is m or 1, `_` is any length, and a star
stands for any number of axes. A name is one length throughout a call, the fields of `self`
included. Of other arguments' fields, only d and L are shared. Only the tests check all this.

What a user passes is `Any` until it has been validated. Python evaluates an inner function's
annotations whenever the outer one runs, so one that JAX does not trace takes an alias from its
module.
"""

from typing import Annotated, Any, TypeAlias, TypeVar

import jaxtyping
from jaxtyping import Bool as Bool
from jaxtyping import Float as Float
from jaxtyping import Int as Int
from jaxtyping import Shaped as Shaped

T = TypeVar("T")

Array: TypeAlias = Any  # jaxtyping takes this for all that has a shape: NumPy's, JAX's or traced
Scalar: TypeAlias = Float[Array, ""] | float
Index: TypeAlias = Int[Array, ""] | int
Key: TypeAlias = jaxtyping.Key[Array, ""]
LatentDraws: TypeAlias = tuple[Float[Array, "m L d"], Float[Array, "m d"]]  # ψ and the centre
Resized: TypeAlias = Annotated[T, "whose d and L need not be those of the rest of the call"]
