"""The status page in headless Chromium, for a proxy in front of real Kafka."""

import json
import shutil
import tomllib
from collections.abc import Iterator
from urllib.parse import urlencode

import pytest
from confluent_kafka import Producer

from harness import REPOSITORY_ROOT, orders, web
from harness.proxy import Proxy
from harness.wait import wait_until
from support import wire
from support.browser import Browser

SCHEMA_DIRECTORY = REPOSITORY_ROOT / "schemas"
SUBJECT = "orders.raw-value"
IDS_FILE = tomllib.loads((SCHEMA_DIRECTORY / "ids.toml").read_text())
SCHEMA_ID = IDS_FILE["subjects"][SUBJECT]["1"]["id"]
MARKUP_NAMES = [
    "<script>document.title='owned'</script>",
    "\"'><img src=x onerror=\"document.title='owned'\">",
    "</td></table><h1>&amp;{{7*7}}#?q=%00<!--",
]
TOPIC_SELECTOR = "#topics .name"
CLIENT_SELECTOR = "#violations .client"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory) -> Iterator[Browser]:
    with Browser(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def browser(chromium) -> Iterator[Browser]:
    chromium.emulate_device(1280)
    yield chromium
    chromium.open_url("about:blank")
    chromium.read_console()


@pytest.fixture
def proxy(kafka, tmp_path) -> Iterator[Proxy]:
    """Audits every topic but `strict.*`, against the example schema."""
    shutil.copytree(SCHEMA_DIRECTORY, tmp_path / "schemas")
    value_settings = {"subject": SUBJECT}
    config = {
        "kafka": {"bootstrap": kafka.get_addresses()},
        "registry": {"dir": "schemas"},
        "policy": [
            {"topics": ["*"], "mode": "audit", "owner": "<b>shop</b>", "value": value_settings},
            {"topics": ["strict.*"], "dead_letter": "{topic}.missing", "value": value_settings},
        ],
    }
    with Proxy(tmp_path, config) as proxy:
        yield proxy


def produce_value(proxy: Proxy, topic: str, client_id: str, value: bytes, acks: int = 1) -> None:
    producer = Producer(
        {"bootstrap.servers": proxy.bootstrap, "client.id": client_id, "acks": acks}
    )
    producer.produce(topic, value)
    assert producer.flush(20) == 0


def produce_to_missing_topics(proxy: Proxy, topic_names: list[str]) -> None:
    """Uses raw requests, since no client library sends to a topic that does not exist."""
    with wire.KafkaConnection(proxy.port) as connection:
        for name in topic_names:
            assert connection.send_request(wire.build_produce_request(name, b"no batch"))


def test_page_refreshes_and_links_to_the_violating_client_and_the_clean_topic(
    browser, proxy, kafka, create_topic
):
    invalid_topic, clean_topic = create_topic(), create_topic()
    kafka.create_topic("strict.status")
    browser.open_url(proxy.admin_url)
    assert "No records yet" in browser.get_texts("#topics .empty")[0]

    produce_value(proxy, "strict.status", "web", orders.encode_plain_json_order(1))
    produce_value(proxy, invalid_topic, "till", orders.encode_invalid_enum_order(SCHEMA_ID, 1))
    produce_value(proxy, clean_topic, "till", orders.encode_valid_order(SCHEMA_ID, 1), acks=0)
    wait_until(lambda: len(browser.get_texts("#topics td:has(.chart .invalid)")) == 2, "a refresh")

    def fetch_dead_letter_banner_texts() -> list[str]:
        browser.open_url(proxy.admin_url)
        return browser.get_texts("#dead-letter-alert")

    [alert] = wait_until(fetch_dead_letter_banner_texts, "the dead letter to fail")
    assert "1 dead letter was not written" in alert
    assert "strict.status.missing" in alert
    status = json.loads(web.send_request(f"{proxy.admin_url}/api/violations").text)
    assert browser.get_texts("#config code") == [status["config"]["hash"]]
    # With acks=0 only Metadata can show that the topic exists.
    assert [topic["confirmed"] for topic in status["topics"]] == [True] * 3
    assert status["totals"]["per_second"]["records"] > 0

    browser.type_text("input[name=q]", "order.status")
    wait_until(lambda: browser.get_texts(TOPIC_SELECTOR) == [invalid_topic], "the search")
    assert browser.get_texts(CLIENT_SELECTOR) == ["till"]
    assert browser.get_texts("#violations .field") == ["Order.status"]
    browser.click_element("#clean a")
    assert browser.get_texts(TOPIC_SELECTOR) == [clean_topic]
    assert browser.read_console() == []


def test_markup_in_names_is_escaped(browser, proxy, topic):
    for client_id in [*MARKUP_NAMES, "left\u202eright"]:
        produce_value(proxy, topic, client_id, orders.encode_plain_json_order(1))
    produce_to_missing_topics(proxy, MARKUP_NAMES)

    def assert_markup_is_escaped() -> None:
        assert browser.evaluate_script("document.title") == "schemagate status"
        assert browser.get_texts("main script, main img, main h1, .owner b") == []
        assert browser.read_console() == []

    browser.open_url(proxy.admin_url)
    assert set(browser.get_texts(CLIENT_SELECTOR)) == {*MARKUP_NAMES, "left\ufffdright", "wire"}
    assert browser.get_texts(TOPIC_SELECTOR) == [topic, *sorted(MARKUP_NAMES)]
    assert set(browser.get_texts("td.owner")) == {"<b>shop</b>"}
    assert_markup_is_escaped()

    browser.type_text("input[name=q]", "<script>")
    wait_until(lambda: browser.get_texts(TOPIC_SELECTOR) == [topic, MARKUP_NAMES[0]], "the search")
    assert_markup_is_escaped()
    for name in MARKUP_NAMES:
        browser.open_url(f"{proxy.admin_url}/?{urlencode({'q': name})}")
        assert browser.evaluate_script("document.querySelector('input').value") == name
        assert_markup_is_escaped()
        browser.click_element("#topics tbody tr:last-child .name")
        assert browser.get_texts(TOPIC_SELECTOR) == [name]
        assert_markup_is_escaped()


def test_content_security_policy_blocks_inline_scripts(browser, proxy):
    browser.open_url(proxy.admin_url)
    script = "Object.assign(document.createElement('script'), {text: 'document.title = 1'})"
    browser.evaluate_script(f"document.body.append({script})")
    assert browser.evaluate_script("document.title") == "schemagate status"
    assert "Content Security Policy" in browser.read_console()[0]


def test_many_long_names_are_paginated_and_fit_a_narrow_screen(browser, proxy):
    topic_names = [f"{number:03}{'w' * 240}" for number in range(60)]
    produce_to_missing_topics(proxy, topic_names)
    browser.open_url(proxy.admin_url)
    assert browser.get_texts(TOPIC_SELECTOR) == topic_names[:50]
    browser.click_element("#topics a[rel=next]")
    assert browser.get_texts(TOPIC_SELECTOR) == topic_names[50:]

    backgrounds = set()
    for width, color_scheme in [(1280, "light"), (360, "dark")]:
        browser.emulate_device(width, color_scheme)
        assert browser.evaluate_script("document.documentElement.scrollWidth") <= width
        backgrounds.add(browser.evaluate_script("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_page_shows_a_notice_when_the_proxy_is_unreachable(browser, proxy):
    browser.open_url(proxy.admin_url)
    assert browser.get_texts("#offline:not([hidden])") == []
    proxy.kill()
    browser.type_text("input[name=q]", "x")
    [notice] = wait_until(lambda: browser.get_texts("#offline:not([hidden])"), "the notice")
    assert "is not responding" in notice
