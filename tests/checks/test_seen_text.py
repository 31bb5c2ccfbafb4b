import pytest

from evald.records.transcript import Transcript
from tests.support.checks import verdict_of


@pytest.mark.parametrize(
    ("rules", "output", "passed"),
    [
        *(({"not_contains": "x"}, blank, False) for blank in ("\u2800", "\u3164 ", "\0")),
        ({"not_matches": "\u26a0\ufe0f"}, "Careful \u26a0", False),
        ({"not_contains": "\u26a0\ufe0f"}, "Careful \u26a0", False),
        ({"equals": "a\nb"}, "a\r\nb", True),
    ],
)
def test_a_text_is_what_a_reader_sees(rules, output, passed):
    assert verdict_of({"output": rules}, Transcript(output)).passed is passed
