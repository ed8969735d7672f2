"""Writes the tables for the tokenizer's NFC, as C++.

The `tokenizers` library normalises by Unicode 9, so later characters are left out. Unicode never
changes how a character that it has assigned is normalised, so every Python gives the same bytes.
"""

import unicodedata
from collections.abc import Iterator

from scons_mlir.job import Job

#: These hold each character from Unicode 4 to 9 that NFC affects, and no such later one.
_ADDED = """
350-35F 487 5A2-5C7 610-65F 7EB-7F3 816-82D 859-85B 8D4-8FF CBC 103A-108D 135D-135F 17DD 1939-193B
1A17-1A18 1A60-1A7C 1A7F 1AB0-1ABD 1B06-1B44 1B6B-1B73 1BAA-1BF3 1C37 1CD0-1CF9 1DC0-1DF5 1DFB-1DFF
20EB-20F0 2CEF-2CF1 2D7F 2DE0-2DFF A66F-A6F1 A806 A8C4 A8E0-A953 A9B3-A9C0 AAB0-AAC1 AAF6 ABED
FA2E-FA6D FA70-FAD9 FE24-FE2F 101FD 102E0 10376-1037A 10A0D-10A0F 10A38-10A3A 10A3F 10AE5-10AE6
11046 1107F-110BA 11100-11134 11173 111C0-111CA 11235-11236 112E9-112EA 1133C 1134B-1134D
11366-1136C 11370-11374 11442-11446 114BB-114C3 115BA-115C0 1163F 116B6-116B7 1172B 11C3F
16AF0-16AF4 16B30-16B36 1BC9E 1D242-1D244 1E000-1E006 1E008-1E018 1E01B-1E021 1E023-1E024
1E026-1E02A 1E8D0-1E8D6 1E944-1E94A
"""
_END = 0x30000  # later planes have no marks, and nothing that decomposes


def write_tables(job: Job) -> None:
    """Each is sorted rows of three numbers. See runtime/text/nfc.cpp."""
    tables: dict[str, list[tuple[int, ...]]] = {"Classes": [], "Splits": [], "Joins": []}
    for character in _characters():
        code = ord(character)
        if rank := unicodedata.combining(character):
            tables["Classes"].append((code, 0, rank))
        if _decomposes(character):
            parts = [int(part, 16) for part in unicodedata.decomposition(character).split()]
            tables["Splits"].append((code, *parts, 0)[:3])
            if unicodedata.is_normalized("NFC", character):
                tables["Joins"].append((*parts, code))
    with job.output.open("w", encoding="ascii") as file:
        for name, rows in tables.items():
            numbers = ",".join(str(number) for row in sorted(rows) for number in row)
            print(f'extern "C" const char32_t sconsMlirNfc{name}[] = {{{numbers}}};', file=file)
            print(f'extern "C" const int sconsMlirNfc{name}Count = {len(rows)};', file=file)


def _decomposes(character: str) -> bool:
    """Hangul syllables do so by arithmetic, and need no table."""
    is_syllable = "\uac00" <= character <= "\ud7a3"
    return not is_syllable and not unicodedata.is_normalized("NFD", character)


def _characters() -> Iterator[str]:
    spans = [[int(end, 16) for end in span.split("-")] for span in _ADDED.split()]
    added = {code for span in spans for code in range(span[0], span[-1] + 1)}
    for code in range(_END):
        if code in added or unicodedata.ucd_3_2_0.category(chr(code)) != "Cn":
            yield chr(code)
