import json
from pathlib import Path

import pytest

CLEAN = "client,score,bid\nAda,4,2.4\nBo,8,5\nCy,3,3\nDi,2,4\n"


@pytest.fixture
def auction(fpin):
    def price(text, *options, fails=False):
        Path("bids.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        shown = fpin(
            "auction", "bids.csv", "--winners", 2, "--format", "json", *options, fails=fails
        )
        return shown if fails else [row["payment"] for row in json.loads(shown)]

    return price


def test_json_lists_every_client_in_file_order(fpin):
    Path("bids.csv").write_text("client,score,bid\nz,1,1\na,1,1\n")
    assert json.loads(fpin("auction", "bids.csv", "--winners", 1, "--format", "json")) == [
        {"client": "z", "selected": False, "payment": 0},
        {"client": "a", "selected": True, "payment": 1},
    ]


def test_each_rule_and_option(auction):
    assert auction(CLEAN) == [2.5, 8, 0, 0]
    assert auction(CLEAN, "--pricing", "critical") == [4, 8, 0, 0]
    assert auction(CLEAN, "--pricing", "bid") == [2.4, 5, 0, 0]
    assert auction(CLEAN, "--max-bid", 6) == [2.5, 6, 0, 0]
    assert auction(CLEAN.replace("2.4", "1"), "--theta", 2) == [1.5, 8, 0, 0]
    assert auction(CLEAN.replace("2.4", "0"), "--pricing", "bid")[0] == 0.01


def test_a_noise_column_shrinks_a_noisier_winners_step(auction):
    assert auction("client,score,bid,noise\na,4,1,2\nb,8,5,1\nc,3,3,1\n")[0] == 1.125


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("2.4", '"2,4"'),
        CLEAN.replace("\n", "\n,,\n\n"),
        "Bids for March, round 3\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("client,score,bid", " Client , SCORE ,Bid "),
        CLEAN.replace("\n", ",\n"),
        CLEAN + "Total,17,14.4\n",
    ],
)
def test_a_file_as_spreadsheets_save_it_reads_like_a_clean_one(auction, text):
    assert auction(text) == [2.5, 8, 0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.4", "-1"), "line 2: bid is -1"),
        (CLEAN.replace("2.4", "cheap"), "line 2: bid is 'cheap'"),
        (CLEAN.replace("2.4", "nan"), "not a number"),
        (CLEAN.replace("2.4", "2,4"), "more cells than the header"),
        (CLEAN.replace(",", ";").replace("2.4", "1.234"), "decimals or thousands"),
        (CLEAN.replace("Bo", "ada"), "has bid already"),
        (CLEAN.replace("score", "points"), "no column 'score'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("client,score,bid\na,1,1\n", "exceeds the 1 clients"),
        ("client,score,bid\n", "holds no bids"),
        ("", "is empty"),
    ],
)
def test_a_bad_or_ambiguous_file_gets_a_message_that_names_the_cause(auction, text, message):
    assert message in auction(text, fails=True)


def test_names_stay_text(fpin):
    Path("bids.csv").write_text("client,score,bid\n=1+1,1,1\n\x1b[2J,1,2\n")
    assert "\n'=1+1,True," in fpin("auction", "bids.csv", "--winners", 1, "--format", "csv")
    assert "\x1b" not in fpin("auction", "bids.csv", "--winners", 1)


def test_a_client_may_be_called_total(auction):
    assert auction(CLEAN.replace("Di", "Total")) == [2.5, 8, 0, 0]
