"""What one triage may spend."""

from dataclasses import dataclass


@dataclass(slots=True, kw_only=True)
class TriageBudget:
    trials_per_case: int = 30
    trials: int = 300
    # How often a stored answer may be judged again. The judging of a fresh trial comes with the trial.
    judgings: int = 600
    trials_used: int = 0
    judgings_used: int = 0

    def take_trial(self) -> bool:
        granted = self.trials_used < self.trials
        self.trials_used += granted
        return granted

    def take_judging(self) -> bool:
        granted = self.judgings_used < self.judgings
        self.judgings_used += granted
        return granted

    def in_words(self) -> str:
        return (
            f"at most {self.trials} fresh trials ({self.trials_per_case} for one case) "
            f"and {self.judgings} judgings of stored answers"
        )
