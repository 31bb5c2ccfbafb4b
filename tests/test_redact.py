import pytest

from evald import redact
from evald.config.variables import register_environment_secrets

SECRET = 'p@ss/wo"rd 123'


@pytest.fixture(autouse=True)
def _register(_forget_secrets):
    redact.register([SECRET, "abc", None])


@pytest.mark.parametrize("spelling", [SECRET, 'p@ss/wo\\"rd 123', "p%40ss%2Fwo%22rd%20123", "p%40ss%2Fwo%22rd+123"])
def test_a_secret_is_hidden_also_where_it_is_escaped(spelling):
    assert redact.sanitize(f"a {spelling} abc") == "a [redacted] abc"


def test_a_text_is_cleaned_before_it_is_cut_so_that_no_half_of_a_secret_is_left():
    assert redact.one_line(f"key {SECRET} more", 12) == "key [redact…"
    assert "p@ss" not in redact.preview({"k": SECRET}, 14)


def test_keys_and_nested_values_are_made_storable():
    value = {"k\0": [{"deep": "\ud83d"}, float("nan")], SECRET: 1}

    assert redact.sanitize_value(value) == {"k\\u0000": [{"deep": "\\ud83d"}, "nan"], "[redacted]": 1}


def test_terminal_controls_are_spelled_out():
    assert redact.printable("a\x1b[2Jb\rc\r\nd\u202e") == "a\\u001b[2Jb\\u000dc\nd\\u202e"


def test_streamed_text_is_held_back_while_it_may_become_a_secret():
    assert redact.split_before_secret("the key is p@ss/") == ("the key is ", "p@ss/")
    assert redact.split_before_secret(f"{SECRET}!") == ("[redacted]!", "")


@pytest.mark.parametrize("spelling", ['p@ss\\/wo\\"rd 123', "p%40ss/wo%22rd%20123"])
def test_a_secret_is_hidden_however_its_slashes_are_written(spelling):
    assert redact.sanitize(spelling) == "[redacted]"


def test_a_secret_that_comes_back_as_a_number_is_hidden():
    redact.register(["123456789"])

    assert redact.sanitize_value([123456789, 123456780]) == ["[redacted]", 123456780]


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        *((name, "hunter22", "[redacted]") for name in ("PGPASSWORD", "DB_PASS", "API_KEY_2", "GITHUB_PAT")),
        *((name, "ordinary", "ordinary") for name in ("MONKEY", "BYPASS", "MAX_TOKENS")),
        ("APP_DB", "postgresql://app:hunter22@db/app", "postgresql://[redacted]@db/app"),
    ],
)
def test_the_secrets_that_agents_and_hooks_inherit_are_hidden(monkeypatch, name, value, shown):
    monkeypatch.setenv(name, value)
    register_environment_secrets()

    assert redact.sanitize(value) == shown
