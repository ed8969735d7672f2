"""The kinds of rotary position embedding, as the angle by which each pair turns per position."""

import math
from dataclasses import dataclass, replace

from llama_families import Family
from llama_settings import Settings

from scons_mlir import UserError

_TRAINED, _LONGEST = "original_max_position_embeddings", "max_position_embeddings"


@dataclass(frozen=True)
class Rope:
    frequencies: tuple[float, ...]
    #: Of the sines and cosines.
    scale: float = 1.0
    #: LongRoPE: all positions take other frequencies once a sequence has more than `switch` tokens.
    switch: int | None = None
    long_frequencies: tuple[float, ...] = ()
    #: The longest context that it is right for.
    limit: int | None = None

    def within(self, context: int) -> "Rope":
        if self.limit and context > self.limit:
            raise UserError(
                f"this checkpoint has rope_type = 'dynamic', which is covered only up to its "
                f"{_LONGEST}. Build with context={self.limit} or less."
            )
        is_reached = self.switch and context > self.switch
        return self if is_reached else Rope(self.frequencies, self.scale)


class RopeReader:
    """transformers 4 has the settings at the top and in rope_scaling; 5 in rope_parameters."""

    def __init__(self, settings: Settings, family: Family, *sections: str) -> None:
        self.settings, self.family, self.sections = settings, family, sections
        for section in sections:
            if not isinstance(settings.peek(section), dict | None):
                raise UserError(f"{section} in config.json must be an object or null")

    def read(self, head_size: int, theta_at_top: str) -> Rope:
        settings, shared = self.settings, "partial_rotary_factor"
        if self.family.turns_part:
            part = settings.number(*self._in(shared), shared, default=1.0)
        else:
            part = settings.choice([1.0], *self._in(shared), shared, default=1.0)
        settings.choice([False], *self._in("rope_interleaved"), "rope_interleaved", default=False)
        turned = int(head_size * part)
        if turned % 2 or not 0 < turned <= head_size:
            raise UserError(
                f"config.json makes RoPE turn {turned} of a head's {head_size} elements. "
                "That must be an even number of them."
            )
        theta = settings.number(*self._in("rope_theta"), theta_at_top)
        plain = tuple(theta ** (-i / turned) for i in range(0, turned, 2))
        kinds = ["default", "linear", "dynamic", "llama3", "yarn", "longrope"]
        aliases = self.family.rope_aliases
        names = dict.fromkeys([*kinds, *aliases])
        kind = settings.choice(names, *self._in("rope_type", "type"), default="default")
        match aliases.get(kind, kind):
            case "linear":
                return Rope(tuple(each / self._number("factor", 1.0) for each in plain))
            case "dynamic":  # it changes nothing up to there
                return Rope(plain, limit=settings.size(_LONGEST))
            case "llama3":
                return self._llama3(plain)
            case "yarn":
                return self._yarn(plain, theta)
            case "longrope":
                return self._longrope(plain)
        return Rope(plain)

    def _in(self, *keys: str) -> list[str]:
        return [f"{section}.{key}" for section in self.sections for key in keys]

    def _number(self, key: str, default: float) -> float:
        return self.settings.number(*self._in(key), default=default)

    def _optional(self, key: str) -> float | None:
        return self.settings.optional_number(*self._in(key))

    def _trained_length(self) -> int:
        """Unlike the other settings, it is taken from the top first."""
        if _TRAINED in self.settings.defaults:
            return self.settings.size(_TRAINED)
        return self.settings.size(_TRAINED, *self._in(_TRAINED), _LONGEST)

    def _stretch(self) -> float:
        return self._optional("factor") or self.settings.size(_LONGEST) / self._trained_length()

    def _llama3(self, plain: tuple[float, ...]) -> Rope:
        factor, length = self._number("factor", 1.0), self._trained_length()
        low, high = self._number("low_freq_factor", 1.0), self._number("high_freq_factor", 4.0)

        def scaled(frequency: float) -> float:
            turns = length * frequency / (2 * math.pi)
            kept = 0 if turns <= low else 1 if turns >= high else (turns - low) / (high - low)
            return kept * frequency + (1 - kept) * (frequency / factor)

        return Rope(tuple(map(scaled, plain)))

    def _yarn(self, plain: tuple[float, ...], theta: float) -> Rope:
        factor, length, pairs = self._stretch(), self._trained_length(), len(plain)
        if theta == 1:
            raise UserError("rope_theta in config.json cannot be 1 with YaRN")

        def pair_that_turns(times: float) -> float:
            return pairs * math.log(length / (2 * math.pi * times), theta)

        def gain(weight: float) -> float:
            return 1 + 0.1 * weight * math.log(max(factor, 1))

        first = pair_that_turns(self._optional("beta_fast") or 32)
        last = pair_that_turns(self._optional("beta_slow") or 1)
        if self.settings.flag(*self._in("truncate"), default=True):
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, 2 * pairs - 1)
        slowed = (min(max((n - first) / (last - first or 0.001), 0), 1) for n in range(pairs))
        frequencies = (f * (1 - s + s / factor) for f, s in zip(plain, slowed, strict=True))
        above, below = self._optional("mscale"), self._optional("mscale_all_dim")
        usual = gain(above) / gain(below) if above and below else gain(1)
        return Rope(tuple(frequencies), self._optional("attention_factor") or usual)

    def _longrope(self, plain: tuple[float, ...]) -> Rope:
        def divided(key: str) -> tuple[float, ...]:
            self.settings.length(len(plain), *self._in(key))
            return tuple(
                frequency / self.settings.number(*self._in(f"{key}.{n}"), default=None)
                for n, frequency in enumerate(plain)
            )

        length = self._trained_length()
        scale = self._optional("attention_factor") or math.sqrt(
            1 + math.log(max(self._stretch(), 1), max(length, 2))
        )
        rope, long = Rope(divided("short_factor"), scale), divided("long_factor")
        is_one = long == rope.frequencies
        return rope if is_one else replace(rope, switch=length, long_frequencies=long)
