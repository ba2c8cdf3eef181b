import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from genpd.jobs.report import merge_runs
from genpd.reporting.latex import escape
from genpd.reporting.plots import styles_of
from tests.reporting.journals import evaluation, page_text, rows_of

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
LONG = "a_" + "very_long_name" * 5
HOSTILE = r"<img src=x onerror=alert(1)>$\input{x}%"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, many = tmp_path_factory.mktemp("page"), {f"metric{index}": 1.0 for index in range(12)}
    models = {LONG: {"share": 0.2, "rollout_s": 0.25, **many}, HOSTILE: {"share": 0.9}}
    models |= {f"m{index}": {"share": 0.95} for index in range(9)}
    merge_runs([evaluation(root / "run", models).path], root / "out")
    return root / "out"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=FLAGS) as browser:
        yield browser


@pytest.fixture
def page(browser, folder):
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        page.goto((folder / "report.html").as_uri())
        yield page


def test_the_reader_chooses_the_delay(page):
    headline = page.locator(".headline:visible")
    assert headline.inner_text() == f"At 300 ms, use {HOSTILE}."
    page.get_by_label("200", exact=True).check()
    assert headline.inner_text() == f"At 200 ms, use {LONG}."


def test_a_phone_has_wide_plots_and_no_sideways_scrolling(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert min(plot.bounding_box()["width"] for plot in page.locator("svg").all()) > 330


def test_dark_mode_reaches_the_plots(page):
    page.emulate_media(color_scheme="dark")
    ink = page.evaluate("getComputedStyle(document.querySelector('svg text')).fill")
    assert ink == page.evaluate("getComputedStyle(document.body).color") == "rgb(228, 232, 236)"


def test_print_cuts_off_no_column(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})
    assert max(table.bounding_box()["width"] for table in page.locator("table:visible").all()) <= 680


def test_tables_and_plots_are_ready_for_a_paper(folder):
    assert len(list(folder.glob("paper/*.pdf"))) == 3
    assert b"/Type3" not in (folder / "paper/error_by_step_64x40.pdf").read_bytes()
    table = (folder / "paper/results_64x40.tex").read_text()
    assert r"\caption{Results: 12 clips from 4 drives at 64x40.}" in table
    assert r"\$\textbackslash{}input\{x\}\%" in table


def test_latex_keeps_a_bracket_or_a_blank_line_as_text():
    assert escape("[1em]\n\n-2 ± 1 a-1 (-3") == r"{[}1em{]} $-$2 $\pm$ 1 a-1 ($-$3"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("packages", ["booktabs,graphicx", "booktabs"])
def test_the_tables_compile_and_fit_a_column(folder, tmp_path, packages):
    tables = "".join(path.read_text() for path in folder.glob("paper/*.tex"))
    head = rf"\documentclass[twocolumn]{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(head + tables + r"\end{document}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, check=True)
    assert (b"Overfull" in done.stdout) == ("graphicx" not in packages)


def test_no_two_models_share_a_colour():
    assert len({style["color"] for style in styles_of(map(str, range(40)), "0").values()}) == 40


@pytest.mark.parametrize("name", ["report.html", "pairs.csv", "drives.csv", "paper/results_64x40.tex"])
def test_report_leaves_the_users_files_alone(genpd, name):
    evaluation("run", {})
    Path("out/paper" if "/" in name else "out").mkdir(parents=True)
    Path("out", name).write_text("mine")
    assert (genpd("report", "run", "--out", "out").status, Path("out", name).read_text()) == (2, "mine")


def test_report_does_not_write_into_a_run(genpd):
    evaluation("run", {})
    assert (genpd("report", "run", "--out", "run").status, Path("run/report.html").exists()) == (2, False)


@pytest.mark.parametrize(("name", "key", "videos"), [("evaluate", "model", 6), ("simulate", "strategy", 1)])
def test_released_runs_open_with_their_scores_and_videos(genpd, test_data, name, key, videos):
    source = test_data / "released" / name
    assert genpd("report", source, "--out", "out").status == 0
    now, then = (
        {k: row["mad"] for k, row in rows_of(path, key).items()} for path in ("summary.csv", source / "summary.csv")
    )
    assert now == then
    assert Path("out/report.html").read_text().count("<video") >= videos


def test_a_released_model_folder_opens(genpd, test_data):
    source = test_data / "released/warpnet"
    assert genpd("report", source, "--out", "out").status == 0
    assert rows_of("steps.csv", "step") == rows_of(source / "steps.csv", "step")
    assert "Validated on scene_7002" in page_text()
