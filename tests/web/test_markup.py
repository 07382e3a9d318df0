import pytest

from robota.frontends.web import markup
from robota.frontends.web.markup import Stream, render

REPLY = """\
# Title

Some *prose*
on two lines.

1. first

2. second
   - nested

```python
def f():

    return "<b>"
```

| a | b |
|--:|:-:|
| 1 | 2 |

> The end.
"""


@pytest.mark.parametrize(
    ("source", "forbidden"),
    [
        ("<script>alert(1)</script>", "<script"),
        ("a <img src=x onerror=alert(1)> b", "<img"),
        ("[x](javascript:alert(1))", "href"),
        ("[x](JaVa&#83;cript:alert(1))", "href"),
        ("[x](data:image/png;base64,AAAA)", "href"),
        ("[x](/ws)", "href"),
        ("![x](https://example.invalid/a.png)", "<img"),
        ("![<b>](https://example.invalid/a.png)", "<b>"),
        ('[x](https://example.invalid/"onclick="x)', '"onclick'),
        ('```"><b>\n<b>\n```', "<b>"),
        ("```html\n<script>\n```", "<script"),
        (REPLY, "style="),
    ],
)
def test_model_text_stays_text(source, forbidden):
    assert forbidden not in render(source)


def test_links_to_the_web_work_and_code_is_highlighted():
    assert 'href="https://example.invalid/" target="_blank" rel="noopener noreferrer"' in render(
        "[x](https://example.invalid/)"
    )
    assert '<span class="t-k">def</span>' in render(REPLY)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 50, 1000])
def test_any_chunking_streams_to_the_same_page(size):
    stream, source = Stream(), REPLY + "\n" * 10
    updates = [it for at in range(0, len(source), size) if (it := stream.feed(source[at : at + size]))]

    assert "".join(it["finished"] for it in updates) + updates[-1]["open"] == render(REPLY)


@pytest.mark.parametrize("piece", ["word ", "A paragraph.\n\n", "- item\n", "    code\n"])
def test_the_text_parsed_while_streaming_grows_in_step_with_the_reply(piece, monkeypatch):
    parser, parsed = markup._parser(), []
    parse = parser.parse
    monkeypatch.setattr(parser, "parse", lambda text: parsed.append(len(text)) or parse(text))
    stream = Stream()

    for _ in range(500):
        stream.feed(piece)

    assert sum(parsed) < 30 * 500 * len(piece)
