"""What WebFetch makes of a response. tests/engine/calls/test_web_fetch.py has what it may reach."""

import gzip
import io
import itertools
import re
import time

import PIL.Image
import pytest

from robota.core.errors import ToolError
from robota.tools.web_fetch import tool as web_fetch
from robota.tools.web_fetch.download import download
from tests.tools.site import serving

RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю."


@pytest.fixture
def site():
    with serving() as site:
        yield site


async def test_html_becomes_markdown_with_whole_links(call, site):
    html = (
        "<nav>Menu</nav><h1>Guide</h1><script>code()</script><p hidden>Secret<p>See <a href=../b>B</a>"
        "<img alt=Chart src='data:image/png;base64,AAAA'><ul><li>one<li>two</ul>"
    )
    result = await call("WebFetch", url=site.page("/docs/a?q=1", html, "text/html") + "#top", prompt="Sum up")
    assert result.shown == f"# Guide\n\nSee [B]({site.url}/b)Chart\n\n- one\n- two"
    assert "outside text" in result.text.partition("\n")[0]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/html; charset=koi8-r", RUSSIAN.encode("koi8-r")),
        ("text/html; charset=nonsense", b"<meta charset=koi8-r>" + RUSSIAN.encode("koi8-r")),
        ("", f"<!DOCTYPE html><p>{RUSSIAN}".encode()),
        ('text/plain; charset="KOI8-R"', RUSSIAN.encode("koi8-r")),
        ("text/plain; charset=utf-8", RUSSIAN.encode("cp1251")),
        ("text/plain", RUSSIAN.encode("utf-16")),
        ("application/json; charset=zlib", RUSSIAN.encode("utf-8-sig")),
        ("application/octet-stream", RUSSIAN.encode()),
    ],
)
async def test_text_is_read_in_its_encoding(call, site, kind, body):
    url = site.page("/", gzip.compress(body), kind, Content_Encoding="gzip")
    assert (await call("WebFetch", url=url)).shown == RUSSIAN


async def test_pages_add_up_to_the_text(call, site):
    text = "".join(f"line {n} é😀\n" for n in range(9000))
    url, pages, offset = site.page("/", text), [], 0
    while offset is not None:
        result = await call("WebFetch", url=url, offset=offset)
        pages.append(result.shown)
        offset = (more := re.search(r"offset=(\d+)\]$", result.text)) and int(more[1])
    assert len(pages) == 4 and "".join(pages) == text
    assert "past the end" in (await call("WebFetch", url=url, offset=len(text))).text


async def test_a_page_cannot_drive_the_terminal(call, site):
    result = await call("WebFetch", url=site.page("/", "\x1b]0;title\aHello"))
    assert result.shown == "Hello"


async def test_an_image_is_shown_and_other_binaries_are_named(call, site):
    PIL.Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    (image,) = (await call("WebFetch", url=site.page("/a", png.getvalue(), "image/jpeg"))).images
    assert image.media_type == "image/png"
    for kind, body, told in [
        ("image/png", png.getvalue()[:40], "damaged"),
        ("application/pdf", b"%PDF-1.7 1 0 obj", "application/pdf (16 bytes)"),
        ("application/gzip", gzip.compress(bytes(range(256))), "not text"),
    ]:
        result = await call("WebFetch", url=site.page("/b", body, kind))
        assert result.is_error and told in result.text


async def test_an_error_status_is_an_error_with_the_start_of_its_page(call, site):
    result = await call("WebFetch", url=site.page("/", "Slow down. " * 9000, status=429))
    assert result.is_error and "status 429" in result.text and "Slow down." in result.text
    assert len(result.text) < 2500


async def test_size_is_limited_however_it_arrives(call, site):
    for url in (
        site.page("/stated", "", Content_Length=str(10**12)),
        site.page("/endless", itertools.repeat(b"x" * 65536)),
        site.page("/packed", gzip.compress(b"x" * 11_000_000, 1), Content_Encoding="gzip"),
    ):
        assert "over 10 MB" in (await call("WebFetch", url=url)).text


async def test_time_is_limited_for_a_trickle_and_for_a_crafted_page(call, site, monkeypatch):
    monkeypatch.setattr(web_fetch, "TIMEOUT_SECONDS", 0.3)
    trickle = (time.sleep(0.05) or b"x" for _ in itertools.count())
    crafted = "".join(f"<b id={n}>" for n in range(2000)) + "<p>x</p>" * 500_000
    for url in (site.page("/a", trickle), site.page("/b", crafted, "text/html")):
        assert (await call("WebFetch", url=url)).cut_short == "timed out"


async def test_a_body_that_breaks_off_is_no_success(call, site):
    assert (await call("WebFetch", url=site.page("/", "half", Content_Length="100"))).is_error


@pytest.mark.parametrize(
    "url",
    [
        "file:///notes.txt",
        "ftp://SITE/",
        "http://me:pw@SITE/",
        "http://SITE/a\nb",
        "http://SITE99999/",
        "http://",
    ],
)
async def test_what_is_no_plain_web_address_is_refused(call, site, url):
    result = await call("WebFetch", url=url.replace("SITE", site.url.removeprefix("http://")))
    assert result.is_error and "url" in result.text and not site.requests


async def test_advice_for_the_model_is_no_part_of_a_cause(site):
    with pytest.raises(ToolError) as large:
        await download(site.page("/large", "", Content_Length=str(10**12)), lambda *_: True)
    with pytest.raises(ToolError) as broken:
        await download(site.page("/half", "half", Content_Length="100"), lambda *_: True)
    assert (large.value.cause, broken.value.advice) == ("It is over 10 MB.", "Check the address.")
