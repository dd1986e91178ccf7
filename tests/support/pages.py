"""Reads the web app's pages without a browser."""

import html
import re


def text_of(response):
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", response.text)).split())


def crawl(client):
    """The text of two pages of each kind that links lead to."""
    pages, waiting, kinds = {}, ["/"], []
    for link in waiting:
        if kinds.count(kind := re.sub(r"[0-9a-f]{12,}|\d+", "", link)) < 2 and link not in pages:
            kinds.append(kind)
            pages[link] = text_of(response := client.get(link))
            waiting += map(html.unescape, re.findall(r'href="(/[^"]*)"', response.text))
    return pages
