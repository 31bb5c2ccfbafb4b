"""What one triage may spend."""

from dataclasses import dataclass


@dataclass(slots=True, kw_only=True)
class TriageBudget:
    """The limits on one triage's calls to the agent and the judge, and how many it has made."""

    trials_per_case: int = 30
    trials: int = 300
    # How often a stored answer may be judged again. The judging of a fresh trial comes with the trial.
    judgings: int = 600
    trials_used: int = 0
    judgings_used: int = 0

    def take_trial(self) -> bool:
        """Count one fresh trial, or return False if none is left."""
        if self.trials_used >= self.trials:
            return False
        self.trials_used += 1
        return True

    def take_judging(self) -> bool:
        """Count one judging of a stored answer, or return False if none is left."""
        if self.judgings_used >= self.judgings:
            return False
        self.judgings_used += 1
        return True

    def in_words(self) -> str:
        """The limits, as part of a sentence."""
        return (
            f"at most {self.trials} fresh trials ({self.trials_per_case} for one case) "
            f"and {self.judgings} judgings of stored answers"
        )
