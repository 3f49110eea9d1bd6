import pytest

from outlier_pipeline import Pipeline, SpecError

TABLE = """\
a,b,price,t,u,d,s,long,other,empty,unit price,hour,ok
1,0,1.1,2024-06-01 10:30,2024-06-01 12:00,2024-06-01,NA,9007199254740993,9007199254740992,,1,3,true
7,2,0.1,2024-06-02 23:00,2024-06-02 23:10,2024-06-02,Ab,9007199254740992,9007199254740992,,2,4,false
,4,,,,2024-05-31,,5,6,,3,5,
"""


def build_pipeline(when):
    rule = {"detector": "condition", "when": when, "action": "keep", "reason": "Test."}
    return Pipeline.from_dict({"rules": [rule]})


@pytest.fixture
def find_matching_rows(tmp_path):
    (tmp_path / "in.csv").write_text(TABLE)
    return lambda when: build_pipeline(when).check(tmp_path / "in.csv").audit["row"].to_list()


@pytest.mark.parametrize(
    ("when", "rows"),
    [
        ("a / 2 = 3.5", [2]),
        ("a / 3.0 > 2.3333333", [2]),
        ("a / b > 3", [2]),
        ("NOT a / b > 3", []),
        ("a / b IS NULL", [1, 3]),
        ("coalesce(a / b, 0) = 0", [1, 3]),
        ("3 * price = 3.3", [1]),
        ("price + 0.2 > 0.3", [1]),
        ("price * 1.0000000000001 > price", [1, 2]),
        ("a IN (1, 7.5)", [1]),
        ("a NOT BETWEEN -5 AND 5", [2]),
        ("long = 9007199254740993", [1]),
        ("long > 9007199254740992", [1]),
        ("long NOT IN (9007199254740993, -5)", [2, 3]),
        ("long = other", [2]),
        ("long < 99999999999999999999999", [1, 2, 3]),
        ("s = 'NA'", [1]),
        ("s = ''", [3]),
        ("long LIKE '%3'", [1]),
        ("d >= '2024-06-01'", [1, 2]),
        ("d IN ('2024-05-31', '2024-06-02')", [2, 3]),
        ("t BETWEEN '2024-06-01 11:00' AND u", [2]),
        ("CAST(t AS DATE) = '2024-06-01'", [1]),
        ("extract(isodow FROM t) = 7", [2]),
        ("hour(t) * 60 + minute(t) = 630", [1]),
        ("hour(t) > 5 * hour", [2]),
        ("length(s) - 5 < 0", [1, 2]),
        ("u - t > 3600", [1]),
        ("u - t > INTERVAL '1 hour'", [1]),
        ("datediff('minute', t, u) = 10", [2]),
        ('"unit price" = 2', [2]),
        ("unit_price = 2", [2]),
        ("NOT ok", [2]),
        ("empty > '2024-01-01' OR a = 1", [1]),
        ("hour(empty) = 1", []),
        ("empty", []),
        ("7 / 2 = 3.5", [1, 2, 3]),
    ],
)
def test_condition_flags_matching_rows(find_matching_rows, when, rows):
    assert find_matching_rows(when) == rows


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ("a IN (SELECT a FROM read_csv('in.csv'))", "subquery"),
        ("a > avg(a)", "aggregates"),
        ("random() > 0.5", "not allowed"),
        ("t < now()", "not allowed"),
        ("d < current_timestamp", "when it runs"),
        ("weekday(t) = 1", "isodow"),
        ("1 < a < 5", "chained"),
        ("d > 2024-01-01", "arithmetic"),
        ("a > 10k", "10k"),
        ("a > 1,234", "expected an SQL expression"),
        ("a = NULL", "IS NULL"),
        ("a > 1; DROP TABLE t", "cannot read"),
        ("s = 'open", "not closed"),
        pytest.param(" + ".join(["a"] * 50_000), "too long", id="long"),
        pytest.param("a IN (b" + ", 1" * 9000 + ")", "too long", id="list"),
        pytest.param("(" * 5000 + "ok" + ")" * 5000, "too deeply", id="deep"),
    ],
)
def test_condition_rejects_forbidden_syntax_at_load(when, message):
    with pytest.raises(SpecError, match=message):
        build_pipeline(when)


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ("d > 20240601", "a date with a number"),
        ("s > 3", "text with a number"),
        ("(1 < a) < 5", "true or false"),
        ("d > '06/01/2024'", "expected a date"),
        ("a + 1", "true or false"),
        ('s = "Ab"', "single quotes"),
    ],
)
def test_condition_rejects_incompatible_types(find_matching_rows, when, message):
    with pytest.raises(SpecError, match=message):
        find_matching_rows(when)


def test_condition_evaluates_deeply_nested_comparisons(find_matching_rows):
    when = "a"
    for _ in range(25):
        when = f"if({when} * 1.5 > 2, 2.0, 1.0)"
    assert find_matching_rows(f"{when} = 2") == [2]
