"""What a run may still spend."""

from evald.config.suite import Budget


class BudgetTracker:
    """Counts a run's attempts and tokens against its suite's `budget`."""

    def __init__(self, budget: Budget | None, *, attempts: int = 0, tokens: int = 0) -> None:
        self._budget = budget or Budget()
        self._attempts = attempts
        self._tokens = tokens

    @property
    def exhausted(self) -> str | None:
        """Which limit has been reached, in words."""
        if self._budget.max_attempts is not None and self._attempts >= self._budget.max_attempts:
            return f"the budget of {self._budget.max_attempts} attempts is spent"
        if self._budget.max_tokens is not None and self._tokens >= self._budget.max_tokens:
            return f"the budget of {self._budget.max_tokens} tokens is spent"
        return None

    def take_attempt(self) -> bool:
        """Count one attempt, unless the budget is spent. Returns whether it may be made."""
        if self.exhausted:
            return False
        self._attempts += 1
        return True

    def add_tokens(self, tokens: int) -> None:
        """Count tokens that were used."""
        self._tokens += tokens
