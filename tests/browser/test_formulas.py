from playwright.sync_api import expect

from tests.support.model import Pause


def test_formulas_are_typeset_as_they_stream_and_prices_stay_prices(tab, model):
    pause = Pause()
    first = (
        r"Tea is $3 and cake is **$4.50**; area $r^2$; fee $\$9$, in `$HOME`." + "\n\n$$\n\\frac{a}{b}\n- c"
    )
    model.say([*first, pause, "\n$$\n\nThe end."])
    tab.send()
    prose = tab.main.locator(".prose")
    tab.shows("- c")
    expect(prose.locator("math")).to_have_text(["r2", "$9"])
    pause.release.set()
    expect(tab.main.locator("[aria-busy=true]")).to_have_count(0)

    expect(prose).to_contain_text("Tea is $3 and cake is $4.50; area")
    expect(prose.locator("strong")).to_have_text("$4.50")
    expect(prose.locator("code")).to_have_text("$HOME")
    expect(prose.locator("math")).to_have_text(["r2", "$9", "ab−c"])
    above, below = (part.bounding_box() for part in prose.locator("mfrac mi").all())
    assert above["y"] + above["height"] < below["y"]
