"""What an optimizer prints or raises is shown with its failure, escaped and cut."""

import subprocess
import sys

import pytest

import adaprops
from tests.workers.conftest import with_step

NOISE = "print('out'); print('err', file=sys.stderr); os.write(1, b'raw\\xff\\n')"
NOISE += "; ctypes.CDLL(None).puts(b'libc')" * (sys.platform != "win32")


@pytest.mark.slow
def test_a_pass_shows_nothing_that_was_printed(workspace, command):
    workspace.append("opts.py", "print('out')\n")
    with_step(workspace, NOISE)
    for words in (["check", "-v"], ["bench", "--benchmark-max-time=0", "--part=small"]):
        done = command(*words, "opts:Odd")
        assert (done.returncode, done.stderr) == (0, "")
        assert not {"out", "err", "libc"} & set(done.stdout.split())


def test_a_failure_or_a_crash_shows_its_own_output_in_every_report(workspace):
    with_step(workspace, f"{NOISE}; grad = -grad")
    with_step(workspace, "print('last words'); os._exit(1)", "Dies")
    files = ["--json=out.json", "--markdown=out.md", "--html=out.html"]
    outcome = workspace.check("opts:Odd", "opts:Dies", "--check=descends", "-v", *files)
    assert outcome.out.count("\n") < 50
    for text in (outcome.out, workspace.read_text("out.md"), workspace.read_text("out.html")):
        assert "raw\\xff" in text and "last words" in text
    odd, dies = (result["output"] for result in workspace.read_json("out.json")["results"])
    assert odd.startswith("out\nerr\nraw") and dies == "last words"
    assert "libc" in odd or sys.platform == "win32"


def test_python_captures_it_too(project, capfd):
    class Loud:
        def step(self, x, grad):
            print("\x1b[2J" + "la" * 10_000)
            return x + grad

    [result] = adaprops.check(Loud, "descends", profile="quick").results
    assert capfd.readouterr() == ("", "")
    assert "| \\x1b[2Jlala" in str(result) and len(result.output) < 1000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "words"),
    [
        ("breakpoint()", ["-c", "import adaprops; adaprops.check('opts:Odd', 'repeatable')"]),
        ("import pdb; pdb.set_trace()", ["-m", "pytest", "--adaprops=opts:Odd"]),
    ],
)
def test_a_debugger_can_be_used(workspace, stop, words):
    with_step(workspace, f"if not hasattr(Odd, 'seen'): Odd.seen = True; {stop}")
    script = "p 6 * 7000\nprint(7 * 7000)\nc\n"
    done = subprocess.run([sys.executable, *words], input=script, capture_output=True, text=True)
    assert done.returncode == 0
    assert all(text in done.stdout for text in ("(Pdb)", "42000", "49000"))


def test_a_hostile_message_is_escaped_and_cut_in_every_report(workspace):
    with_step(workspace, "raise RuntimeError('\\x1b[2J\\u202e' + 'x' * 5_000_000 + '\\u200f end')")
    files = ["--json=out.json", "--markdown=out.md", "--html=out.html"]
    for words in (["check", "--jobs=1"], ["bench"]):
        outcome = workspace.run(*words, "opts:Odd", *files)
        for text in (
            outcome.out,
            *(workspace.read_text(f"out.{end}") for end in ("json", "md", "html")),
        ):
            assert len(text) < 60_000 and not {"\x1b", "\u202e", "\u200f"} & set(text)
            assert "u202exxx" in text and "u200f end" in text and "opts.py" in text


def test_an_exception_that_cannot_be_printed_is_still_named(workspace):
    workspace.append("opts.py", "class Mute(Exception):\n    __str__ = None\n")
    with_step(workspace, "raise Mute")
    assert "step() raised Mute" in adaprops.check("opts:Odd", "repeatable").results[0].message
