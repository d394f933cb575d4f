"""Reading OFAC's files, and matching names against them."""

import csv
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.compliance.domain.sanctions import Entry
from counterfoil.features.compliance.infra import ofac
from counterfoil.features.compliance.infra.lists import Sanctions
from counterfoil.features.compliance.infra.names import NameIndex
from counterfoil.features.compliance.tasks import load_sanctions_list

NAMES = NameIndex(
    [
        Entry(1, "individual", "TEST", ["QUINTARO VELMONT, Ximena Katalin"], []),
        Entry(2, "individual", "TEST", ["AL-ZORVANI, Abdul Rahman"], []),
        Entry(3, "organisation", "TEST", ["BRINDLEMARK SHIPPING, S.A."], []),
        Entry(4, "individual", "TEST", ["BRAP, Dr. Viktor Anatolyevich"], []),
        Entry(5, "individual", "TEST", ["ABU KHARZOOM, Haji Tamir J."], []),
        Entry(6, "individual", "TEST", ["CO, Lumen"], []),
    ]
)
SDN = '7,"ZORVAN LTD",-0- ,"TEST"' + ",-0- " * 8 + "\r\n"


def find_matching_entries(names, name):
    return [match.entry for match in names.find_matches(name)]


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        ("velmont KATALIN quintaro ximena", [1]),
        ("Xíména Quintaró", [1]),
        ("Jimena Catalin Quintaro Velmont", [1]),
        ("Ximena Katalin Rosa Quintaro-Velmont", [1]),
        ("Ксимена Каталин Quintaro Velmont", [1]),
        ("Xi\u200bmena Quin\u00adtaro", [1]),
        ("Abdulrahman Alzorvani", [2]),
        ("Brindlemark Shipping Ltd.", [3]),
        ("Ximena K. Quintaro", [1]),
        ("Mrs Ximena Quintaro Jr", [1]),
        ("Ximena Quintaro \N{GRINNING FACE}", [1]),
        (":Ximena: :Quintaro:", [1]),
        ("Viktor Brap", [4]),
        ("Victor Brap", [4]),
        ("Viktor \N{CYRILLIC CAPITAL LETTER VE}ra\N{CYRILLIC SMALL LETTER ER}", [4]),
        ("Tamir Kharzoom", [5]),
        ("Tamir Jamal Abu Kharzoom", [5]),
        ("Lumen Co", [6]),
        ("Ximena Rosa Quintaro", [1]),
        ("Jimena Rosa Quintaro Velmont", [1]),
        ("Viktor Ivanovich Brap", [4]),
        ("Brindlemark Shipping International", [3]),
        ("Jimena Rosa Quintaro", []),
        ("Brindlemark Bakery", []),
        ("Haji Abu", []),
        ("X. Quintaro", []),
        ("Ximena", []),
        ("Ximena Katalin", []),
        ("Ximena Rosa Quintaro Smith", []),
        ("Northern Shipping", []),
        ("", []),
    ],
)
def test_name_variants_are_matched(name, entries):
    assert find_matching_entries(NAMES, name) == entries


@given(st.text())
def test_any_text_is_matched_to_itself_or_has_no_letters(text):
    names = NameIndex([Entry(1, "individual", "TEST", [f"ZORVANI, {text}"], [])])
    assert find_matching_entries(names, f"zorvani {text}") == [1]


def test_every_published_name_alias_and_address_is_found(public_data, direct):
    directory, sanctions = public_data / "ofac", direct.engine.get(Sanctions)
    sdn, alt, comments = (
        list(csv.reader((directory / f"{name}.csv").read_text().splitlines()))
        for name in ("sdn", "alt", "sdn_comments")
    )
    remarks = {row[0]: row[11] + dict(comments).get(row[0], "") for row in sdn}
    listed_names = [(row[0], row[1]) for row in sdn] + [(row[0], row[3]) for row in alt]
    listed_names += [
        (entry_number, name)
        for entry_number, text in remarks.items()
        for name in text.split("'")[1::2]
    ]
    addresses = re.findall(r"(?:XBT|ETH|USDT) (\w+)", remarks["33151"])
    assert (len(listed_names), len(addresses)) == (6 + 8 + 13, 25)
    assert "1B64QRxfaa35MVkf7sDjuGUYAP5izQt7Qi" in addresses

    assert direct.run(sanctions.find_entry_by_address(addresses[0])) is None
    direct.run(direct.engine.inject(load_sanctions_list)(ofac.read_sdn_list(directory)))

    for number, name in listed_names:
        reversed_name = " ".join(reversed(name.lower().replace("a", "á").split()))
        for matches in direct.run(sanctions.match_names([name, reversed_name]))[1]:
            assert int(number) in [match.entry for match in matches], name
    for address in addresses:
        assert direct.run(sanctions.find_entry_by_address(address)).number == 33151
        recased = direct.run(sanctions.find_entry_by_address(address.upper()))
        assert bool(recased) == address.startswith(("0x", "bc1"))
        assert direct.run(sanctions.find_entry_by_address(address[:-1])) is None


def test_false_positive_rate_is_below_one_percent_for_20_000_entries():
    """The list and the customers share their given names and surnames, but are other people."""
    rng = random.Random(1)

    def generate_word():
        syllables = range(rng.choice([2, 2, 3, 3, 4]))
        sounds = "bcdfghjklmnprstvz", "aeiou", ["", "", "n", "r", "l", "s"]
        return "".join(rng.choice(choices) for _ in syllables for choices in sounds)

    given_names, surnames = (
        [generate_word() for _ in range(1_000)],
        [generate_word() for _ in range(10_000)],
    )
    people = [(rng.choice(given_names), rng.choice(surnames)) for _ in range(21_000)]
    names = NameIndex(
        Entry(
            index,
            "individual",
            "TEST",
            [f"{surname}, {given_name} {rng.choice(given_names) * (index % 2)}"],
            [],
        )
        for index, (given_name, surname) in enumerate(people[1_000:])
    )

    assert sum(bool(names.find_matches(" ".join(person))) for person in people[:1_000]) < 10
    for index, person in enumerate(people[1_000:1_200]):
        assert index in find_matching_entries(names, " ".join(person))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("sdn.csv", "", "has no entries"),
        ("sdn.csv", SDN + '8,"CUT SHO', "sdn.csv, line 2"),
        ("sdn.csv", SDN + SDN, "is duplicated"),
        ("sdn.csv", "<html>Not found</html>", "expected 12 columns"),
        ("sdn.csv", "PK\x03\x04\x00", "not a CSV file"),
        ("alt.csv", '8,1,"aka","OTHER",-0- ', "sdn.csv has no entry 8"),
        ("alt.csv", None, "has no alt.csv"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, name, content, message):
    for file_name, text in {"sdn.csv": SDN + "\x1a", "alt.csv": "", "SDN_COMMENTS.CSV": ""}.items():
        (tmp_path / file_name).write_text(text)
    assert ofac.read_sdn_list(tmp_path) == [Entry(7, "organisation", "TEST", ["ZORVAN LTD"], [])]
    (tmp_path / name).unlink()
    if content is not None:
        (tmp_path / name).write_text(content)

    with pytest.raises(InvalidInputError, match=message):
        ofac.read_sdn_list(tmp_path)
