"""The models of one benchmark, by role and by name."""

from collections.abc import Mapping, Sequence
from typing import Any

from selfevolve.core.errors import InputError, unknown
from selfevolve.models import weights
from selfevolve.models.adapters import AdapterByModel, spec_of
from selfevolve.models.connect import Role, connect, has_fixed_temperature, missing_key, route
from selfevolve.models.embedder import local_embedder
from selfevolve.models.prices import Terms, listed_embedding_price, listed_price, unpriced
from selfevolve.models.spec import FREE, ModelSpec, Price

ROLES: tuple[Role, ...] = ("task", "proposer", "judge")
_ROOM_TO_WRITE = 512  # tokens; a task may need only a few


class Roster:
    """`specs` holds the roles, and any other model that a candidate may name.

    `unlisted` is the price of a model that has none, where dollars are not capped.
    """

    def __init__(
        self,
        specs: Mapping[str, ModelSpec],
        prices: Mapping[str, Price],
        concurrency: int,
        unlisted: Price | None = None,
    ) -> None:
        if "task" not in specs:
            raise InputError("No task model is named. Set `models.task` in the config, or pass `task_model=`.")
        self.task_name = specs["task"].model
        self.adapter = AdapterByModel()
        self._specs = {self.task_name: specs["task"]} | {name: specs[name] for name in specs if name not in ROLES}
        # A stand-in keeps the task model's connection, but not the sampling settings that suit the task.
        room = specs["task"].max_tokens and max(specs["task"].max_tokens, _ROOM_TO_WRITE)
        stand_in = specs["task"].model_copy(update={"temperature": None, "max_tokens": room})
        self.roles = {role: connect(specs.get(role, stand_in), role) for role in ROLES}
        self.prices, self.unlisted = prices, unlisted
        self._endpoint_prices = {(spec.model, spec.api_base): spec.price for spec in specs.values() if spec.price}
        self._concurrency = concurrency
        self._task_lms: dict[tuple[str, float | None], Any] = {}

    @property
    def names(self) -> list[str]:
        """What a candidate's `model` component may be."""
        return list(self._specs)

    @property
    def lms(self) -> list[Any]:
        return [*map(self.task_lm, self._specs), *self.roles.values()]

    def task_lm(self, name: str, temperature: float | None = None) -> Any:
        if name not in self._specs:
            raise unknown("model", name, self._specs)
        if (name, temperature) not in self._task_lms:
            keeps_its_own = temperature is None or has_fixed_temperature(self._specs[name].model)
            changes = {} if keeps_its_own else {"temperature": temperature}
            self._task_lms[name, temperature] = connect(self._specs[name].model_copy(update=changes))
        return self._task_lms[name, temperature]

    def price(self, lm: Any, input_tokens: int = 0, terms: Terms | None = None) -> Price | None:
        spec = spec_of(lm)
        own = spec and (spec.price or (FREE if spec.is_local else None))
        if (
            given := own
            or self._endpoint_prices.get((lm.model, lm.kwargs.get("api_base")))
            or self.prices.get(lm.model)
        ):
            return given
        _, provider, model = route(lm)
        terms = terms or Terms(lm.kwargs.get("service_tier"))
        return listed_price(provider, model, input_tokens, terms) or self.unlisted

    def embedding_price(self, spec: ModelSpec) -> Price | None:
        provider, _, name = spec.model.rpartition("/")
        given = FREE if spec.is_local else spec.price or self.prices.get(spec.model)
        return given or listed_embedding_price(provider or "openai", name) or self.unlisted

    def concurrency(self, lm: Any) -> int:
        spec = spec_of(lm)
        if spec is not None and spec.is_local:
            return 1  # One at a time, and so in the order submitted, which keeps a candidate's prefix in the cache.
        return (spec.concurrency if spec else None) or self._concurrency

    def problems(self, lms: Sequence[Any], embedders: Sequence[ModelSpec] = ()) -> list[str]:
        """What must be mended before these models can be called."""
        keyless = [missing_key(lm, spec_of(lm)) for lm in lms]
        keyless += [missing_key(connect(spec), spec) for spec in embedders if not spec.is_local]
        return [*self.unpriced(lms, embedders), *dict.fromkeys(filter(None, keyless))]

    def unpriced(self, lms: Sequence[Any], embedders: Sequence[ModelSpec] = ()) -> list[str]:
        """A message for each of these models that has no price."""
        models = [lm.model for lm in lms if self.price(lm) is None]
        models += [spec.model for spec in embedders if self.embedding_price(spec) is None]
        return [unpriced(model) for model in dict.fromkeys(models)]

    @staticmethod
    def downloads(lms: Sequence[Any], embedders: Sequence[ModelSpec] = ()) -> list[str]:
        """The local models among these that are not yet on this machine."""
        sources = dict.fromkeys(lm.engine.source for lm in lms if (spec := spec_of(lm)) and spec.is_local)
        sources |= dict.fromkeys(local_embedder(spec.model).weights for spec in embedders if spec.is_local)
        return [source for source in sources if not weights.stored_at(source).exists()]
