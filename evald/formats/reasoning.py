"""Takes a model's reasoning out of its text, where the server left the two together."""

import re

from evald.formats.shapes import json_in

CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# Most open models' tags; Gemini's, Seed's and Bedrock's; Magistral's; Kimi's.
TAG = re.compile(r"(?i:</?(?:think|thinking|thought|seed:think|reasoning)>)|\[/?THINK\]|\u25c1/?think\u25b7")
SENTENCE_ENDS = (". ", "! ", "? ")
# OpenAI's open models name a channel instead.
FINAL_CHANNEL = "<|channel|>final<|message|>"
BEFORE_A_MENTION = (" ", '"', "'", "(", "\N{LEFT DOUBLE QUOTATION MARK}", "\N{LEFT SINGLE QUOTATION MARK}", "*", "/")


def without_code(text: str) -> str:
    """The text with its Markdown code blanked out. Everything else keeps its place."""
    return CODE.sub(lambda code: " " * len(code[0]), text)


def _is_mention(tag: re.Match[str], prose: str) -> bool:
    """Whether the tag is in code, or stands in a sentence as a word would."""
    if prose[tag.start()] == " ":
        return True
    if tag.string.endswith(SENTENCE_ENDS, 0, tag.start()):
        return False
    ends_its_line = tag.string.startswith(("\n", "\r"), tag.end())
    return tag.string.endswith(BEFORE_A_MENTION, 0, tag.start()) and not ends_its_line


def _blocks(text: str) -> list[tuple[int, int]]:
    """Where each block of reasoning starts and ends, with its tags."""
    prose = without_code(text)
    blocks: list[tuple[int, int]] = []
    # Where the open block starts, and where it ends if no likelier closing tag comes.
    start: int | None = None
    fallback_end: int | None = None
    answer_start = len(text) - len(text.lstrip())
    has_seen_opening = False
    for tag in TAG.finditer(text):
        is_real = tag.start() == answer_start or not _is_mention(tag, prose)
        if "/" not in tag[0]:
            has_seen_opening = True
            if is_real and start is None:
                start = tag.start()
        elif is_real and (start is not None or not (has_seen_opening or blocks)):
            # Some chat templates put the opening tag in the prompt, so the reply has the closing one alone.
            blocks.append((start or 0, tag.end()))
            start = None
            fallback_end = None
        elif start is not None:
            fallback_end = fallback_end or tag.end()
    if start is not None:
        blocks.append((start, fallback_end or len(text)))
    return blocks


def split_reasoning(text: str) -> tuple[str, str]:
    """The text that the user is meant to see, and the reasoning. A text without reasoning is returned as it is."""
    if text.startswith(("<|channel|>analysis", "<|start|>")) and FINAL_CHANNEL in text:
        thoughts, _, shown = text.partition(FINAL_CHANNEL)
        return shown.removesuffix("<|return|>"), thoughts
    blocks = _blocks(text) if TAG.search(text) and json_in(text) is None else []
    if not blocks:
        return text, ""
    shown_parts = []
    thought_parts = []
    position = 0
    for start, end in blocks:
        shown_parts.append(text[position:start])
        thought_parts.append(TAG.sub("", text[start:end]).strip())
        position = end
    shown_parts.append(text[position:])
    return "".join(shown_parts).strip(), "\n\n".join(filter(None, thought_parts))
