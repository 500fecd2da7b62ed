"""Playwright cannot drive Firefox's extended-support release, so Mozilla's own driver does."""

import shutil
import socket

import pandas as pd
import pytest

import credtime as ct

marionette = pytest.importorskip("marionette_driver")
pytestmark = pytest.mark.slow


@pytest.fixture
def firefox(tmp_path):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if path is None:
        pytest.skip("needs firefox on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    saving = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    log = str(tmp_path / "firefox.log")
    driver = marionette.marionette.Marionette(bin=path, port=port, headless=True, prefs=saving, gecko_log=log)
    driver.start_session()
    yield driver
    profile = driver.instance.profile
    driver.cleanup()
    profile.cleanup()


def test_a_gene_is_found_shown_and_downloaded(firefox, fork, tmp_path):
    def find(selector):
        return firefox.find_element(marionette.By.CSS_SELECTOR, selector)

    def until(condition):
        marionette.Wait(firefox, timeout=60).until(lambda _: condition())

    def map_picture():
        return firefox.execute_script("return document.querySelector('#map canvas').toDataURL()")

    ct.report.write(fork, tmp_path / "report.html")
    firefox.set_window_rect(width=1366, height=900)
    firefox.navigate((tmp_path / "report.html").as_uri())
    until(lambda: find("body").get_attribute("data-ready") == "all")
    before, table = map_picture(), ".listing[data-name=switchde]"
    find(f"{table} [aria-label='Filter by Gene']").send_keys("MYOG, CDK1")
    find(f"{table} [aria-label$='as CSV']").click()
    find(f"{table} tr[data-gene='1'] button").click()
    until(lambda: find("#gene-name").text == "CDK1")
    assert map_picture() != before

    find("[aria-label='Download gene as PNG']").click()
    until(lambda: (tmp_path / "CDK1.png").exists() and (tmp_path / "CDK1.png").stat().st_size > 50_000)
    assert set(pd.read_csv(tmp_path / "switchde.csv")["gene"]) == {"MYOG", "CDK1"}

    firefox.refresh()
    until(lambda: find("body").get_attribute("data-ready") == "all")
    assert find("#gene-name").text == "CDK1"
    name = find("figure[data-name='The leading drivers'] .ytick text")
    firefox.execute_script("arguments[0].scrollIntoView({ block: 'center' })", [name])
    name.click()
    until(lambda: find("#gene-name").text == name.text)
    find("#find-gene").send_keys("MYOGX")
    until(lambda: "No such gene" in find(".controls").text and find("#gene-name").text == name.text)
