"""Tries each rule of one case on its damage, with the grader that runs use."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from evald.analysis.audit.damage import Damage
from evald.analysis.audit.judge_budget import JudgeBudget, Share
from evald.analysis.audit.rule import READS_NOTHING, Rule, Specimen
from evald.analysis.audit.rules import rules_of
from evald.checks.base import Check
from evald.checks.custom import CustomChecks
from evald.errors import EvaldError, NoVerdict
from evald.records.audits import CheckAudit
from evald.records.trials import Verdict
from evald.redact import one_line
from evald.runner.grading import Grader
from evald.runner.resources import RunResources


@dataclass(slots=True)
class _Tally:
    """What one rule has made of its damage so far."""

    caught: list[str] = field(default_factory=list)
    survived: list[str] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)
    # What keeps its catching nothing from being a finding.
    doubt: str | None = None

    def add(self, damage: Damage, verdict: Verdict) -> None:
        description = one_line(damage.description)
        if verdict.passed:
            self.survived.append(description)
        elif damage.earns_credit and verdict.passed is False:
            self.caught.append(description)
        elif damage.earns_credit:
            self.undecided.append(description)
            self.doubt = self.doubt or f"it gave an error on {description}: {verdict.reason}"

    def findings(self, rule: Rule, label: str) -> CheckAudit:
        doubt = self.doubt or (None if self.survived else "there is nothing in the transcript to damage")
        can_fail = bool(self.caught) if self.caught or not doubt else None
        return CheckAudit(
            check=label,
            can_fail=can_fail,
            caught=self.caught,
            survived=self.survived,
            undecided=self.undecided,
            is_judged=bool(rule.check.judged_key),
            reason=one_line(doubt or "") if can_fail is None else None,
            advice=one_line(rule.advice) if can_fail is False else None,
        )


def _name_of(check: Check) -> str:
    return f"checks: {check.checks[0].label}" if isinstance(check, CustomChecks) else check.name


@dataclass(slots=True, kw_only=True)
class CaseAuditor:
    """Audits today's checks of one case, on one stored transcript."""

    grader: Grader
    resources: RunResources
    budget: JudgeBudget

    async def _verdict(self, rule: Rule, damage: Damage, index: int | None, share: Share | None) -> Verdict:
        grader = self.grader
        transcript = damage.transcript
        if damage.seconds is not None:
            grader = replace(grader, answer=replace(grader.answer, seconds=damage.seconds))
            transcript = replace(transcript, seconds=damage.seconds)
        if share:
            share.take()
        (verdict,) = await grader.verdicts([rule.check], transcript, index)
        if share:
            share.note(decided=verdict.passed is not None)
        return verdict

    async def _try(self, rule: Rule, whole: Damage, index: int | None, tally: _Tally, share: Share | None) -> None:
        verdict = await self._verdict(rule, whole, index, share)
        if not verdict.passed:
            outcome = "fails" if verdict.passed is False else "gives an error on"
            raise NoVerdict(f"it {outcome} the undamaged transcript: {verdict.reason}")
        for damage in rule.damage:
            tally.add(damage, await self._verdict(rule, damage, index, share))
        for damage in () if tally.caught else rule.last_resorts:
            tally.add(damage, await self._verdict(rule, damage, index, share))
            if tally.caught:
                return
        if rule.without_transcript and not tally.caught:
            verdict = await self._verdict(replace(rule, check=rule.without_transcript), whole, index, share)
            if verdict.passed:
                tally.survived.clear()
                raise NoVerdict(READS_NOTHING)

    def _open_judge(self) -> None:
        case = self.grader.case
        if case.name not in self.resources.suite.judges:
            self.resources.project.require(("judge",))
        self.grader.judge = self.resources.judge_for(case)

    async def _tally(self, rule: Rule, specimen: Specimen, index: int | None) -> _Tally:
        tally = _Tally(doubt=rule.why_not_auditable)
        if tally.doubt:
            return tally
        whole = Damage("none", specimen.transcript)
        try:
            if rule.check.judged_key:
                self._open_judge()
                damage = list(rule.damage)
                last_resorts = list(rule.last_resorts)
                rule = replace(rule, damage=damage, last_resorts=last_resorts)
                async with self.budget.reserve(1 + len(damage) + len(last_resorts)) as share:
                    await self._try(rule, whole, index, tally, share)
            else:
                await self._try(rule, whole, index, tally, None)
        except EvaldError as error:
            tally.doubt = str(error)
        return tally

    async def _audit(self, checks: Sequence[Check], specimen: Specimen, index: int | None) -> list[CheckAudit]:
        """The findings on the checks of the turn at that index, or with None on those of the whole conversation."""
        found = []
        context = self.grader.context_for(specimen.transcript, index)
        for check in checks:
            try:
                rules = await rules_of(check, specimen, context)
            except NoVerdict as error:
                rules = [Rule(label=_name_of(check), check=check, why_not_auditable=str(error))]
            for rule in rules:
                tally = await self._tally(rule, specimen, index)
                found.append(tally.findings(rule, _label(rule.label, index)))
        return found

    async def audit(self, specimen: Specimen) -> list[CheckAudit]:
        """The findings on each rule: those of the turns, and then the case's own."""
        case = self.grader.case
        turns = specimen.transcript.each_turn
        found = []
        for index, turn in enumerate(case.turns):
            if len(turns) >= len(case.turns):
                found += await self._audit(turn.checks, replace(specimen, transcript=turns[index]), index)
            else:
                reason = "the transcript was stored without its turns; run the case again"
                labels = [_label(_name_of(check), index) for check in turn.checks]
                found += [CheckAudit(check=label, can_fail=None, reason=reason) for label in labels]
        return found + await self._audit(case.checks, specimen, None)


def _label(label: str, index: int | None) -> str:
    return one_line(label if index is None else f"turn {index + 1}, {label}")
