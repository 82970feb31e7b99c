import sys
import unicodedata

from statesearch.output.text import name_list, printable

OVERRIDES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def test_only_what_could_drive_a_terminal_or_a_page_is_spelled_out():
    for letter in map(chr, range(min(sys.maxunicode, 0x20000))):
        kind = unicodedata.category(letter)
        if kind in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(letter) in OVERRIDES:
            assert printable(letter) == letter.encode("unicode_escape").decode()
        elif kind != "Cf" or letter in "\u200c\u200d\u200e\u200f\u00ad":
            assert printable(letter) == letter


def test_a_list_keeps_to_its_room_and_counts_the_rest():
    assert name_list(["a,b", "cc", "dd", "ee"], room=11) == '"a,b", cc and 2 more'
    assert (name_list(["long"], room=1), name_list([])) == ("long", "none")
