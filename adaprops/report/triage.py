"""Groups the unexpected results by category, and formats their headline."""

from dataclasses import dataclass
from typing import Any

from adaprops.base.formatting import format_count
from adaprops.base.news import News, classify_result

Json = dict[str, Any]

_PHRASES = {
    News.CHANGE: "changes in {}",
    News.DEFECT: "defects in {}",
    News.DESIGN: "unusual design in {}",
    News.NOT_RUN: "errors in {}",
    News.OUTSIDE: "{} outside the paper's theorem",
    News.NO_ANSWER: "no answer on a check for {}",
}


@dataclass(frozen=True)
class Triage:
    by_news: dict[News, list[Json]]  # the most severe first, and only those that occur

    @classmethod
    def from_results(cls, results: list[Json]) -> Triage:
        unexpected = [(classify_result(result), result) for result in results if not result["ok"]]
        groups = {
            news: [result for category, result in unexpected if category is news] for news in News
        }
        return cls({news: group for news, group in groups.items() if group})

    @property
    def is_severe(self) -> bool:
        return any(news.is_severe for news in self.by_news)

    @property
    def results(self) -> list[Json]:
        return [result for group in self.by_news.values() for result in group]

    def list_optimizers(self, news: News) -> list[str]:
        return list(dict.fromkeys(result["optimizer"] for result in self.by_news.get(news, ())))

    def format_headline(self) -> str:
        parts = [
            _PHRASES[news].format(format_count(len(self.list_optimizers(news)), "optimizer"))
            for news in self.by_news
            if news.is_severe == self.is_severe
        ]
        text = "; ".join(parts if self.is_severe else ["no defect to look at", *parts])
        return text[0].upper() + text[1:]
