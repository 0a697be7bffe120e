import re
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

TESTS = """
import adaprops
from opts import Descent, Uphill

@adaprops.parametrize_with_checks({given})
def test_it(optimizer, check):
    check(optimizer)
"""


@pytest.fixture
def run(workspace, pytester):
    def run(*arguments):
        workspace.unload_modules()
        return pytester.runpytest_inprocess("-p", "no:benchmark", *arguments)

    return run


def read_junit_failures(path):
    """Return each item's failure message, or None, by the item's name."""
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): case.findtext("failure") for case in cases}


def parse_replay_command(result):
    return shlex.split(re.search(r"replay: (.*)", result.stdout.str())[1])


def test_merely_installed_it_loads_next_to_nothing(workspace):
    workspace.write("pyproject.toml", "[tool.adaprops]\nnonsense = 1")
    workspace.write(
        "test_other.py",
        "import sys\n"
        "def test_light():\n"
        "    assert not {'numpy', 'rich'} & set(sys.modules)\n"
        "    ours = {name[9:] for name in sys.modules if name.startswith('adaprops')}\n"
        "    assert ours == {'', 'plugin', 'api', 'api.flags'}\n",
    )
    process = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert "adaprops:" not in process.stdout


@pytest.mark.slow
def test_with_no_paths_only_our_items_are_collected(workspace, run):
    workspace.write("test_other.py", "def test_other(): pass")
    run("--adaprops=opts:Descent", "--adaprops=opts:Uphill").assert_outcomes(passed=3, failed=1)
    run("--adaprops", "--lf").assert_outcomes(failed=1, deselected=3)
    run("--adaprops=opts:Descent", "test_other.py").assert_outcomes(passed=3)
    run("--adaprops", "-k", "Uphill and rests").assert_outcomes(passed=1, deselected=3)
    run("--adaprops=opts", "--adaprops-check=rests").assert_outcomes(passed=2)


@pytest.mark.slow
def test_results_are_the_same_under_xdist_and_any_host_profile(workspace, pytester, run):
    workspace.write("test_it.py", TESTS.format(given="[Uphill]"))
    arguments = ["test_it.py", "--adaprops"]
    varied = pytester.runpytest_subprocess(
        *arguments, "-n2", "--adaprops-seed=random", "--junitxml=a"
    )
    seed = re.search(r"--adaprops-seed=\d+", varied.stdout.str())[0]
    workspace.write(
        "conftest.py",
        "from hypothesis import Phase, settings\n"
        "settings.register_profile('host', max_examples=1, deadline=1, phases=[Phase.explicit])\n"
        "settings.load_profile('host')\n",
    )
    pytester.runpytest_subprocess(*arguments, seed, "--junitxml=b").assert_outcomes(
        passed=4, failed=2
    )
    assert read_junit_failures("a") == read_junit_failures("b")
    assert "slope: " in read_junit_failures("a")["check[opts:Uphill-downhill]"]


@pytest.mark.slow
def test_the_gate_reads_the_commands_baseline_also_under_xdist(workspace, pytester, run):
    assert workspace.check("--baseline=b.json", "--update").status == 0
    run("--adaprops-baseline=b.json").assert_outcomes(passed=6)
    workspace.replace("opts.py", "Descent", "Plain")
    workspace.replace("pyproject.toml", "Descent", "Plain")
    result = pytester.runpytest_subprocess("--adaprops-baseline=b.json", "-n2", "--junitxml=a")
    result.assert_outcomes(passed=3, failed=4)
    assert "opts:Descent" in read_junit_failures("a")["baseline"]
    assert "is new" in read_junit_failures("a")["check[opts:Plain-rests]"]


def test_a_baseline_that_nothing_was_compared_with_is_red(workspace, run):
    workspace.write("pyproject.toml", "")
    workspace.write("b.json", '{"schema": 1, "verdicts": {}, "counterexamples": {}}')
    workspace.write("test_other.py", "def test_other(): pass")
    result = run("--adaprops-baseline=b.json")
    assert result.ret == 1
    assert "nothing was compared" in result.stdout.str()


@pytest.mark.parametrize(
    "flag", ["--adaprops=nowhere", "--adaprops-baseline=no.json", "--adaprops-replay=no.json"]
)
def test_a_wrong_flag_is_a_usage_error(run, flag):
    result = run(flag)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "Traceback" not in result.stderr.str()


def test_the_decorator_holds_each_item_to_its_expectation(workspace, run):
    expected = "{'up': {'downhill': ('fail', 'known')}, 'down': {'rests': 'fail'}}"
    given = f"{{'up': Uphill, 'down': Descent}}, expected={expected}"
    workspace.write("test_it.py", TESTS.format(given=given))
    result = run("--junitxml=a")
    assert [name for name, failure in read_junit_failures("a").items() if failure] == [
        "test_it[down-rests]"
    ]
    assert "passed, but fail was expected" in result.stdout.str()
    assert "parametrize.py" not in result.stdout.str()
    run("--adaprops-check=downhill").assert_outcomes(passed=2)


def test_listed_optimizers_get_stable_ids_of_their_own(workspace, run):
    given = "[Descent, lambda: Descent(), lambda: Descent(), 'adanorm'], checks=['rests']"
    workspace.write("test_it.py", TESTS.format(given=given))
    run("--junitxml=a").assert_outcomes(passed=4)
    names = ["Descent", "lambda", "lambda-2", "adanorm"]
    assert list(read_junit_failures("a")) == [f"test_it[{name}-rests]" for name in names]


@pytest.mark.parametrize(
    ("given", "hint"),
    [
        ("[]", "no results"),
        ("Descent", "give a list"),
        ("[Descent], expected={'Decent': {'rests': 'fail'}}", "did you mean 'Descent'"),
    ],
)
def test_a_wrong_decorator_call_shows_none_of_our_frames(workspace, run, given, hint):
    workspace.write("test_it.py", TESTS.format(given=given))
    result = run()
    result.assert_outcomes(errors=1)
    assert hint in result.stdout.str()
    assert "adaprops/" not in result.stdout.str()


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        TESTS.format(given="{'my $(opt)': lambda: Uphill()}"),
        "import adaprops, opts\n"
        "def test_it():\n"
        "    report = adaprops.check(lambda: opts.Uphill())\n"
        "    assert report.ok, str(report)\n",
    ],
    ids=["decorator", "call"],
)
def test_a_lambdas_failure_prints_the_pytest_command_that_replays_it(workspace, run, text):
    workspace.write("test_it.py", text)
    program, test, flag = parse_replay_command(run())
    assert program == "pytest"
    workspace.replace(
        "mine.py", "st.integers(0, 1000)", "st.integers(0, 1)"
    )  # no search would find it
    run(test, flag).assert_outcomes(failed=1)
    run(flag).assert_outcomes(failed=1)
    assert "pytest" in workspace.run("replay", flag.partition("=")[2]).err
    workspace.replace("opts.py", "x + grad", "x - grad")
    assert run(test, flag).ret == 0
    workspace.write("test_other.py", "def test_other(): pass")
    assert run("test_other.py", flag).ret == 1


@pytest.mark.slow
def test_a_class_in_a_test_module_replays_by_the_command_and_the_flag(workspace, pytester, run):
    workspace.write("checks/test_it.py", TESTS.format(given="[It]"))
    workspace.replace("checks/test_it.py", "\n@", "class It(Uphill): ...\n@")
    pytester.syspathinsert()
    program, *arguments = parse_replay_command(run())
    assert program == "adaprops"
    assert pytester.run(sys.executable, "-m", "adaprops", *arguments).ret == 1
    run(f"--adaprops-replay={arguments[1]}").assert_outcomes(failed=1)


@pytest.mark.parametrize("call", ["importorskip('nowhere')", "skip('no')", "xfail('no')"])
def test_an_optimizer_cannot_skip_its_checks(workspace, run, call):
    workspace.replace(
        "opts.py", "return x - self.lr", f"import pytest; pytest.{call}; return x - self.lr"
    )
    run("--adaprops=opts:Descent").assert_outcomes(failed=2)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--adaprops-check=descends"],
        ["--adaprops-check=descends", "test_it.py"],
        ["--adaprops-check=descnds"],
        ["--adaprops=opts:Descent", "-k", "other"],
    ],
)
def test_asking_for_checks_and_running_none_is_red(workspace, run, arguments):
    workspace.write("tests/test_other.py", "def test_other(): pass")
    workspace.write("test_it.py", TESTS.format(given="[Descent], checks=['rests']"))
    result = run("tests", *arguments)
    assert (result.ret, "nothing was checked" in result.stdout.str()) == (1, True)


def test_with_no_targets_it_does_not_fall_back_to_the_built_ins(workspace, run):
    workspace.write("pyproject.toml", "")
    assert run("--adaprops").ret == pytest.ExitCode.USAGE_ERROR


@pytest.mark.slow
def test_the_decorator_holds_the_steps_too(gated, run):
    gated.write("test_it.py", TESTS.format(given="[Descent, lambda: Descent(lr=0.1)]"))
    run().assert_outcomes(passed=5)
    gated.replace("opts.py", "self.lr * grad", "self.lr * grad * 1.001")
    run("--junitxml=a").assert_outcomes(passed=4, failed=1)
    assert read_junit_failures("a")["test_it[Descent-same_steps]"]
    run("--adaprops", "--adaprops-check=same_steps").assert_outcomes(passed=1, failed=1)
    gated.write("test_it.py", TESTS.format(given="[lambda: Descent()], baseline='b.json'"))
    run().assert_outcomes(failed=3)


@pytest.mark.parametrize(
    "flag", ["--adaprops-dtype=float32", "--adaprops-shape=3x2", "--adaprops-no-vary-options"]
)
def test_flags_reach_the_items_and_the_decorator(gated, run, flag):
    gated.write("test_it.py", TESTS.format(given="[Descent]"))
    assert "other settings" in run("--adaprops", flag).stderr.str()
    assert "other settings" in run(flag).stdout.str()


@pytest.mark.slow
def test_xdist_runs_the_core_checks_of_an_optimizer_in_one_worker(workspace, pytester):
    targets = ["adanorm", "adadiag"]
    argv = [f"--adaprops={target}" for target in targets]
    argv += ["--adaprops-check=core", "--adaprops-profile=quick", "-n2", "-v"]
    result = pytester.runpytest_subprocess(*argv)
    result.assert_outcomes(passed=6)
    pairs = set(re.findall(r"\[(gw\d)\].* PASSED .*check\[(\w+)-", result.stdout.str()))
    assert len(pairs) == len(dict(pairs)) == len(targets)
