"""Real Chromium against the real server."""

import re
import threading
import zipfile
from urllib.parse import urlsplit

from playwright.sync_api import expect

import selfevolve as se
from selfevolve.archive import schema
from selfevolve.web.launch import running_ui
from tests.support.experiments import write_csv
from tests.support.server import HINT
from tests.web.scripts import SYSTEM, answer, generated, right_colour, script, write_items

MARKUP = '<img src=x onerror="document.title=1">{{7*7}}</textarea><script>document.title=1</script>'


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def next_row(page):
    before = page.url
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: url != before)


def test_the_seven_steps_a_promotion_and_a_rollback(page, url, server):
    server.script = lambda exchange: answer(exchange, skill=0.1) if exchange.role == "task" else script(exchange)
    page.goto(url)
    follow(page, "Upload a table")
    page.set_input_files("[name=table]", write_items())
    press(page, "Upload")
    expect(page.locator(".stats")).to_contain_text("Rows120")
    page.select_option("[name=answer]", "")
    press(page, "Continue")

    page.get_by_label("System prompt").fill(SYSTEM)
    page.get_by_label("User template").fill("Which colour is {txt}?")
    press(page, "Save and continue")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'text'?")
    page.get_by_label("User template").fill("Which colour is {text}?")
    expect(page.locator("#user-preview")).to_contain_text("Which colour is item")
    press(page, "Save and continue")

    page.get_by_label(re.compile(r"^20 rows about \$0\.0")).check()
    assert server.received == []
    press(page, "Generate")
    follow(page, "Review them")
    page.wait_for_url("**row=*")
    for _ in range(20):
        right = right_colour(page.locator(".prose").first.inner_text())
        keys = (
            ["g"] if page.inner_text("#output") == right else ["b", "e", right, "Escape", "c", "look closer", "Escape"]
        )
        for key in keys:
            (page.keyboard.insert_text if key in (right, "look closer") else page.keyboard.press)(key)
        next_row(page)

    follow(page, "Optimize from it")
    page.select_option("[name=optimizer]", "metaprompt")
    page.select_option("[name=scoring]", "exact_match")
    expect(page.locator("#plan")).to_contain_text("7 train, 5 validation, 8 holdout")
    with page.expect_download() as download:
        press(page, "Export as a config")
    assert "selfevolve.yaml" in zipfile.ZipFile(download.value.path()).namelist()
    press(page, "Optimize")
    follow(page, "Compare version 2")
    expect(page.locator(".added")).to_contain_text(HINT)
    expect(page.locator("#by-signal")).to_contain_text("The 95% interval")
    expect(page.locator(".pairs ins").first).to_be_visible()

    follow(page, "Choose blindly")
    page.wait_for_url("**row=*")
    page.keyboard.press("a" if page.inner_text("#answer-A") == right_colour(page.inner_text(".prose")) else "b")
    next_row(page)
    follow(page, "Compare")
    expect(page.locator("#by-people")).to_contain_text("version 2 won 1, lost 0")

    page.get_by_label("Your name").fill("tester")
    page.get_by_label("Why").fill("It reads better.")
    press(page, "Promote")
    expect(page.locator("#champion")).to_contain_text(HINT)
    assert se.champion("items")(text="item 4 on the shelf").answer == "green"
    page.get_by_text("Roll back to").click()
    page.locator("#champion").get_by_label("Why").fill("Just checking.")
    press(page, "Roll back")
    expect(page.locator(".timeline")).to_contain_text("Release 2: rolled back")
    expect(page.get_by_role("heading", name="Once live")).to_be_visible()
    assert [(change.action, change.by, change.forced) for change in se.history("items")] == [
        ("promote", "tester", False),
        ("rollback", "tester", False),
    ]


def test_a_batch_shows_progress_and_can_be_cancelled_and_resumed(page, url, server, archive, offer):
    project, gate = generated(archive, offer, rows=1), threading.Event()
    early = [row["cells"]["text"] for row in project.store.drawn(3)]
    server.delay = lambda exchange: 0 if any(text in exchange.last for text in early) else 0.25 * gate.wait()
    page.goto(f"{url}/projects/{project.id}/generate")
    press(page, "Generate")
    expect(page.locator("#job")).to_contain_text("of 50 outputs")
    press(page, "Cancel")
    expect(page.locator("#job")).to_contain_text("cancelling")
    gate.set()
    expect(page.locator("#job")).to_contain_text("cancelled")
    assert project.store.count(schema.outputs) < 51
    server.delay = lambda _: 0
    press(page, "Resume")
    expect(page.get_by_role("heading", name="51 outputs")).to_be_visible()
    assert len(server.billed) == 51


def test_a_rating_made_while_the_server_is_away_arrives_after_its_restart(page, model, project):
    with running_ui(models=[model]) as url:
        page.goto(f"{url}/projects/{project.id}/review")
        page.keyboard.press("4")
        expect(page.locator("#saved")).to_have_text("Saved")
    page.get_by_label("Comment").fill("Typed in the dark")
    expect(page.locator("#saved")).to_contain_text("kept in your browser")
    address = page.url
    page.goto("about:blank")  # or the open page might send it before the reload
    with running_ui(models=[model], port=urlsplit(url).port):
        page.goto(address)
        expect(page.get_by_label("Comment")).to_have_value("Typed in the dark")
        expect(page.locator("#saved")).to_have_text("Saved")
    assert [(one["stars"], one["comment"]) for one in project.store.all(schema.ratings)] == [(4, "Typed in the dark")]


def test_markup_stays_text_behind_a_token(page, model, server):
    server.script = lambda _: MARKUP
    write_csv("odd.csv", [{"<b>text": f"{MARKUP} {number}"} for number in range(5)])
    with running_ui(models=[model], token="a-long-enough-token", max_bytes=5000) as url:
        page.goto(f"{url}/projects/new")
        page.get_by_label("Token").fill("a-long-enough-token")
        press(page, "Sign in")
        follow(page, "New project")
        page.set_input_files("[name=table]", write_items(500))
        press(page, "Upload")
        expect(page.get_by_role("alert")).to_contain_text("larger than the limit of 5.0 kB")
        page.set_input_files("[name=table]", "odd.csv")
        press(page, "Upload")
        press(page, "Continue")
        expect(page.locator("#user-preview")).to_contain_text(MARKUP)
        page.get_by_label("System prompt").fill(MARKUP)
        press(page, "Save and continue")
        press(page, "Generate")
        follow(page, "Review them")
        expect(page.locator("#output")).to_have_text(MARKUP)
        page.get_by_label("Comment").fill(MARKUP)
        expect(page.locator("#saved")).to_have_text("Saved")
        page.reload()
        expect(page.get_by_label("Comment")).to_have_value(MARKUP)
        assert (page.locator("main :is(img, script)").count(), page.evaluate("document.cookie")) == (0, "")
