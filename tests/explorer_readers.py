"""Someone using the explorer, in Chromium through Playwright or in Firefox through Marionette."""

import pandas as pd
from marionette_driver import By, Wait
from marionette_driver.keys import Keys

DRAWN = "#plot[aria-busy=false]"
TYPED = ("gene", "find")


class Reader:
    def choose(self, **controls):
        for control, value in controls.items():
            (self.type if control in TYPED else self.select)(f"#{control}", value)
            self.wait()

    def texts(self, selector):
        return self.run("s => [...document.querySelectorAll(s)].map(node => node.textContent)", selector)

    def text(self, selector):
        return "".join(self.texts(selector))

    def traces(self, name):
        """The atlas's traces in the panel called `name`."""
        traces = self.run("name => plot.data.filter(trace => trace.name === name)", name)
        return [trace for trace in traces if trace["marker"]["symbol"] == "circle"]


class ChromiumReader(Reader):
    """The explorer is in `frame`, which is `page` itself or a frame of it."""

    def __init__(self, page, frame=None):
        self.page, self.frame = page, frame or page

    def run(self, function, argument=None):
        return self.frame.evaluate(function, argument)

    def wait(self):
        self.frame.wait_for_selector(DRAWN, timeout=120_000)

    def type(self, selector, text):
        self.frame.fill(selector, text)

    def select(self, selector, label):
        self.frame.select_option(selector, label=label)

    def click(self, selector, n=0, times=1):
        self.frame.locator(selector).nth(n).click(click_count=times)
        self.wait()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait()

    def download(self, button):
        with self.page.expect_download() as started:
            self.frame.click(f"#save-{button}")
        return started.value

    def table(self, button):
        return pd.read_csv(self.download(button).path(), index_col=0)


class FirefoxReader(Reader):
    def __init__(self, client):
        self.client = client

    def find(self, selector):
        return self.client.find_elements(By.CSS_SELECTOR, selector)

    def run(self, function, argument=None):
        return self.client.execute_script(
            "return window.eval(arguments[0])(arguments[1])", [function, argument], sandbox=None
        )

    def wait(self):
        Wait(self.client, timeout=120, interval=0.05).until(lambda _: self.find(DRAWN))

    def type(self, selector, text):
        field = self.find(selector)[0]
        field.send_keys(Keys.END, Keys.BACK_SPACE * len(field.get_property("value")), text, Keys.TAB)

    def select(self, selector, label):
        self.click(f"{selector} option", self.texts(f"{selector} option").index(label))

    def click(self, selector, n=0, times=1):
        target = self.find(selector)[n]
        if times == 1:
            target.click()
        else:
            self.client.execute_script("arguments[0].scrollIntoView({block: 'center'})", [target])
            self.client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"}).click(target).click().perform()
        self.wait()
