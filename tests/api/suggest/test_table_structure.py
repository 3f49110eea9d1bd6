import pytest

AMOUNTS = [10.5, 11.25, 9.75, 10.1, 950.5, 10.9, 11.4, 9.9]
TABLE = "day,shop,amount\n" + "".join(f"2024-01-0{i},a,{x}\n" for i, x in enumerate(AMOUNTS, 1))


@pytest.mark.parametrize(
    "preamble",
    [
        "Report,,\nSite:,North,\nYear:,2024,\n,,\n",
        "Details,,Values\n",
        pytest.param("# note\n" * 300, id="comments"),
        pytest.param("Account:,1\n" * 20 + "\n", id="key_value_pairs"),
    ],
)
def test_suggest_finds_header_below_preamble(draft, preamble):
    result = draft(preamble + TABLE)
    assert result.summary["input"]["header_row"] == preamble.count("\n") + 1
    assert result.count_flagged("amount") == 1


@pytest.mark.parametrize("template", ["{},?\n", "{}\t0\n", "{}   1\n"])
def test_suggest_names_columns_of_numeric_file(draft, template):
    result = draft(
        template.format(10.2) + "".join(template.format(x).replace("?", "1") for x in AMOUNTS)
    )
    assert result.spec["input"]["columns"] == ["column_1", "column_2"]
    assert result.summary["rows"]["input"] == 9


def test_suggest_excludes_subtotals(draft):
    result = draft("shop,x\na,5\nb,6\nNorth Total,11\nc,7\nd,8\nSouth Total,15\n")
    assert result.spec["input"]["total_pattern"] == "Total$"
    assert result.summary["rows"]["input"] == 4


def test_suggest_writes_input_flags_into_draft(draft):
    flags = ["--comment-prefix", "//", "--skip-rows", "3,4", "--footer-rows", "0", "--quote", "'"]
    result = draft("// note\n" + TABLE, *flags, "--types", "shop=text")
    assert result.spec["input"] == {
        "path": "../data.csv",
        "quote": "'",
        "footer_rows": 0,
        "comment_prefix": "//",
        "skip_rows": [3, 4],
        "types": {"shop": "text"},
    }
    assert result.summary["rows"]["input"] == 6
