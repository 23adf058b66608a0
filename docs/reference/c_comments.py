"""Print kimi.h with its plain comments marked for Doxygen, line for line."""

import re
import sys
from pathlib import Path

TEXT = r"(?:(?!\*/).)*"
HEADING = rf"/\* -{{4}} (?P<title>[^\n]*?) -+ \*/(?:\n\n/\*(?P<preface>{TEXT})\*/(?=\n\n))?"
COMMENT = re.compile(rf"{HEADING}|/\*(?P<text>{TEXT})\*/", re.DOTALL)


def mark(header: str) -> str:
    """A heading opens a group, which the next one or the end of the declarations closes."""
    close_group = ""

    def replace(comment: re.Match[str]) -> str:
        nonlocal close_group
        if title := comment["title"]:
            preface = f"\n *\n *{comment['preface']}" if comment["preface"] else " "
            opening = f"{close_group}/** @name {title}{preface}*/ /** @{{ */"
            close_group = "/** @} */ "
            return opening
        text = comment["text"]
        if comment.start() == 0:
            return f"/** @file\n *{text.rstrip()} */"
        if "NOLINT" in text:
            return close_group
        follows_code = header[: comment.start()].rpartition("\n")[2].strip()
        return f"/**<{text}*/" if follows_code else f"/**{text}*/"

    return COMMENT.sub(replace, header)


if __name__ == "__main__":
    sys.stdout.write(mark(Path(sys.argv[1]).read_text(encoding="utf-8")))
