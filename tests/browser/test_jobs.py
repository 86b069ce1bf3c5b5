"""Whole jobs, each with one approval."""

import io

import docx
import openpyxl
import pypdf
from playwright.sync_api import expect

from tests.browser.test_results import downloaded, inside
from tests.support.model import fence

MONTHLY = """import docx, matplotlib.pyplot as plt, seaborn as sns
from reportlab.platypus import Image, SimpleDocTemplate, Table
both = pd.concat([north.assign(Region="North"), south.assign(Region="South")])
totals = both.groupby(["Region", "Product"], as_index=False).Amount.sum()
sns.barplot(totals, x="Product", y="Amount", hue="Region").set_title("Sales by product")
plt.savefig("sales.png")
with pd.ExcelWriter("sales.xlsx", engine="xlsxwriter") as book:
    totals.to_excel(book, sheet_name="Totals", index=False)
    book.sheets["Totals"].insert_image("E2", "sales.png")
word = docx.Document()
word.add_heading("Sales")
word.add_paragraph(f"The total is {totals.Amount.sum():,.2f}.")
word.add_picture("sales.png", width=docx.shared.Cm(14))
word.save("sales.docx")
SimpleDocTemplate("sales.pdf").build([Table(totals.values.tolist()), Image("sales.png", 400, 300)])
totals"""
REGRESSION = """import plotly.express as px, statsmodels.formula.api as smf
fit = smf.ols("crop ~ rain", df).fit()
px.scatter(df, x="rain", y="crop", trendline="ols", title="Crop by rain").show()
print(f"slope {fit.params.rain:.1f}")
fit.summary().tables[1]"""


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in (["Sales, March"], [], ["Product", "Amount"], *rows):
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.save(content := io.BytesIO())
    return content.getvalue()


def do_job(tab, model, question, code):
    model.say(fence(code), "Here it is.")
    tab.send(question)
    tab.button("Approve").click()
    expect(tab.main).to_contain_text("Here it is.", timeout=90_000)
    expect(tab.main.locator(".card.finished")).to_have_count(1)


def test_two_messy_workbooks_become_a_workbook_a_document_and_a_pdf(tab, model):
    tab.attach("north.xlsx", workbook(["Tea", 1200.5], ["Cake", 300], ["Tea", 100], ["Total", 1600.5]))
    tab.attach("south.xlsx", workbook(["Tea", "$2,000.25"], [], ["Cake", "$450.00"], ["Cake", "n/a"]))
    do_job(tab, model, "Make the monthly report.", MONTHLY)
    made = {
        kind: io.BytesIO(downloaded(tab, tab.main.get_by_role("link", name=f"sales.{kind}")))
        for kind in ("xlsx", "docx", "pdf")
    }
    assert ("North", "Tea", 1300.5) in openpyxl.load_workbook(made["xlsx"]).active.values
    assert docx.Document(made["docx"]).paragraphs[1].text == "The total is 4,050.75."
    page = pypdf.PdfReader(made["pdf"]).pages[0]
    assert "2000.25" in page.extract_text() and page.images


def test_a_regression_comes_with_an_interactive_plot(tab, model):
    tab.attach("fields.csv", b"rain,crop\n" + b"".join(b"%d,%d\n" % (n, 3 * n + n % 5) for n in range(40)))
    do_job(tab, model, "Regress crop on rain.", REGRESSION)
    tab.shows("slope 3.0")
    tab.main.locator("output-frame").scroll_into_view_if_needed()
    expect(inside(tab.main).locator(".point")).to_have_count(40)
