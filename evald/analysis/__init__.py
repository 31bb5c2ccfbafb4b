"""Works on stored runs and on suites: compare, triage, suggest, and the warnings of validate."""
