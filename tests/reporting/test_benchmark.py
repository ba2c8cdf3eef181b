from pathlib import Path

import pytest

from tests.reporting.journals import evaluation, page_text, rows_of

GOOD, BETTER = {"share": 0.7}, {"share": 0.5}


def road_users(erased):
    return {"road_users": 10, "road_users_erased": erased, "road_users_placed": 5, "erased_area": 0.01 * erased}


def clip_counts():
    return {name: (row["clips"], row["status"]) for name, row in rows_of("summary.csv", "model").items()}


def test_a_model_that_failed_is_in_no_comparison_and_cuts_no_other_down(report):
    broken = evaluation("a", {"copy": {}}, scored={"copy": 3}, failed=["copy"])
    report(broken, evaluation("b", {"flow": GOOD}))
    assert clip_counts() == {"persistence": ("12", "done"), "flow": ("12", "done"), "copy": ("3", "failed")}
    assert rows_of("summary.csv", "model")["copy"]["mad"] == ""
    assert list(rows_of("delay.csv", "model")) == ["persistence", "flow"]
    assert "copy at 64x40 failed after 3 of 12 clips" in page_text()
    assert "Try less." in page_text()


def test_a_lone_model_that_failed_leaves_the_baseline_whole(report):
    report(evaluation("a", {"copy": {}}, scored={"copy": 3}, failed=["copy"]))
    assert clip_counts() == {"persistence": ("12", "done"), "copy": ("3", "failed")}


def test_an_interrupted_run_says_how_far_it_came(report):
    report(evaluation("a", {"flow": GOOD}, scored={"persistence": 5, "flow": 4}))
    assert clip_counts() == {"persistence": ("4", "unfinished"), "flow": ("4", "unfinished")}
    assert "Results: 4 of 12 clips from 2 drives" in page_text()
    assert "Nothing was skipped" not in page_text()


def test_a_run_with_no_clip_has_a_page(report):
    report(evaluation("a", {"flow": GOOD}, scored={"persistence": 0, "flow": 0}))
    assert "is unfinished, with 0 of 12 clips" in page_text()


def test_an_unreadable_clip_does_not_make_a_run_unfinished(report):
    run = evaluation("a", {"flow": GOOD}, scored={"persistence": 11, "flow": 11})
    run.append("skip", {"attempt": "a", "skip": {"name": "d3, clip at frame 34", "reason": "", "is_damage": True}})
    report(run)
    assert clip_counts()["flow"] == ("11", "done")


def test_merging_matches_clips_by_content(genpd):
    for name in "ab":
        run = evaluation(name, {}, planned=6, scored={"persistence": 0})
        for row in evaluation(f"{name}_rows", {}, planned=6).records("clip"):
            run.append("clip", row | {"clip_id": name})
    assert "no clip in common" in genpd("report", "a", "b").err


@pytest.mark.parametrize(
    ("models", "planned", "answer"),
    [
        ({"a": GOOD, "b": BETTER}, 12, "At 300 ms, use b."),
        ({"a": GOOD, "b": BETTER | {"rollout_s": 0.3}}, 12, "At 300 ms, use a."),
        ({"slow": BETTER | {"rollout_s": 0.3}}, 12, "At 300 ms, keep the stale frame."),
        ({"a": GOOD | road_users(0), "b": BETTER | road_users(1)}, 12, "At 300 ms, use a."),
        ({"b": BETTER | road_users(1)}, 12, "No model here keeps road users"),
        ({"a": GOOD, "b": lambda index: {"share": 0.6 if index < 6 else 0.74}}, 12, "no single model wins"),
        ({"a": lambda index: {"share": 1.3 if index < 6 else 0.6}}, 12, "no model clearly beats"),
        ({"a": GOOD, "b": BETTER | {"chose_checkpoint": True}}, 12, "on footage that chose its checkpoint"),
        ({"a": BETTER}, 2, "Too little footage"),
        ({"a": BETTER}, 2, "hides road users was not measured"),
    ],
)
def test_the_answer_at_the_usual_delay(report, models, planned, answer):
    assert answer in report(evaluation("run", models, planned))


def test_models_timed_on_different_machines_are_not_rivals(report):
    assert "No winner" in report(evaluation("a", {"a": GOOD}), evaluation("b", {"b": BETTER}, device="GPU"))


def test_models_with_signals_are_kept_apart_from_pictures_alone(report):
    printed = report(evaluation("run", {"a": GOOD, "b": BETTER | {"used_signals": True}}))
    assert "from pictures alone: At 300 ms, use a." in printed
    assert "with the vehicle's signals: At 300 ms, use b." in printed
    assert rows_of("pairs.csv", "model", "against")["b a"]["same_inputs"] == "False"


def test_footage_that_chose_a_checkpoint_is_marked(report):
    report(evaluation("run", {"tuned": lambda index: GOOD | {"chose_checkpoint": index < 3}}))
    assert rows_of("summary.csv", "model")["tuned"]["clips_chose_checkpoint"] == "3"
    assert r"tuned \dag{}" in Path("out/paper/results_64x40.tex").read_text()


def test_there_is_an_interval_between_any_two_models(report):
    report(evaluation("run", {"a": GOOD, "b": BETTER}))
    pair = rows_of("pairs.csv", "model", "against")["b a"]
    assert float(pair["mad_change"]) == pytest.approx(-0.2 * 18 * (1 + 5.5 / 4))
    assert float(pair["mad_change_low"]) < float(pair["mad_change"]) < float(pair["mad_change_high"]) < 0


def test_the_page_names_the_worst_clips(report):
    report(evaluation("run", {"a": lambda index: GOOD | road_users(3 * (index == 4))}))
    assert "The highest error of a: d3, from frame 34" in page_text()
    assert "The largest road user that a erased, of 3: d1, from frame 17" in page_text()
    assert "No: 3 of 120 erased" in page_text()


def test_any_metric_reaches_every_table(report):
    printed = report(evaluation("run", {"a": GOOD | {"my.{x}": 0.25, "my.{x}_1": 7.0, "top_5": 2}}))
    for name in ("summary.csv", "drives.csv", "clips.csv"):
        assert [rows_of(name, "model")["a"][key] for key in ("my.{x}", "top_5")] == ["0.25", "2"]
    assert "my.{x}_1" not in rows_of("summary.csv", "model")["a"]
    assert "my.{x}" in printed
    assert "my.{x} by drive" in page_text()
    assert r"my.\{x\} & top\_5" in Path("out/paper/results_64x40.tex").read_text()
