"""Mutation testing for evals: damages a passing transcript, to see whether each of a case's checks notices."""
