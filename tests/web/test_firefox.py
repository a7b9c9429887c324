"""The web view in Firefox as its makers build it, which Playwright cannot drive."""

import shutil
from pathlib import Path

import pytest

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = pytest.mark.skipif(not shutil.which("geckodriver"), reason="geckodriver is not on the PATH")


@pytest.fixture
def firefox():
    options, program = webdriver.FirefoxOptions(), Path(shutil.which("firefox"))
    unwrapped = program.with_name("FirefoxApp") / "firefox"  # As conda-forge has it.
    options.binary_location = str(unwrapped if unwrapped.exists() else program)
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as driver:
        driver.implicitly_wait(60)
        yield driver


def test_every_view_is_drawn_and_a_draft_is_kept_and_saved(api, memory, firefox):
    def find(where, text):
        return firefox.find_element("xpath", f"//*[not(@aria-busy)]{where}[contains(., '{text}')]")

    (
        memory.memorize("Deploys go out on Tuesdays", name="deploys"),
        memory.report("s", "Done.", title="Kick-off"),
    )
    firefox.get(api.link)
    views = {"Inbox": "slots", "Map": "1 memory", "Timeline": "Kick-off", "Review": "Nothing is stale"}
    views |= {
        "Consolidate": "A preview",
        "Start-up": "opens with",
        "Sources": "No sources",
        "Memories": "newest",
    }
    for view, shown in views.items():
        find("[@id='app' and not(@hidden)]//nav/a[@href]", view).click()
        find("[@id='view']", shown)
    find("[@id='view']//a", "Tuesdays").click()
    find("[@id='panel']//button", "Edit").click()
    firefox.find_element("name", "text").send_keys(" and Fridays")
    firefox.refresh()
    find("[@id='panel']//button", "Save").click()
    find("[@id='view']//a", "and Fridays")
    assert memory.show("deploys").text == "Deploys go out on Tuesdays and Fridays"
