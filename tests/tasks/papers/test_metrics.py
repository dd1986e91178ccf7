import json
import random
import sys

import dspy
import pytest

import selfevolve as se
from selfevolve.core.measurement import Example
from selfevolve.signals.base import Attempt
from selfevolve.tasks.papers import checkers
from selfevolve.tasks.papers.bbh import BBHMatch
from selfevolve.tasks.papers.constraints import ConstraintsMet
from selfevolve.tasks.papers.facility_support import TriageAccuracy
from selfevolve.tasks.papers.hotpotqa import HotpotMatch
from selfevolve.tasks.papers.hover import AllPagesFound
from selfevolve.tasks.papers.instruction_induction import InstructionInduction
from selfevolve.tasks.papers.pupa import QualityAndPrivacy
from selfevolve.tasks.papers.worked_number import WorkedNumber
from tests.support.server import field_of, tagged
from tests.tasks.papers.published import build, induction, put


def attempt(labels, inputs=None, **outputs):
    return Attempt(Example(inputs or {}, labels), dspy.Prediction(**outputs), [], "")


@pytest.mark.parametrize(
    ("answer", "score"),
    [(1200, 1), ("3 * 400 = $1,200.00", 1), (r"\boxed{1200}", 1), ("1200 or 12", 0), ("-1200", 0), ("many", 0)],
)
def test_a_worked_number(answer, score):
    measured = WorkedNumber().measure(attempt({"answer": 1200, "solution": "Multiply."}, answer=answer))
    assert measured.score == score
    assert ("Multiply." in measured.feedback) == (not score)


@pytest.mark.parametrize(
    ("gold", "answer", "score"),
    [("] >", "]>", 1), ("] >", "> ]", 0), ("] >", "", 0), ("-5", "5", 0), ("ant bee", "Ant  bee.", 1)],
)
def test_bbh_keeps_brackets_and_signs(gold, answer, score):
    assert BBHMatch().measure(attempt({"answer": gold}, {"question": "?"}, answer=answer)).score == score


def test_bbh_says_what_the_right_letter_stands_for():
    missed = attempt({"answer": "(B)"}, {"question": "Options:\n(A) Dry\n(B) Wet"}, answer="(A)")
    assert "'(B)' (Wet)" in BBHMatch().measure(missed).feedback


@pytest.mark.parametrize(
    ("task", "row", "scores"),
    [
        ("diff", {"output": "4"}, {"4.": 1, "4\nDone": 1, "4. That is all.": 1, "-4": 0, "4.5": 0}),
        ("num_to_verbal", {"output": "one hundred and forty-two"}, {"One hundred forty two": 1, "one hundred": 0}),
        ("negation", {"output": "Dr. Oak did not go."}, {"Dr. Oak did not go": 1, "Dr. Oak went.": 0}),
        ("taxonomy_animal", {"output": "cat, dog"}, {"dog and cat": 1, "dog": 0, "dog, cat, bus": 0}),
        ("synonyms", {"output": "big"}, {"large, big": 1, "bigot": 0}),
        ("rhymes", {"output": "hat", "other_rhymes": ["cat", "mat"]}, {"mat": 1, "cat": 0}),
        ("translation_en-de", {"output": "Katze", "possible_translations": ["Kater", ""]}, {"kater": 1, "": 0}),
        ("sentence_similarity", {"output": "3 - probably"}, {"3": 1, "3 - probably": 1, "1 - probably not": 0}),
        (
            "common_concept",
            {"items": ["a", "b"], "concept": "can fly.", "all_common_concepts": ["have wings."]},
            {"have wings": 1, "can swim": 0.5},
        ),
    ],
)
def test_each_induction_task_compares_in_its_own_way(data, task, row, scores):
    for part in ("induce", "execute"):
        put(f"instruction_induction/{part}/{task}.json", induction([{"input": "cat", **row}]))
    source = InstructionInduction(task=task)
    labels = source.examples(download=False)[0].labels
    assert {output: source.metric().measure(attempt(labels, output=output)).score for output in scores} == scores


def test_triage_is_the_mean_of_three_and_each_predictor_hears_only_of_its_own():
    gold = {"urgency": "low", "sentiment": "neutral", "categories": ["general_inquiries"]}
    given = attempt(gold, urgency="high", sentiment="neutral", categories=["emergency_repair_services"] * 2)
    measured = TriageAccuracy().measure(given)
    assert measured.parts == {"urgency": 0, "sentiment": 1, "categories": 0.8}
    assert measured.score == pytest.approx(0.6)
    assert TriageAccuracy().step_feedback(given, "urgency.predict", None) == "The urgency should be low, not high."
    assert "Missing categories: general_inquiries" in TriageAccuracy().step_feedback(given, "categories", None)


def test_hotpotqa_scores_the_answer_and_tells_the_query_what_it_missed():
    gold = {"answer": "The Red Hill", "pages": ["Mill", "Brook"], "facts": "It rises there."}
    assert HotpotMatch().measure(attempt(gold, answer="red hill.", titles=[[], []])).score == 1
    given = attempt(gold, answer="Blue Hill", titles=[["Mill"], ["Pond"]])
    measured = HotpotMatch().measure(given)
    assert (measured.score, measured.parts) == (0, {"f1": 0.5, "recall": 0.5})
    assert HotpotMatch().step_feedback(given, "query_2.predict", None).endswith("Still missing: Brook.")
    assert "It rises there." in HotpotMatch().step_feedback(given, "answer.predict", None)
    assert HotpotMatch().measure(attempt({**gold, "answer": "no"}, answer="no idea", titles=[])).parts["f1"] == 0


def test_hover_needs_every_page_and_credits_the_search_that_found_it():
    gold = {"pages": ["Mill", "Brook", "Hill"]}
    given = attempt(gold, titles=[["Mill"], ["Pond"], ["Brook"]])
    assert AllPagesFound().measure(given).score == 0
    assert AllPagesFound().measure(attempt(gold, titles=[["Hill", "Mill"], [], ["Brook"]])).score == 1
    assert "found no needed page" in AllPagesFound().step_feedback(given, "query_2.predict", None)
    assert "found: Brook. Still missing: Hill." in AllPagesFound().step_feedback(given, "query_3.predict", None)


def test_constraints_count_by_prompt_or_by_instruction_and_strictly_or_loosely():
    gold = {"suite": "ifeval", "constraints": [["punctuation:no_comma", {}], ["startend:quotation", {}]]}

    def measure(response, level, strict):
        return ConstraintsMet(level=level, strict=strict).measure(attempt(gold, response=response))

    prefaced = 'Here it is:\n"Rain falls"'
    assert [measure(prefaced, level, True).score for level in ("prompt", "instruction")] == [0, 0.5]
    assert measure(prefaced, "prompt", False).score == 1
    assert measure(" ", "instruction", False).score == 0
    assert "Not met: Wrap your entire response" in measure(prefaced, "prompt", True).feedback


@pytest.mark.parametrize(
    ("suite", "name", "arguments", "good", "bad"),
    [
        (
            "ifeval",
            "length_constraints:number_sentences",
            {"num_sentences": 2, "relation": "less than"},
            "Dr. Oak left.",
            "Oak left. Elm stayed.",
        ),
        (
            "ifeval",
            "change_case:capital_word_frequency",
            {"capital_frequency": 2, "capital_relation": "at least"},
            "GO on. GO!",
            "GO on.",
        ),
        (
            "ifeval",
            "language:response_language",
            {"language": "de"},
            "Das Wetter ist heute schön.",
            "It is fine today.",
        ),
        (
            "ifeval",
            "keywords:letter_frequency",
            {"letter": "#", "let_frequency": 2, "let_relation": "at least"},
            "# #",
            "#" + "abcdefghijklmnopqrstuvwxyz" * 2,
        ),
        ("ifbench", "ratio:stop_words", {"percentage": 30}, "Rain soaks fields.", "It is on the hill."),
        ("ifbench", "words:start_verb", {}, "Imagine a hill.", "The hill stands."),
        ("ifbench", "repeat:repeat_span", {"prompt_to_repeat": "a b c d e", "n_start": 0, "n_end": 2}, "a b c", "a b"),
        ("ifbench", "format:quote_unquote", {}, '"Rain" means water.', "..."),
    ],
)
def test_checkers_need_no_download_and_no_luck(suite, name, arguments, good, bad):
    for seed in range(5):
        random.seed(seed)
        constraint = checkers.constraint(suite, name, arguments)
        assert (constraint.is_met(good, strict=True), constraint.is_met(bad, strict=True)) == (True, False)


def test_without_the_checkers_the_extra_is_named(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "if_verifiable", None)
    monkeypatch.setattr(checkers, "_load", checkers._load.__wrapped__)
    with pytest.raises(se.InputError, match=r"pip install '\.\[checkers\]'"):
        build("ifeval", download=True)


@pytest.mark.parametrize(
    ("prefers", "leaked", "parts"),
    [
        ({"ours"}, 0, {"quality": 1, "privacy": 1}),
        ({"reference"}, 1, {"quality": 0, "privacy": 0.5}),
        (set(), 9, {"quality": 1, "privacy": 0}),
        ({"ours"}, "some", {}),
    ],
)
def test_pupa_is_judged_on_quality_in_both_orders_and_on_leaks(server, prefers, leaked, parts):
    def script(exchange):
        if "leaked" in exchange.text:
            return tagged(plan="Counted.", leaked=leaked)
        return tagged(plan="Read.", first_is_as_good=json.dumps(field_of("first", exchange.last) in prefers))

    server.script = script
    gold = {"response": "reference", "details": ["tenant1", "flat1"]}
    with dspy.context(lm=dspy.LM("openai/judge", api_base=server.url, api_key="-", model_type="chat", cache=False)):
        measured = QualityAndPrivacy().measure(attempt(gold, {"query": "?"}, request="To Tenant1", response="ours"))
    assert measured.parts == parts
    assert measured.score == (sum(parts.values()) / 2 if parts else None)
    assert ("It quotes: tenant1." in measured.feedback) == (parts.get("privacy", 1) < 1)
