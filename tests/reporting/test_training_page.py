import pytest

from tests.reporting.journals import new_run, page_text


def training(afters, before=8.0, steps=10):
    """Validate on a drive for each of `afters`, before and after 10 steps."""
    config = {"name": "warpnet", "resolution": "64x40"}
    run = new_run("run", "train", config, clips=80, validation_drives=[f"d{i}" for i in range(len(afters))])
    for step, mads in ((0, [before] * len(afters)), (10, afters)):
        clips = [{"drive": f"d{i}", "start": 0, "mad": mad, "stale_mad": 12.0} for i, mad in enumerate(mads)]
        run.append("step", {"step": step, "val_mad": sum(mads) / len(mads), "stale_mad": 12.0, "clips": clips})
    run.update_card(best={"step": 10 * (sum(afters) < before * len(afters))}, steps=steps)
    return run


@pytest.mark.parametrize(
    ("afters", "before", "answer"),
    [
        ([6, 6, 7, 6, 6], 8, "Training helped."),
        ([16, 16, 17, 16, 16], 30, "Training helped, but not enough to use."),
        ([3, 9, 9, 9, 8], 8, "Training did not clearly help."),
        ([9, 9, 9, 9, 9], 8, "keeps the weights that it began with"),
        ([6, 6], 8, "Too little footage to tell"),
    ],
)
def test_the_page_says_whether_training_helped(report, afters, before, answer):
    report(training(afters, before))
    assert answer in page_text()


def test_the_page_says_what_was_validated_on_and_names_the_worst_clip(report):
    report(training([6, 7, 5]))
    assert "Validated on 3 clips of d0, d1 and d2" in page_text()
    assert "d1, from frame 0: MAD 7.00 after training, 8.00 before" in page_text()


def test_an_interrupted_run_says_so(report):
    report(training([6, 7, 5], steps=500))
    assert "stopped after 10 of 500 steps" in page_text()
