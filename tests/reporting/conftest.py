import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from outlier_pipeline import Pipeline


class Page(HTMLParser):
    """A parsed report: its text, its tables as lists of dicts by heading, and its chart labels."""

    def __init__(self, source):
        super().__init__()
        self.source, self.text, self.tags = source, "", []
        self.charts, self.tables = {}, {}
        self._heading, self._text_start, self._rows = "", 0, []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag in ("h2", "h3", "td", "th", "style", "script"):
            self._text_start = len(self.text)
        elif tag == "table":
            self._rows = []
        elif tag == "tr":
            self._rows.append([])
        elif tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(dict(attributes)["src"].split(",")[1]))
            self.charts[self._heading] = [label.text for label in svg.iterfind(".//{*}text")]

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        if tag in ("h2", "h3"):
            self._heading = self.text[self._text_start :]
        elif tag in ("td", "th"):
            self._rows[-1].append(self.text[self._text_start :])
        elif tag in ("style", "script"):
            self.text = self.text[: self._text_start]
        elif tag == "table":
            header, *rows = self._rows
            self.tables[self._heading] = [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture
def parse_page():
    return Page


@pytest.fixture
def render_page(tmp_path):
    """Run rules on a frame and return the parsed report, written to `tmp_path/report.html`."""

    def run(frame, *rules, **settings):
        rules = [{"action": "keep", "reason": "Test reason.", **rule} for rule in rules]
        path = tmp_path / "report.html"
        Pipeline.from_dict({"rules": rules, **settings}).run(frame, report=path)
        return Page(path.read_text(encoding="utf-8"))

    return run
