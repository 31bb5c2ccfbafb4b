"""The model that grades answers by `criteria` and `expected_output`: its settings, its prompt and its client."""
