"""What a model learns about splitting, and which entities then stay out of its reach."""

import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from text.marking import marked, obstacles, sentences
from tiny import ROOT

import fffner
from fffner import Entity, Record
from fffner.formats import read_annotations
from fffner.text.learning import learn_splitting
from fffner.text.sentences import LINE_BREAK, Splitting

SHARED = Path(__file__).parents[3] / "shared" / "more-inputs" / "splitting.jsonl"


@pytest.mark.parametrize(
    "text",
    [
        "Das Fest beginnt am {3. Mai} im Park.",
        "As {Okafor et al. (2021)} show, it holds.",
        "It was settled in {Marsh vs. Tolland} last year.",
        "SEND IT TO {MT. CARROW DEPOT} TODAY.",
        "Voir {l'art. 9} du contrat.",
        "Склад стоит на {пр. Мира} давно.",
        "{김도윤}이 {부산}에서 왔다.",
        "ذهب الولد ب{سيارة} قديمة.",
        "הוא נסע ל{ירושלים} אתמול.",
        "Give {40}{ml} twice, for {2.5}{h}.",
    ],
)
def test_entities_are_within_reach_before_any_annotation(text):
    assert obstacles(text) == []


def test_true_sentence_ends_and_whole_words_stay():
    found = sentences("We sold 14. The rest came on the 3rd. Prices rose in the EU. Nobody likes B12! You do?")
    assert [sentence.words[0] for sentence in found] == ["We", "The", "Prices", "Nobody", "You"]
    assert {"3rd", "B12"} <= {word for sentence in found for word in sentence.words}


@pytest.mark.parametrize(
    ("taught", "new", "obstacle"),
    [
        (["She works at {Norra Verkst. Umeå} now."], "Ask {Södra Verkst. Lund} for it.", "sentence"),
        (
            [f"Skills: {{{a}.\n\n• {b}}} and more" for a, b in [("Java", "Go"), ("Welding", "CAD"), ("Sales", "Tax")]],
            "Skills: {Cooking.\n\n• Baking} and more",
            "sentence",
        ),
        (["Asun {Oulu}ssa nyt.", "Olin {Turu}ssa eilen."], "Hän on {Tokio}ssa taas.", "word"),
        (["அவர் {சென்னை}யில் இருக்கிறார்."], "நான் {மதுரை}யில் இருந்தேன்.", "word"),
        ([f"with {{{a}}}lla" for a in ("auto", "juna", "bussi", "laiva", "pyörä")], "by {taksi}lla", "word"),
        (["Ngibone u{Thandi} no{Sipho}."], "Ngibone u{Lindiwe}.", "word"),
        (["It costs {EUR}{500} a day."], "We paid {NOK}{90} each.", "word"),
    ],
)
def test_annotations_teach_what_the_usual_splitting_misses(taught, new, obstacle):
    assert set(obstacles(new)) == {obstacle}
    assert obstacles(new, learn_splitting(list(map(marked, taught)))) == []


@pytest.mark.parametrize(
    ("texts", "name", "other"),
    [
        (["We rang {Ida NAME. Sales} twice."], "Okafor", "Ferris"),
        (["we rang {ida NAME. Sales} twice"], "okafor", "ferris"),
        (["From {Oslo}NAME", "From {Bergen}NAME"], "Anna", "Erik"),
        (["from {oslo}NAME", "from {bergen}NAME", "from {bodø}NAME"], "anna", "erik"),
        (["FROM {OSLO}NAME", "FROM {BERGEN}NAME"], "ANNA", "ERIK"),
        (["{Ida}{NAME}", "{Tom}{NAME}"], "berg", "voss"),
        (["{Ida}NAME", "{Tom}NAME", "Ask {Eva NAME}"], "berg", "voss"),
        (["Room {Oslo}NAME", "Room {Bergen}NAME"], "k4711", "m2290"),
        (["{서울}NAME 왔다"], "민수", "영희"),
        (["NAME{도윤} 왔다"], "김", "박"),
    ],
)
def test_a_splitting_is_the_same_whichever_name_its_text_held(texts, name, other):
    first, second = (learn_splitting([marked(text.replace("NAME", n)) for text in texts]) for n in (name, other))
    assert first == second


def test_a_learned_abbreviation_leaves_other_sentence_ends_alone():
    splitting = learn_splitting([marked("Ask {Norra Verkst. Umeå} now."), marked("他说{你好。再见}了。")])
    found = sentences("We left London. The train was packed. Nobody saw Liverpool. Rain fell.", splitting)
    assert [sentence.words[0] for sentence in found] == ["We", "The", "Nobody", "Rain"]
    assert len(sentences("下雨了。我们走。\n\n好。", splitting)) >= 2


def test_a_stored_list_of_abbreviations_still_applies():
    stored = Splitting.model_validate({"sentence_rules": 2, "abbreviations": ["verkst."]})
    assert [len(sentences(f"Ask Norra {word}. Umeå now.", stored)) for word in ("Verkst", "London")] == [1, 2]


@pytest.mark.parametrize("label", ["X", "QUOTE"])
@pytest.mark.parametrize("outlier", ["and so on " * 22, "We waited. Rain kept falling. Nobody came. Night fell. " * 6])
@pytest.mark.parametrize("count", [3, 40])
def test_one_very_long_entity_does_not_change_how_all_text_is_read(label, outlier, count):
    usual = [marked(f"We met {{Ida Berg{n}}} today. It was late.") for n in range(count)]
    odd = Record(outlier.strip(), (Entity(0, len(outlier) - 1, label, outlier.strip()),))
    assert learn_splitting([*usual, odd]) == learn_splitting(usual)


def test_a_rare_type_whose_entities_are_all_long_gets_long_windows():
    usual = [marked(f"we met {{Ida Berg{n}}} today") for n in range(100)]
    plots = [" ".join(["word"] * words) for words in (20, 25, 30)]
    splitting = learn_splitting([*usual, *(Record(plot, (Entity(0, len(plot), "PLOT", plot),)) for plot in plots)])
    assert obstacles(f"it tells how {{{plots[-1]}}} and then ends " * 50, splitting) == []


def test_a_line_break_is_a_word_unless_it_only_wraps_prose():
    [signature] = sentences("Ida Berg\r\nSite Manager")
    assert signature.words == ("Ida", "Berg", LINE_BREAK, "Site", "Manager")
    assert [signature.owns(*span) for span in [(0, 2), (0, 3), (2, 5), (0, 5)]] == [True, False, False, True]
    prose = "the lorry was held at the border for a day, and so the driver rang Ida Berg to ask her what he should do"
    for width in (30, 45, 72):
        assert sentences(textwrap.fill(prose, width))[0].words == sentences(prose)[0].words


def test_entities_stop_at_line_breaks_only_if_the_annotations_do():
    signatures = [marked("Regards\n{Ida Berg}\n{Site Manager}"), marked("Thanks\n{Tom Voss}\n{Buyer}")]
    address = "Ship to\n{4 Quay Road\nLeith}"
    assert obstacles(address, learn_splitting(signatures)) == ["line"]
    assert obstacles(address, learn_splitting([*signatures, marked("To\n{9 Mill Lane\nDerby}")])) == []


def test_a_line_with_no_punctuation_is_read_in_windows_like_the_training_sentences():
    splitting = learn_splitting([marked("we met {Ida Berg} today")])
    line = "we met {Ida Berg} today " * 1000
    assert max(len(window.words) for window in sentences(marked(line).text, splitting)) == 18
    assert obstacles(line, splitting) == []


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text("aA1. \n서울에ولב!", max_size=60), st.data())
def test_any_learned_splitting_keeps_every_visible_character(text, data):
    start = data.draw(st.integers(0, len(text)))
    words = text[start : data.draw(st.integers(start, len(text)))].rstrip()
    entities = (Entity(start, start + len(words), "X", words),) if words[:1].strip() else ()
    splitting = learn_splitting([Record(text, entities)])
    ranges = sorted({word for sentence in sentences(text, splitting) for word in sentence.ranges})
    assert "".join("".join(text[a:b] for a, b in ranges).split()) == "".join(text.split())
    assert Splitting.model_validate_json(splitting.model_dump_json()) == splitting


def test_a_model_keeps_its_splitting_and_evaluate_and_check_report_what_it_misses(backbone, tmp_path):
    taught = [marked("Ask {Norra Verkst. Umeå} now."), marked("Take {5}mg of it.")]
    fffner.train(taught, method="probe", backbone=backbone()).save(tmp_path / "model")
    model, older = fffner.load(tmp_path / "model"), fffner.load(ROOT / "tests" / "fixtures" / "model-format-1")
    assert [entity.text for entity in model.predict(taught[0].text).entities] == ["Norra Verkst. Umeå"]
    assert "verkst" not in (tmp_path / "model" / "manifest.json").read_text().lower()
    assert model.evaluate(taught)["out_of_reach"]["entities"] == 0
    causes = {"word": 1, "sentence": 1, "line": 0, "window": 0}
    assert older.evaluate(taught)["out_of_reach"] == {"entities": 2, "share": 100, "causes": causes}
    assert fffner.check([*taught, marked("an {Os}lobound ship"), marked("to {Oslo}")], backbone=backbone())[
        "out_of_reach"
    ] == {"entities": 1, "share": 25, "causes": causes | {"sentence": 0}}


@pytest.mark.skipif(not SHARED.exists(), reason="the cases in ../shared/more-inputs are absent")
def test_a_probe_finds_the_shared_cases_in_their_raw_text():
    gold = read_annotations(SHARED)
    model = fffner.train(gold, method="probe", backbone="sentence-transformers/all-MiniLM-L6-v2")
    found = model.evaluate(gold)
    assert (found["out_of_reach"]["entities"], found["recall"] >= 90) == (0, True)
