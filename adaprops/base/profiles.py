"""How hard a run tries."""

from dataclasses import dataclass, replace

from adaprops.base.errors import unknown


@dataclass(frozen=True)
class Profile:
    name: str
    problems: int  # examples for a check that makes long runs on an objective
    examples: int  # examples for a check that takes a few steps on given gradients
    max_dim: int
    steps: int  # the horizon that every long run reaches
    budget: int  # the horizon for a run that is still undecided; `steps` times a power of two
    shrinks: int  # smaller cases tried after a failure
    late_steps: int = 0  # the horizon of the runs that look for late faults, if there are any

    @property
    def horizons(self) -> list[int]:
        """From `steps` to `budget`, by doubling."""
        return [self.steps << k for k in range((self.budget // self.steps).bit_length())]

    @property
    def exhaustive(self) -> bool:
        """Whether it runs the long trials on every sample, and those that compile."""
        return self.examples > 100

    @property
    def covers_pairs(self) -> bool:
        """Whether scenarios cover the pairs among options, dtypes, shapes and events."""
        return self.name != "quick"

    @property
    def long_steps(self) -> int:
        return 2 * self.steps

    @property
    def slow_steps(self) -> int:
        """The horizon of a run on a stretched problem."""
        return 3 * self.steps // 2

    def without_extension(self) -> Profile:
        """Return the profile with undecided runs ending at `long_steps`."""
        return replace(self, budget=self.long_steps)


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("quick", problems=4, examples=8, max_dim=8, steps=512, budget=16384, shrinks=6),
        Profile(
            "default",
            problems=10,
            examples=24,
            max_dim=12,
            steps=1024,
            budget=16384,
            shrinks=24,
            late_steps=16384,
        ),
        Profile(
            "thorough",
            problems=40,
            examples=200,
            max_dim=64,
            steps=4096,
            budget=65536,
            shrinks=99,
            late_steps=65536,
        ),
    )
}


def profile_named(name: str) -> Profile:
    if name not in PROFILES:
        raise unknown("profile", name, PROFILES)
    return PROFILES[name]
