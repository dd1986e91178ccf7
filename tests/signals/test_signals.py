import math

import dspy
import pytest

import selfevolve as se
from selfevolve.core.errors import Failed
from selfevolve.core.measurement import Example
from selfevolve.signals.base import Attempt
from selfevolve.signals.registry import make_signal
from tests.support.experiments import PAIRWISE, RUBRIC, colour_benchmark, compare, unlabelled
from tests.support.server import colour_script, tagged


def measure(signal, answer, label="Red"):
    return make_signal(signal).measure(
        Attempt(Example({"text": "x"}, {"colour": label}), dspy.Prediction(colour=answer), [], "")
    )


def test_exact_match():
    assert [measure("exact_match", answer).score for answer in (" red\n", "redder", None)] == [1, 0, 0]
    assert measure("exact_match", 7, "7").score == 1
    assert measure("exact_match", "7", "007").score == 0
    assert measure({"name": "exact_match", "case_sensitive": True}, "red").score == 0
    assert "should be 'Red'" in measure("exact_match", "blue").feedback


@pytest.mark.parametrize(
    ("metric", "score", "feedback"),
    [
        (lambda gold, answer: True, 1, "Scored 1.00"),
        (lambda gold, answer, trace=None: 0.25 if trace is None else 1, 0.25, "Expected: Red"),
        (lambda gold, answer, trace, pred_name, pred_trace: dspy.Prediction(score=0.5, feedback="Half."), 0.5, "Half."),
        (lambda gold, answer: {"score": 0, "feedback": gold.text}, 0, "x"),
    ],
)
def test_both_forms_of_dspy_metric(metric, score, feedback):
    result = measure(metric, "blue")
    assert result.score == score
    assert feedback in result.feedback


def test_a_list_of_graders_keeps_each_ones_score_and_reason():
    def short(gold, answer):
        return len(answer.colour) < 5

    result = measure(["exact_match", short], "blue")
    assert (result.score, result.parts) == (0.5, {"exact_match": 0, "short": 1})
    assert "should be" in result.feedback


def test_feedback_for_one_predictor_reaches_gepa(server):
    def metric(gold, answer, trace=None, pred_name=None, pred_trace=None):
        return dspy.Prediction(score=gold.colour == answer.colour, feedback=f"advice for {pred_name}")

    compare(server, ["gepa"], colour_benchmark(signal=metric))
    assert all("advice for self" in exchange.text for exchange in server.asked("proposer"))


def test_spo_improves_without_labels_and_reports_a_win_rate(server):
    run = compare(server, ["spo"], unlabelled(PAIRWISE)).best().run
    assert (run.baseline_holdout, run.verdict) == (0.5, "improved")
    assert run.holdout == pytest.approx(0.5 + 0.45 / 2, abs=0.08)


def test_a_judge_that_favours_a_position_accepts_nothing(server):
    server.script = lambda e: tagged(reason="First.", winner="A") if e.role == "judge" else colour_script(e)
    run = compare(server, ["spo"], unlabelled(PAIRWISE)).best().run
    assert server.asked("judge")
    assert run.candidate == run.baseline


def test_an_unreadable_pairwise_reply_is_no_win(server):
    server.script = lambda e: "I cannot say." if e.role == "judge" else colour_script(e)
    run = compare(server, ["spo"], unlabelled(PAIRWISE)).best().run
    assert run.candidate == run.baseline
    assert run.unjudged > 0


def test_an_unreadable_grade_is_no_zero(server):
    def script(exchange):
        if exchange.role != "judge":
            return colour_script(exchange)
        return "Hmm." if "1 on" in exchange.last else tagged(reason="Fine.", score=4)

    server.script = script
    table = compare(
        server, ["gepa", "metaprompt", "sweep"], colour_benchmark(signal=RUBRIC), budget={"rollouts": 50}
    ).table()
    assert set(table.holdout) == set(table.validation) == {0.75}
    assert (table.unjudged > 0).all()


def test_under_scores_spo_never_asks_the_judge(server):
    compare(server, ["spo"], judge_model=server.model("judge"))
    assert "judge" not in {exchange.body["model"] for exchange in server.received}


def test_an_optimizer_that_needs_scores_is_refused_preferences(server):
    with pytest.raises(se.InputError, match="gepa needs scores"):
        compare(server, ["spo", "gepa"], unlabelled(PAIRWISE))
    assert not server.received


@pytest.mark.parametrize("result", [se.Measurement(math.nan), se.Measurement(1.5), se.Measurement("1"), 0.5])
def test_a_grader_that_gives_no_score_is_not_averaged_away(result):
    class Broken(se.Signal):
        def measure(self, attempt):
            return result

    attempt = Attempt(Example({}, {"colour": "red"}), {"colour": "blue"}, (), "")
    for broken in [Broken(), *[lambda gold, answer: result] * isinstance(result, se.Measurement)]:
        with pytest.raises(Failed, match=r"The signal \S+ (gave|returned)"):
            make_signal(["exact_match", broken]).measure(attempt)
