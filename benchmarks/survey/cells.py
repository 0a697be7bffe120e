"""One stored result in a word or two."""

UNTRAPPED = {"diverges": "diverges", "not finite": "NaN"}
_WORDS = {
    "negative": "goes uphill",
    "asymmetric": "not symmetric",
    "grows": "grows",
    "swings": "swings",
    "falls": "tends to 0",
    "reaches zero": "reaches 0",
} | UNTRAPPED


def what(result):
    """A verdict, or for a failure what happened."""
    if result["verdict"] != "fail":
        return result["verdict"]
    return result["evidence"].get("failure", {}).get("what", "raises")


def is_shown(result):
    """Whether its script ended in its own assertion, where adaprops could not be imported."""
    return result.get("ran", {}).get("ending") == "assertion"


def cell(result):
    if result is None:
        return "not run"
    happened = what(result)
    if happened == "rises":
        words = f"rises {rise(result['evidence']['failure']['factor'])}"
    else:
        words = {"pass": "yes", "undefined": "–"}.get(happened) or _WORDS.get(happened, happened)
    marks = [
        "†" * ("weight decay stood in the way" in result["message"]),
        "‡" * (result["profile"] == "quick" and result["verdict"] in ("pass", "undecided")),
        " (unconfirmed)" * (result["verdict"] == "fail" and not is_shown(result)),
    ]
    return words + "".join(marks)


def rise(factor):
    if factor is None:
        return "from 0"
    if factor < 1.99:
        return f"{_rounded(100 * (factor - 1))}%"
    return f"{_rounded(factor)}×"


def _rounded(number):
    short = float(f"{number:.2g}")
    return (
        f"{short:g}"
        if 1e-3 <= short < 1e4
        else f"{short:.0e}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    )
