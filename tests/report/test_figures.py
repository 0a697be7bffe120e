"""`--figures DIRECTORY`."""

import csv
from xml.etree import ElementTree

from adaprops.cli import main
from adaprops.report.figures import write_figures


def build_series_result(optimizer, label):
    lines = [{"label": label, "x": [1, 2], "y": [0.5, None]}]
    axes = {"x_label": "step", "y_label": "gap", "log_x": False, "log_y": False}
    evidence = {"series": {"title": "Gap", "lines": lines, **axes}}
    return {"optimizer": optimizer, "check": "resumes", "verdict": "fail", "evidence": evidence}


def test_check_writes_a_titled_svg_and_its_data(project):
    options = "--check loewner_monotone --profile quick --jobs 1 --figures paper/figures"
    assert main(["check", "adanorm", *options.split()]) == 0
    path = project / "paper/figures/adanorm-loewner_monotone-eigenvalues-of-gamma.svg"
    assert (
        "adanorm, loewner_monotone: Eigenvalues of Γ"
        in ElementTree.parse(path).getroot().itertext()
    )
    with path.with_suffix(".csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["series"] == "eigenvalue 1"]
    eigenvalues = [float(row["eigenvalue of Γ"]) for row in rows]
    assert len(eigenvalues) > 20 and eigenvalues == sorted(eigenvalues, reverse=True)


def test_user_text_stays_text_and_names_do_not_collide(tmp_path):
    results = [build_series_result(name, '=1,"<b>"') for name in ("../a.py:<A>", "../a.py:a")]
    write_figures(tmp_path / "figures", {"results": results})
    names = sorted(path.name for path in tmp_path.glob("**/*.csv"))
    assert names == ["a-py-a-resumes-gap-2.csv", "a-py-a-resumes-gap.csv"]
    path = tmp_path / "figures" / names[1]
    assert (
        "../a.py:<A>, resumes: Gap"
        in ElementTree.parse(path.with_suffix(".svg")).getroot().itertext()
    )
    assert list(csv.reader(path.read_text().splitlines()))[1:] == [
        ['\'=1,"<b>"', "1", "0.5"],
        ['\'=1,"<b>"', "2", ""],
    ]


def test_file_in_place_of_the_directory_is_rejected_before_the_run(project, capsys):
    (project / "figures").write_text("")
    assert main(["check", "adanorm", "--figures", "figures"]) == 2
    assert "cannot write --figures figures" in capsys.readouterr().err
