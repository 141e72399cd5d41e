"""The built-in page, in Chromium."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from server.harness import Server, wait_until

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script> **a** &amp; 鬱 🦩'


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver") or pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    # The browser can reach nothing but loopback.
    alone = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    for flag in "--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1200,900", *alone:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


class Page:
    def __init__(self, browser, server):
        self.browser = browser
        browser.get("about:blank")
        browser.get_log("browser")
        browser.get(server.url)

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        return self.browser.execute_script(script, selector)

    def send(self, text):
        self.browser.execute_script("arguments[0].value = arguments[1]", self["#prompt"], text)
        self["#prompt"].send_keys(Keys.ENTER)

    def ask(self, text):
        self.send(text)
        wait_until(lambda: self["#send"].text == "Send")
        return self.texts(".assistant")[-1]


def test_model_output_is_never_markup(browser, binaries):
    with Server(binaries / "bolide_scripted", 100, "--served-model-name", "<b>name</b>") as server:
        page = Page(browser, server)
        wait_until(lambda: page.texts("option") == ["<b>name</b>"])
        for toggle in "#raw", "#probabilities", "#raw", "#probabilities":
            assert page.ask(MARKUP) == MARKUP
            page[toggle].click()
        assert browser.title == "Bolide" and not page.texts("img, b, #conversation script")
        assert browser.get_log("browser") == []
        fetched = browser.execute_script("return performance.getEntriesByType('resource').map((one) => one.name)")
        assert fetched and all(url.startswith(server.url) for url in fetched)


def test_controls_probabilities_and_errors(browser, scripted):
    page = Page(browser, scripted)
    page["[name=max_tokens]"].send_keys("5")
    assert page.ask("xy") == "xyxyx" and "5 tokens" in page[".note"].text and "cut off" in page[".note"].text
    ActionChains(browser).move_to_element(page[".token"]).perform()
    assert page.texts("#candidates .chosen td") == ['"x"', "13.5%"]
    assert page.ask("<not finite>") == "<no" and "not finite" in page[".error"].text
    page["#clear"].click()
    assert page.texts(".user, .assistant") == []


def test_a_key_live_plots_and_stopping(browser, binaries):
    with Server(binaries / "bolide_scripted", 20_000, "--api-key", "key") as server:
        page = Page(browser, server)
        wait_until(page["#key"].is_displayed)
        page["#key"].send_keys("key")
        page["[name=max_tokens]"].send_keys("1000000")
        page.send("on and ")
        wait_until(lambda: page["#state"].text == "1 running" and page["#tokens output"].text not in ("", "0"))
        assert page["#tokens polyline"].get_attribute("points") and page["#queue output"].text == "0"
        page["#send"].click()
        wait_until(lambda: page["#state"].text == "0 running")
        assert page[".note"].text == "Stopped" and page[".assistant"].text.startswith("on and on and")
