import pytest

from outlier_pipeline.io.formats.delimited import blocks

BODY = "name,x\na,50\nb,60\nc,70\n"
WIDE = "".join(f"{name},{'1,' * 25}{x}\n" for name, x in [("a", 50), ("b", 60), ("Total", 110)])
CANCELLING = "name,x\n" + "a,100\nb,-99.75\n" * 500


@pytest.mark.parametrize(
    ("text", "line", "footer_rows"),
    [
        (BODY + "Total,180\n\nMade by the till,\n", 5, 2),
        (BODY + "Total,180\nMade by the till\nPage 1\n", 5, 3),
        (BODY + "Total sales,180\nAverage,60\n", 5, 2),
        (BODY + ",180\nMade by the till,\n", 5, 2),
        ("name,x\na,150\nTotal:,150\n", 3, 1),
        ("name,x\na,150\nb,20\n,170\n", 4, 1),
        ("name,x,mean\na,50,2\nb,60,3\nc,70,4\n,180,3\n", 5, 1),
        ('name,x,y\na,900,"1,5"\nb,1.200,"2,5"\nc,700,"3,5"\nTotal,2.800,\n', 5, 1),
        pytest.param(f"name,{''.join(f'c{i},' for i in range(25))}x\n{WIDE}", 4, 1, id="wide"),
        pytest.param(CANCELLING + ",125\n", 1002, 1, id="cancelling"),
    ],
)
def test_totals_row_is_rejected_with_correct_hint(clean, text, line, footer_rows):
    result = clean("in.csv", text)
    assert result.status == 2
    assert f"line {line}:" in result.err and f"footer_rows: {footer_rows};" in result.err
    assert clean("in.csv", footer_rows=footer_rows).status == 0
    assert clean("in.csv", footer_rows=0).status == 0


@pytest.mark.parametrize("rows", range(12, 18))
def test_totals_row_is_detected_when_note_is_in_next_block(clean, monkeypatch, rows):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 68)
    result = clean("in.csv", "name,x\n" + "a,5\n" * rows + f"Total,{5 * rows}\nnote,\n")
    assert result.status == 2 and f"line {rows + 2}:" in result.err


def test_totals_row_is_detected_above_declared_footer(clean):
    result = clean("in.csv", BODY + "Total,180\nMade by the till\n", footer_rows=1)
    assert result.status == 2 and "footer_rows: 2" in result.err


@pytest.mark.parametrize(
    "text",
    [
        "shop,x\nShell,50\nBP,20\nTotalEnergies,70\n",
        "id,dish,x\n1,rice,5\n2,tea,3\n3,Dim Sum,12\n",
        "kind,x\ntotal,50\ntotal,20\ntotal,70\n",
        "id,x\n1,1\n2,2\n3,3\n4,6\n",
        "id,x\n1,5\n2,6\n3,\n",
        "x,id\n5,1\n6,2\n,3\n",
        "id,x,note\n1,10,a\n2,20,b\n3,30,\n",
        "group,x,y\na,10,7\nb,20,1\n,30,4\n",
        "id,x,note\n1,5,a\n2,9,b\n3,4,\n",
        "x\n1\n2\n3\n6\n7\n",
        BODY + "Total,180\nd,10\n",
    ],
)
def test_data_row_resembling_totals_is_accepted(clean, text):
    assert clean("in.csv", text).status == 0
