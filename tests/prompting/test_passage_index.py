import pytest

from mayirun.errors import Refusal
from mayirun.prompting.passage_index import PASSAGE_TOKENS, PassageIndex
from mayirun.prompting.window import estimate
from tests.support.documents import prose

FACTS = {
    "Who repainted the lighthouses?": "Repainting a lighthouse falls to Morag.",
    "Wie hoch ist die Kaution?": "Die Mietkautionen betragen drei Monatsmieten.",
    "Какая стоимость доставки?": "Стоимостью доставок занимается бухгалтерия.",
    "Paljonko vuokra on?": "Vuokrasta sovitaan erikseen.",
    "Ou est le depot?": "Le DÉPÔT ferme à midi.",
    "合同什么时候到期？": "双方签订的合同将于明年三月到期。",
    "猫の名前は？": "彼女が飼っている猫はタマと呼ばれる。",
    "보증금은 얼마인가요?": "임차인은 보증금을 미리 낸다.",
    "ค่าเช่าเท่าไร": "ผู้อาศัยต้องจ่ายค่าเช่าทุกเดือน",
    "ما هو الإيجار؟": "يدفع إِيجار الشقة شهريا.",
    "किराया कितना है?": "मकान के किराये का भुगतान मासिक होगा।",
}
OTHERS = [
    "公司的年度会议在北京举行。",
    "会議は東京で開かれる。",
    "Какая сегодня погода.",
    "Die Sitzung ist heute.",
]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    index = PassageIndex(tmp_path_factory.mktemp("a?b") / "text.db")
    index.write([" ".join(prose(n, 5)) + f" {text}" for n, text in enumerate([*OTHERS * 5, *FACTS.values()])])
    return index


@pytest.mark.parametrize("question", FACTS)
def test_a_fact_is_found_by_other_forms_of_its_words(index, question):
    assert FACTS[question] in index.best(question, 1)[0][1].text


def test_a_page_is_found_by_its_number(index):
    assert index.best("What is on page 17?", 1)[0][1].page == 17


@pytest.mark.parametrize("syntax", ['" OR * NEAR(', "terms: -x ^y", "\0 \ud800 {}", "zqx " * 50_000])
def test_a_question_is_never_query_syntax(index, syntax):
    assert "Morag" in index.best(f"{syntax} Morag", 1)[0][1].text
    assert index.best('"?*', 1) == []


@pytest.mark.parametrize("page", [" ".join(prose(1, 99)), "雪" * 3000, "x" * 9000 + "\n" * 9000])
def test_passages_are_small_and_lose_nothing(tmp_path, page):
    (index := PassageIndex(tmp_path / "text.db")).write([page])
    texts = [passage.text for passage in index.first()]
    assert "".join(texts) == page
    assert max(map(estimate, texts)) <= 1.5 * PASSAGE_TOKENS


def test_a_damaged_index_is_dropped(tmp_path):
    (tmp_path / "text.db").write_bytes(b"x" * 999)
    with pytest.raises(Refusal, match="read again"):
        (index := PassageIndex(tmp_path / "text.db")).first()
    assert not index.exists()
